// How the kernels of LOCKSTEP_CHECK=data report damage, and keep the counts for their reports.
#pragma once

#include "device/ledger_arguments.h"
#include "device/wait.cuh"

// Returns only when told to leave, so the call never looks finished. `damage` comes with its number
// within this launch, to which `count`, an index, adds those before.
static __device__ __forceinline__ void ledger_report(const ledger &ledger, uint32_t count,
                                                     status *status, damage damage) {
  damage.number += ledger.counts[count];
  if (atomicExch(&ledger.tally->has_damage, 1) == 0) status_note_damage(status, &damage);
  wait_to_leave(status);
}

// After the block's last barrier. It is true for one thread, once no block can report any more, so
// that one may advance the counts.
static __device__ __forceinline__ bool ledger_is_last(const ledger &ledger) {
  return threadIdx.x == 0 &&
         atomicInc(&ledger.tally->finished_blocks, gridDim.x - 1) == gridDim.x - 1;
}

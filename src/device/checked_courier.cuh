// The GPU's executor for transfers under LOCKSTEP_CHECK=data. Only the moving of a round's pieces
// differs from courier.cuh.
#pragma once

#include "collectives/transfer_check.h"
#include "device/courier.cuh"
#include "device/ferry.cuh"
#include "device/ledger.cuh"

struct CheckedHauler {
  const ledger &ledger_;
  status *status_;
  FerrySum (&sums_)[2][WARP];  // coming in, and going out; one for each steward

  // Says, for a steward, whether its lane's piece was sound. The fence in the steward's post
  // releases the seal with the data.
  __device__ __forceinline__ bool move(const Dispatch &dispatch, uint32_t sending,
                                       uint32_t receiving) const {
#pragma unroll 1
    for (uint32_t rest = sending; rest; rest &= rest - 1)
      carry<true>(dispatch.outs[lowest(rest)], sums_[1][lowest(rest)]);
#pragma unroll 1
    for (uint32_t rest = receiving; rest; rest &= rest - 1) {
      const haul &haul = dispatch.ins[lowest(rest)];
      if (track_is_local(&dispatch.tracks[lowest(rest)])) {
        haul_plain<WholeBlock, false>(haul.buffer, haul.slot_data, haul.bytes);
      } else {
        carry<false>(haul, sums_[0][lowest(rest)]);
      }
    }
    __syncthreads();
    if (threadIdx.x >= WARP) return true;
    const lane *lane = &dispatch.lanes[threadIdx.x];
    const track *track = &dispatch.tracks[threadIdx.x];
    if (bit_test(sending, threadIdx.x)) lane_seal(lane, track, sums_[1][threadIdx.x].take());
    return !bit_test(receiving, threadIdx.x) || track_is_local(track) || verify(lane, track);
  }

  template <bool SENDS>
  static __device__ __forceinline__ void carry(const haul haul, FerrySum &sum) {
    if ((reinterpret_cast<uintptr_t>(haul.buffer) | haul.bytes) % FERRY_PACK == 0) {
      ferry<SENDS, WholePacks<FERRY_PACK>, 0>(haul.slot_data, haul.buffer, haul.bytes, sum);
    } else {
      ferry<SENDS, RaggedPacks<FERRY_PACK, uint8_t>, 0>(haul.slot_data, haul.buffer, haul.bytes,
                                                        sum);
    }
  }

  __device__ __forceinline__ bool verify(const lane *lane, const track *track) const {
    damage damage;
    if (!lane_find_damage(lane, track, sums_[0][threadIdx.x].take(), &damage)) return true;
    ledger_report(ledger_, track->route->first_kept, status_, damage);
    return false;
  }
};

// courier_serve's first barrier publishes the zeroed sums.
extern "C" __global__ void __launch_bounds__(COURIER_WARPS *WARP, COURIER_BLOCKS_PER_MULTIPROCESSOR)
    lockstep_courier_checked(const __grid_constant__ courier_arguments arguments,
                             const __grid_constant__ ledger ledger) {
  __shared__ FerrySum sums[2][WARP];
  if (threadIdx.x < WARP) sums[0][threadIdx.x] = sums[1][threadIdx.x] = {};
  courier_serve(arguments, CheckedHauler{ledger, arguments.status, sums});
  if (!ledger_is_last(ledger)) return;
  const route *routes = reinterpret_cast<const route *>(
      arguments.inline_bytes ? arguments.inline_table : arguments.table);
#pragma unroll 1
  for (const route *route = routes; route < routes + arguments.route_count; route++)
    ledger.counts[route->first_kept] += route->end - route->receives;
}

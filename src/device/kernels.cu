// The kernels that module.c loads.
#include "device/checked_block.cuh"
#include "device/checked_courier.cuh"
#include "device/courier.cuh"
#include "device/express.cuh"
#include "device/ll_block.cuh"
#include "device/ll_relay.cuh"
#include "device/simple_block.cuh"

// Turing has no room for two of the largest blocks, and a newer GPU may compile its code. There
// they are launched with half the movers (see module.h), and get the registers of two smaller ones.
#if __CUDA_ARCH__ == 750
#define BOUNDS(warps)                                     \
  __launch_bounds__((warps) > 16 ? 1024 : (warps) * WARP, \
                    (warps) > 16 ? 1 : BLOCKS_PER_MULTIPROCESSOR)
#else
#define BOUNDS(warps) __launch_bounds__((warps) * WARP, BLOCKS_PER_MULTIPROCESSOR)
#endif
#define SIMPLE_BOUNDS BOUNDS(SIMPLE_SERVICE_WARPS + SIMPLE_MOVER_WARPS)

// For the probe at connect, which must use a link the way the kernels below do: with a
// multiprocessor's own loads and stores, not a copy engine's.
extern "C" __global__ void lockstep_copy(word_pair *target, const word_pair *source,
                                         uint32_t count) {
  wait_for_stream();
  for (uint32_t i = threadIdx.x; i < count; i += blockDim.x) {
    word_pair_store(target + i, word_pair_load(source + i));
  }
  word_fence();
}

extern "C" __global__ void SIMPLE_BOUNDS
lockstep_simple(const __grid_constant__ arguments arguments, const __grid_constant__ work work,
                const __grid_constant__ windows_in_call windows) {
  simple_block(arguments, work, windows);
}

extern "C" __global__ void SIMPLE_BOUNDS
lockstep_checked(const __grid_constant__ arguments arguments, const __grid_constant__ work work,
                 const __grid_constant__ ledger ledger) {
  __shared__ Crossing crossing;
  CheckedBlock(arguments, work, ledger, crossing).run();
}

#define LL_KERNEL(name, warps, last)       \
  extern "C" __global__ void BOUNDS(warps) \
      lockstep_##name(const __grid_constant__ arguments arguments, const __grid_constant__ last)

// Each task's first look at its parameters would be a trip to memory, so all are fetched at once.
static __device__ __forceinline__ const work_batch &fetch_batch(const work_batch &given) {
  __shared__ work_batch batch;
  pack_copy_in_block(&batch, &given, sizeof given - (TASKS_IN_LAUNCH - given.count) * sizeof(work));
  barrier_begin();
  return batch;
}

// The barrier after a task lets the next one's movers see the counters that its stewards left.
LL_KERNEL(batch, 1 + LL_GENERAL_MOVER_WARPS, work_batch given) {
  __shared__ Ports ports[LL_GENERAL_MOVER_WARPS];
  const work_batch &batch = fetch_batch(given);
#pragma unroll 1
  for (uint32_t i = 0; i < batch.count; i++) {
    const work &work = batch.works[i];
    if (blockIdx.x >= work.task.job.channels) continue;
    if (!LlBlock<AnyNumber, false>(arguments, work, work.task.job, ports).run(i + 1 == batch.count))
      return;
    if (!ll_meet(true)) return;
  }
}

using Number_any = AnyNumber;

#define RELAY_KERNEL(number)                                                   \
  LL_KERNEL(relay_##number, RELAY_SQUADS + LL_MOVER_WARPS, work_batch given) { \
    __shared__ Ports ports[LL_MOVER_WARPS];                                    \
    LlRelay<Number_##number>(arguments, fetch_batch(given), ports).run();      \
  }
COMMON_FORMATS(RELAY_KERNEL)
RELAY_KERNEL(any)

LL_KERNEL(ll, 1 + LL_GENERAL_MOVER_WARPS, work work) {
  __shared__ Ports ports[LL_GENERAL_MOVER_WARPS];
  barrier_begin();
  LlBlock<AnyNumber, false>(arguments, work, work.task.job, ports).run(true);
}

template <class Format, bool BRIEF>
__device__ __forceinline__ void run_constant(collective collective, algorithm algorithm,
                                             const arguments &arguments, const work &work) {
  __shared__ Ports ports[BRIEF ? LL_MOVER_WARPS : LL_GENERAL_MOVER_WARPS];
  job job = Format::IS_ANY && !BRIEF ? work.task.job : ll_brief_job(work.task.job, algorithm);
  job.collective = collective;
  job.algorithm = algorithm;
  job.place.width = 1;
  barrier_begin();
  LlBlock<Format, BRIEF>(arguments, work, job, ports).run(true);
}

#define PLAIN_KERNEL(name, collective, algorithm, ...)                                        \
  LL_KERNEL(name, 1 + LL_GENERAL_MOVER_WARPS, work work) {                                    \
    run_constant<AnyNumber, false>(COLLECTIVE_##collective, ALGORITHM_##algorithm, arguments, \
                                   work);                                                     \
  }
PLAIN_KERNELS(PLAIN_KERNEL, )

#define RING_KERNEL(number)                                                                       \
  LL_KERNEL(all_reduce_ring_##number, 1 + LL_GENERAL_MOVER_WARPS, work work) {                    \
    run_constant<Number_##number, false>(COLLECTIVE_ALL_REDUCE, ALGORITHM_RING, arguments, work); \
  }
COMMON_FORMATS(RING_KERNEL)

#define KERNEL(name, collective, algorithm, number)                                                \
  LL_KERNEL(name##_##number, 1 + LL_MOVER_WARPS, work work) {                                      \
    run_constant<Number_##number, true>(COLLECTIVE_##collective, ALGORITHM_##algorithm, arguments, \
                                        work);                                                     \
  }
#define X(number) REDUCING_KERNELS(KERNEL, number)
COMMON_FORMATS(X)
X(any)
COPYING_KERNELS(KERNEL, i8)

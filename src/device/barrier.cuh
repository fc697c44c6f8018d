// Barriers at which whole warps meet from different code, and hear whether the block is well.
//
// A warp that fails raises a flag. A warp that is still leaving the barrier before may see that
// too, so no warp can know which barrier the others wait at. Whoever sees the flag therefore
// arrives once more at each of its barriers, without waiting, and then uses none again.
//
// barrier.red would need no flag, but compute-sanitizer's synccheck refuses it in different code.
#pragma once

#include "device/wait.cuh"

static __device__ __forceinline__ uint32_t &barrier_failure() {
  __shared__ uint32_t has_failed;
  return has_failed;
}

// By way of a vote, which tells the compiler that a warp's threads branch alike on it.
static __device__ __forceinline__ bool barrier_is_well() {
  return __all_sync(WHOLE_WARP, barrier_failure() == 0);
}

// For the whole block, before any other barrier.
static __device__ __forceinline__ void barrier_begin() {
  if (threadIdx.x == 0) barrier_failure() = 0;
  __syncthreads();
}

static __device__ __forceinline__ void barrier_arrive(uint32_t number, uint32_t threads) {
  asm volatile("barrier.arrive %0, %1;" ::"r"(number), "r"(threads) : "memory");
}

static __device__ __forceinline__ void barrier_wait(uint32_t number, uint32_t threads) {
  asm volatile("barrier.sync %0, %1;" ::"r"(number), "r"(threads) : "memory");
}

// `well` is the same in all of a warp's threads.
static __device__ __forceinline__ bool barrier_meet(uint32_t number, uint32_t threads, bool well) {
  if (well) {
    barrier_wait(number, threads);
    if (__builtin_expect(barrier_is_well(), 1)) return true;
  }
  barrier_failure() = 1;
  barrier_arrive(number, threads);
  return false;
}

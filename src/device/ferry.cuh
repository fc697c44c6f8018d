// Carries a slot's data across its link, and sums the registers that it passes through. So the
// checksum is of exactly what was stored, or of exactly what was loaded.
#pragma once

#include "device/pack.cuh"
#include "device/wait.cuh"

// In shared memory: the threads that ferry add to it, and after a barrier a steward takes it.
struct FerrySum {
  unsigned long long value;

  __device__ __forceinline__ uint64_t take() {
    uint64_t taken = value;
    value = 0;
    return taken;
  }
};

constexpr int FERRY_PACK = SIMPLE_PACK_BYTES;

// For all threads of the block from FIRST on, which are whole warps. `Access` reaches `own`, this
// rank's copy of the data. A slot has room for whole packs.
template <bool SENDS, class Access, uint32_t FIRST>
__device__ __forceinline__ void ferry(char *slot_data, char *own, uint32_t bytes, FerrySum &total) {
  unsigned long long sum = 0;
#pragma unroll 1
  for (uint32_t at = (threadIdx.x - FIRST) * FERRY_PACK; at < bytes;
       at += (blockDim.x - FIRST) * FERRY_PACK) {
    Pack<FERRY_PACK> pack =
        SENDS ? Access::load(own + at, bytes - at) : pack_load<FERRY_PACK>(slot_data + at);
    if (SENDS) {
      pack_store_in_slot(slot_data + at, pack);
    } else {
      Access::store(own + at, bytes - at, pack);
    }
    sum += checksum_term(pack_get<uint64_t>(pack, 0), at, bytes) +
           checksum_term(pack_get<uint64_t>(pack, 1), at + sizeof(uint64_t), bytes);
  }
#pragma unroll
  for (int distance = WARP / 2; distance > 0; distance /= 2)
    sum += __shfl_xor_sync(WHOLE_WARP, sum, distance);
  if (threadIdx.x % WARP == 0) atomicAdd(&total.value, sum);
}

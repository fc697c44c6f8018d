// Moves one piece of a transfer, with all threads of a block or of a warp. The caller's buffers may
// have any alignment.
#pragma once

#include "collectives/transfer.h"
#include "device/arguments.h"
#include "device/pack.cuh"

// The threads that move a piece.
struct WholeBlock {
  static __device__ __forceinline__ uint32_t index() { return threadIdx.x; }
  static __device__ __forceinline__ uint32_t count() { return blockDim.x; }
};

struct OneWarp {
  static __device__ __forceinline__ uint32_t index() { return threadIdx.x % WARP; }
  static __device__ __forceinline__ uint32_t count() { return WARP; }
};

// As in pack.cuh, all but the slots that are written is marked to leave the cache first.
template <bool SENDS, class T>
__device__ __forceinline__ void haul_store(T *target, T value) {
  SENDS ? __stwb(target, value) : __stcs(target, value);
}

// All of a thread's ROWS loads are issued before its first store.
template <class Crew, int ROWS, class Load, class Store>
__device__ __forceinline__ void haul_rows(uint32_t count, Load load, Store store) {
#pragma unroll 1
  for (uint32_t first = Crew::index(); first < count; first += ROWS * Crew::count()) {
    decltype(load(0)) data[ROWS] = {};
#pragma unroll
    for (int row = 0; row < ROWS; row++) {
      if (first + row * Crew::count() < count) data[row] = load(first + row * Crew::count());
    }
#pragma unroll
    for (int row = 0; row < ROWS; row++) {
      if (first + row * Crew::count() < count) store(first + row * Crew::count(), data[row]);
    }
  }
}

// Two aligned vectors, and the one that starts `skew` bytes into them.
struct Straddle {
  uint4 low;
  uint4 high;

  __device__ __forceinline__ uint4 from(uint32_t skew) const {
    uint32_t w[] = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
#pragma unroll
    for (int i = 0; i < 6; i++) w[i] = skew & 8 ? w[i + 2] : w[i];
#pragma unroll
    for (int i = 0; i < 5; i++) w[i] = skew & 4 ? w[i + 1] : w[i];
#pragma unroll
    for (int i = 0; i < 4; i++) w[i] = __funnelshift_r(w[i], w[i + 1], skew % 4 * 8);
    return make_uint4(w[0], w[1], w[2], w[3]);
  }
};

// Stores whole aligned vectors, and single bytes before and after them. No load goes past the end
// of the source.
template <class Crew, bool SENDS>
__device__ __forceinline__ void haul_plain(char *target, const char *source, uint32_t bytes) {
  constexpr uint32_t VECTOR = sizeof(uint4);
  uint32_t head = min(bytes, static_cast<uint32_t>(-reinterpret_cast<uintptr_t>(target) % VECTOR));
  uint32_t count = (bytes - head) / VECTOR;
  uint32_t skew = reinterpret_cast<uintptr_t>(source + head) % VECTOR;
  count -= skew != 0 && count > 0;
  const uint4 *from = reinterpret_cast<const uint4 *>(source + head - skew);
  uint4 *to = reinterpret_cast<uint4 *>(target + head);
  if (skew == 0) {
    haul_rows<Crew, 7>(
        count, [&](uint32_t i) { return __ldcs(from + i); },
        [&](uint32_t i, uint4 data) { haul_store<SENDS>(to + i, data); });
  } else {
    haul_rows<Crew, 3>(
        count, [&](uint32_t i) { return Straddle{__ldcs(from + i), __ldcs(from + i + 1)}; },
        [&](uint32_t i, const Straddle &data) { haul_store<SENDS>(to + i, data.from(skew)); });
  }
#pragma unroll 1
  for (uint32_t i = Crew::index(); i < bytes - count * VECTOR; i += Crew::count()) {
    uint32_t edge = i < head ? i : i + count * VECTOR;
    haul_store<SENDS>(target + edge, __ldcs(source + edge));
  }
}

// Moves an LL slot's pairs: those that are whole and aligned in the buffer ROWS at a time, and then
// the others. `load` and `store` are told how to reach the buffer, and the pair's offset.
template <class Crew, int ROWS, class Load, class Store>
__device__ __forceinline__ void haul_pairs(const haul &haul, Load load, Store store) {
  constexpr int PACK = LL_PAIR_BYTES;
  uint32_t whole = reinterpret_cast<uintptr_t>(haul.buffer) % PACK == 0 ? haul.bytes / PACK : 0;
  auto walk = [&]<int AT_ONCE>(auto access, uint32_t first, uint32_t end) INLINED {
    haul_rows<Crew, AT_ONCE>(
        end - first, [&](uint32_t i) { return load(access, (first + i) * PACK); },
        [&](uint32_t i, auto data) { store(access, (first + i) * PACK, data); });
  };
  walk.template operator()<ROWS>(WholePacks<PACK>(), 0, whole);
  if (whole * PACK < haul.bytes)
    walk.template operator()<1>(CalledPacks<PACK>(), whole, (haul.bytes + PACK - 1) / PACK);
}

static __device__ __forceinline__ word_pair *haul_pair(const haul &haul, uint32_t at) {
  return reinterpret_cast<word_pair *>(haul.slot_data) + at / LL_PAIR_BYTES;
}

template <class Crew, int ROWS>
__device__ __forceinline__ void haul_out_ll(const haul haul) {
  haul_pairs<Crew, ROWS>(
      haul,
      [&](auto access, uint32_t at) { return access.load(haul.buffer + at, haul.bytes - at); },
      [&](auto, uint32_t at, Pack<LL_PAIR_BYTES> pack) {
        word_pair_store(haul_pair(haul, at), word_pair_of(pack.words[0], pack.words[1], haul.flag));
      });
}

// Says whether all of this thread's words had arrived. If not, the haul can be made again.
template <class Crew, int ROWS>
__device__ __forceinline__ bool haul_in_ll(const haul haul) {
  bool arrived = true;
  haul_pairs<Crew, ROWS>(
      haul, [&](auto, uint32_t at) { return word_pair_load(haul_pair(haul, at)); },
      [&](auto access, uint32_t at, word_pair words) {
        arrived &= word_pair_has(words, haul.flag);
        if (!arrived) return;
        access.store(haul.buffer + at, haul.bytes - at,
                     {{static_cast<uint32_t>(words.first), static_cast<uint32_t>(words.second)}});
      });
  return arrived;
}

static __device__ __forceinline__ void haul_out(const haul haul) {
  if (haul.protocol == PROTOCOL_LL) return haul_out_ll<WholeBlock, 1>(haul);
  haul_plain<WholeBlock, true>(haul.slot_data, haul.buffer, haul.bytes);
}

static __device__ __forceinline__ bool haul_in(const haul haul) {
  if (haul.protocol == PROTOCOL_LL) return haul_in_ll<WholeBlock, 1>(haul);
  haul_plain<WholeBlock, false>(haul.buffer, haul.slot_data, haul.bytes);
  return true;
}

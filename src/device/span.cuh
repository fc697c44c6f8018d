// A span is one thread's packs in a piece: a few of them, a row apart.
#pragma once

#include "device/pack.cuh"
#include "device/sheet.cuh"

// `Buffers` reaches the caller's buffers. A slot has room for whole packs.
template <int COUNT, class Buffers>
struct Span {
  static constexpr int ROWS = COUNT;
  static constexpr bool IS_PLAIN = Buffers::IS_WHOLE;
  static constexpr int ROW = WARP * SIMPLE_PACK_BYTES;
  using Data = Pack<SIMPLE_PACK_BYTES>[ROWS];

  uint32_t offset;  // in the piece
  int32_t left;     // bytes from `offset` to the end of the unit

  template <class Visit>
  __device__ __forceinline__ void each(Visit visit) const {
#pragma unroll
    for (int row = 0; row < ROWS; row++) visit(row);
  }

  // For loads and stores: a unit may end before the span does.
  template <class Byte, class Visit>
  __device__ __forceinline__ void each_at(Byte *piece, Visit visit) const {
    Byte *start = pack_base(piece + offset);
    each([&](int row) INLINED {
      if (row * ROW < left) visit(row, start + row * ROW);
    });
  }

  __device__ __forceinline__ void load(const char *input, Data &data) const {
    each_at(input, [&](int row, const char *at)
                       INLINED { data[row] = Buffers::load(at, left - row * ROW); });
  }

  __device__ __forceinline__ void store(char *output, const Data &data) const {
    each_at(output,
            [&](int row, char *at) INLINED { Buffers::store(at, left - row * ROW, data[row]); });
  }

  __device__ __forceinline__ void fetch(const char *slot, Data &data) const {
    each_at(slot, [&](int row, const char *at) { data[row] = pack_load<SIMPLE_PACK_BYTES>(at); });
  }

  __device__ __forceinline__ void put(char *slot, const Data &data) const {
    each_at(slot, [&](int row, char *at) { pack_store_in_slot(at, data[row]); });
  }
};

// Visits this thread's spans from `start` to `end` of a piece. All threads of a warp make the same
// visits.
template <class Span, class Visit>
__device__ __forceinline__ void span_walk(uint32_t start, uint32_t end, Visit visit) {
  uint32_t own = threadIdx.x % WARP * SIMPLE_PACK_BYTES;
#pragma unroll 1
  for (uint32_t at = start; at < end; at += Span::ROWS * Span::ROW)
    visit(Span{at + own, static_cast<int32_t>(end - at - own)});
}

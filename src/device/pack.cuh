// A pack is what one thread moves at a time: a few elements, in registers.
#pragma once

#include "protocol/scalar.h"

// For a large lambda, which a call would make keep all that it captures in memory.
#define INLINED __attribute__((always_inline))

template <int BYTES>
struct alignas(BYTES) Pack {
  uint32_t words[BYTES / 4];
};

// An address in global memory from which several rows are reached. Left to itself, the compiler
// would compute it again for each.
template <class T>
__device__ __forceinline__ T *pack_base(T *address) {
  asm("" : "+l"(address));
  __builtin_assume(__isGlobal(address));
  return address;
}

// The caller's data passes once, and a slot's is dead once read. So long packs of both are marked
// to leave the cache before the slots that are yet to be read.
template <int BYTES>
__device__ __forceinline__ Pack<BYTES> pack_load(const char *source) {
  if constexpr (BYTES == 16) {
    uint4 v = __ldcs(reinterpret_cast<const uint4 *>(source));
    return {{v.x, v.y, v.z, v.w}};
  } else {
    uint2 v = *reinterpret_cast<const uint2 *>(source);
    return {{v.x, v.y}};
  }
}

template <int BYTES>
__device__ __forceinline__ void pack_store(char *target, Pack<BYTES> pack) {
  const uint32_t *w = pack.words;
  if constexpr (BYTES == 16) {
    __stcs(reinterpret_cast<uint4 *>(target), make_uint4(w[0], w[1], w[2], w[3]));
  } else {
    *reinterpret_cast<uint2 *>(target) = make_uint2(w[0], w[1]);
  }
}

static __device__ __forceinline__ void pack_store_in_slot(char *target, Pack<16> pack) {
  const uint32_t *w = pack.words;
  __stwb(reinterpret_cast<uint4 *>(target), make_uint4(w[0], w[1], w[2], w[3]));
}

// With all threads of the block, for tables that are made of whole 16-byte packs.
static __device__ __forceinline__ void pack_copy_in_block(void *target, const void *source,
                                                          uint32_t bytes) {
  for (uint32_t i = threadIdx.x; i < bytes / sizeof(uint4); i += blockDim.x)
    static_cast<uint4 *>(target)[i] = static_cast<const uint4 *>(source)[i];
}

// Elements narrower than a word are cut out of it with shifts, which keeps packs in registers.
template <class Element, int BYTES>
__device__ __forceinline__ Element pack_get(const Pack<BYTES> &pack, int index) {
  Element element;
  if constexpr (sizeof(Element) >= 4) {
    memcpy(&element, &pack.words[index * sizeof(Element) / 4], sizeof element);
  } else {
    int bit = index * sizeof(Element) * 8;
    element = static_cast<Element>(pack.words[bit / 32] >> bit % 32);
  }
  return element;
}

// The element's place must hold zero.
template <class Element, int BYTES>
__device__ __forceinline__ void pack_put(Pack<BYTES> &pack, int index, Element element) {
  if constexpr (sizeof(Element) >= 4) {
    memcpy(&pack.words[index * sizeof(Element) / 4], &element, sizeof element);
  } else {
    int bit = index * sizeof(Element) * 8;
    pack.words[bit / 32] |= static_cast<uint32_t>(element) << bit % 32;
  }
}

// The caller's buffers where they are aligned and end on a pack's edge.
template <int BYTES>
struct WholePacks {
  static constexpr bool IS_WHOLE = true;
  static __device__ __forceinline__ Pack<BYTES> load(const char *source, uint32_t) {
    return pack_load<BYTES>(source);
  }
  static __device__ __forceinline__ void store(char *target, uint32_t, Pack<BYTES> pack) {
    pack_store(target, pack);
  }
};

// The caller's buffers anywhere else: element by element, and none past the `left` bytes.
template <int BYTES, class Element>
struct RaggedPacks {
  static __device__ __forceinline__ Pack<BYTES> load(const char *source, uint32_t left) {
    Pack<BYTES> pack = {};
#pragma unroll
    for (int i = 0; i < BYTES / sizeof(Element); i++) {
      const Element *element = reinterpret_cast<const Element *>(source) + i;
      pack_put(pack, i, i * sizeof(Element) < left ? *element : Element{});
    }
    return pack;
  }
  static __device__ __forceinline__ void store(char *target, uint32_t left, Pack<BYTES> pack) {
#pragma unroll
    for (int i = 0; i < BYTES / sizeof(Element); i++) {
      Element *element = reinterpret_cast<Element *>(target) + i;
      if (i * sizeof(Element) < left) *element = pack_get<Element>(pack, i);
    }
  }
};

// The same for any buffer, by the widest elements that fit.
template <int BYTES>
struct AnyPacks {
  static constexpr bool IS_WHOLE = false;
  template <class Body>
  static __device__ __forceinline__ auto with_width(const char *address, uint32_t left, Body body) {
    uint32_t low_bits = reinterpret_cast<uintptr_t>(address) | min(left, BYTES);
    return low_bits % 4 == 0   ? body(RaggedPacks<BYTES, uint32_t>())
           : low_bits % 2 == 0 ? body(RaggedPacks<BYTES, uint16_t>())
                               : body(RaggedPacks<BYTES, uint8_t>());
  }
  static __device__ __forceinline__ Pack<BYTES> load(const char *source, uint32_t left) {
    return with_width(source, left, [&](auto access) { return access.load(source, left); });
  }
  static __device__ __forceinline__ void store(char *target, uint32_t left, Pack<BYTES> pack) {
    with_width(target, left, [&](auto access) { access.store(target, left, pack); });
  }
};

// The same, out of the way of the usual code.
template <int BYTES>
struct CalledPacks {
  static __device__ __noinline__ Pack<BYTES> load(const char *source, uint32_t left) {
    return AnyPacks<BYTES>::load(source, left);
  }
  static __device__ __noinline__ void store(char *target, uint32_t left, Pack<BYTES> pack) {
    AnyPacks<BYTES>::store(target, left, pack);
  }
};

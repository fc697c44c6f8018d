// The running reduction of one pack, by the arithmetic of protocol/scalar.h.
#pragma once

#include "device/arguments.h"
#include "device/pack.cuh"

#define X(name) | 1 << NUMBER_##name
constexpr uint32_t COMMON_NUMBERS = 0 COMMON_FORMATS(X);
#undef X

#define X(name, element, accumulator)                                      \
  struct Number_##name {                                                   \
    using Element = element;                                               \
    using Accumulator = accumulator;                                       \
    static constexpr bool IS_ANY = false;                                  \
    static constexpr bool IS_COMMON = COMMON_NUMBERS >> NUMBER_##name & 1; \
    template <class Body>                                                  \
    static __device__ __forceinline__ void dispatch(uint8_t, Body body) {  \
      body(Number_##name{});                                               \
    }                                                                      \
    template <class... T>                                                  \
    static __device__ __forceinline__ auto enter(T... t) {                 \
      return name##_enter(t...);                                           \
    }                                                                      \
    template <class... T>                                                  \
    static __device__ __forceinline__ auto fold(T... t) {                  \
      return name##_fold(t...);                                            \
    }                                                                      \
    template <class... T>                                                  \
    static __device__ __forceinline__ auto average(T... t) {               \
      return name##_average(t...);                                         \
    }                                                                      \
    template <class... T>                                                  \
    static __device__ __forceinline__ auto leave(T... t) {                 \
      return name##_leave(t...);                                           \
    }                                                                      \
  };
NUMBER_FORMATS(X)
#undef X

// For a kernel that learns the format at run time.
struct AnyNumber {
  static constexpr bool IS_ANY = true;

  template <class Body>
  static __device__ __forceinline__ void dispatch(uint8_t number, Body body) {
    switch (number) {
#define X(name, element, accumulator) \
  case NUMBER_##name: return body(Number_##name{});
      NUMBER_FORMATS(X)
#undef X
      default: __builtin_unreachable();
    }
  }
};

// A division is long, and would lie in the way of all other operators.
template <class Number, class Accumulator>
__device__ __noinline__ Accumulator total_average(Accumulator total, uint32_t ranks, float scale,
                                                  bool is_signed) {
  arithmetic arithmetic = {.scale = scale, .ranks = ranks, .is_signed = is_signed};
  return Number::average(total, &arithmetic);
}

template <class Number, int BYTES>
struct Total {
  using Element = typename Number::Element;
  static constexpr bool IS_COMMON = Number::IS_COMMON;
  static constexpr int COUNT = BYTES / sizeof(Element);
  using Accumulator = typename Number::Accumulator;
  Accumulator values[COUNT];

  // Begins with what the fold leaves any first operand unchanged by.
  __device__ __forceinline__ explicit Total(uint8_t fold = FOLD_ADD) {
    constexpr bool IS_REAL = static_cast<Accumulator>(0.5F) != 0;
    Accumulator greatest = IS_REAL ? float_from_bits(INT32_MAX) : 0;
    if constexpr (!IS_REAL) greatest = ~greatest;
    Accumulator zero = IS_REAL ? static_cast<Accumulator>(-0.0F) : 0;
#pragma unroll
    for (Accumulator &value : values)
      value = fold == FOLD_ADD ? zero : fold == FOLD_LEAST ? greatest : 1;
  }

  __device__ __forceinline__ void add(fold fold, Pack<BYTES> pack, uint64_t flip, float scale) {
#pragma unroll
    for (int i = 0; i < COUNT; i++)
      values[i] =
          Number::fold(fold, values[i], Number::enter(pack_get<Element>(pack, i), flip, scale));
  }

  __device__ __forceinline__ Pack<BYTES> result(const arithmetic &arithmetic, bool completes) {
    if (__builtin_expect(completes && arithmetic.divides, 0)) {
#pragma unroll
      for (auto &value : values)
        value =
            total_average<Number>(value, arithmetic.ranks, arithmetic.scale, arithmetic.is_signed);
    }
    Pack<BYTES> pack = {};
#pragma unroll
    for (int i = 0; i < COUNT; i++) {
      pack_put(pack, i, Number::leave(values[i], arithmetic.flip, arithmetic.sign));
    }
    return pack;
  }

  // Each element times the factor, rounded.
  static __device__ __forceinline__ Pack<BYTES> product(Pack<BYTES> pack, const factor &factor) {
    uint64_t factors = factor_repeated(&factor, sizeof(Element));
    Pack<BYTES> other;
#pragma unroll
    for (int i = 0; i < BYTES / 4; i++) other.words[i] = factors >> i % 2 * 32;
    Total total(FOLD_MULTIPLY);
    total.add(FOLD_MULTIPLY, pack, 0, 1);
    total.add(FOLD_MULTIPLY, other, 0, 1);
    return total.result({.sign = 1}, false);
  }
};

// A pack of the input, for a task that has a factor.
template <int BYTES>
__device__ __noinline__ Pack<BYTES> total_premultiplied(Pack<BYTES> pack, const task &task) {
  AnyNumber::dispatch(task.arithmetic.number, [&]<class Number>(Number) INLINED {
    pack = Total<Number, BYTES>::product(pack, task.factor);
  });
  return pack;
}

// Calls `body` with the fold, as a constant if it is WORTH three times the code.
template <bool WORTH, class Body>
__device__ __forceinline__ void with_fold(uint8_t given, Body body) {
  if constexpr (WORTH) {
    if (given == FOLD_ADD) return body(FOLD_ADD);
    if (given == FOLD_LEAST) return body(FOLD_LEAST);
    body(FOLD_MULTIPLY);
  } else {
    body(static_cast<fold>(given));
  }
}

/* Marks code that gcc compiles for the host and nvcc for the GPU. */
#pragma once

#include <stdint.h>

#ifdef __CUDACC__
#define SHARED static __device__ __forceinline__
#else
#define SHARED static inline __attribute__((always_inline, unused))
#endif

SHARED uint32_t bit_count(uint32_t mask) {
#ifdef __CUDACC__
  return __popc(mask);
#else
  return (uint32_t)__builtin_popcount(mask);
#endif
}

SHARED bool bit_test(uint32_t mask, uint32_t index) {
  return (mask >> index & 1) != 0;
}

/* The exponent of the least power of two that is not below `number`. */
SHARED uint32_t bit_ceiling_log(uint32_t number) {
  uint32_t exponent = 0;
  while (1U << exponent < number) exponent++;
  return exponent;
}

SHARED uint64_t smaller(uint64_t a, uint64_t b) {
  return a < b ? a : b;
}

SHARED uint64_t larger(uint64_t a, uint64_t b) {
  return a > b ? a : b;
}

SHARED uint64_t divide_up(uint64_t amount, uint64_t unit) {
  return (amount + unit - 1) / unit;
}

SHARED uint64_t round_up(uint64_t amount, uint64_t unit) {
  return divide_up(amount, unit) * unit;
}

/* Groups of elements between float and the formats half, e4m3 and e5m2, with the bits that
 * protocol/minifloat.h defines. An x86 converts halves with one instruction, and an 8-bit format is
 * a half with fewer bits:
 *
 *   half   s eeeee mmmmmmmmmm
 *   e5m2   s eeeee mm             the same number
 *   e4m3   s 0eeee mmm            1/256 of the number, subnormal ones too
 */
#pragma once

#include "base/settings.h"
#include "host/vector.h"
#include "protocol/scalar.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

enum { CONVERT_MOST = 512 }; /* elements at a time */

#ifdef __x86_64__

/* Each of these takes as many whole vectors as there are, and returns their number of elements. */

FOR_AVX2 static inline size_t convert_widen_by_8(float *to, const uint16_t *from, size_t count) {
  for (size_t i = 0; i + 8 <= count; i += 8)
    _mm256_storeu_ps(to + i, _mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)(from + i))));
  return count - count % 8;
}

FOR_AVX512 static inline size_t convert_widen_by_16(float *to, const uint16_t *from, size_t count) {
  for (size_t i = 0; i + 16 <= count; i += 16)
    _mm512_storeu_ps(to + i, _mm512_cvtph_ps(_mm256_loadu_si256((const __m256i *)(from + i))));
  return count - count % 16;
}

FOR_AVX2 static inline size_t convert_narrow_by_8(uint16_t *to, const float *from, size_t count) {
  for (size_t i = 0; i + 8 <= count; i += 8) {
    _mm_storeu_si128((__m128i *)(to + i),
                     _mm256_cvtps_ph(_mm256_loadu_ps(from + i), _MM_FROUND_TO_NEAREST_INT));
  }
  return count - count % 8;
}

/* Without optimisation, gcc's intrinsic is a macro that passes -1 as a mask. */
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wsign-conversion"
FOR_AVX512 static inline size_t convert_narrow_by_16(uint16_t *to, const float *from,
                                                     size_t count) {
  for (size_t i = 0; i + 16 <= count; i += 16) {
    _mm256_storeu_si256((__m256i *)(to + i),
                        _mm512_cvtps_ph(_mm512_loadu_ps(from + i), _MM_FROUND_TO_NEAREST_INT));
  }
  return count - count % 16;
}
#pragma GCC diagnostic pop

#define CONVERT_VECTORS(simd, verb, ...)                       \
  ((simd) == SIMD_AVX512 ? convert_##verb##_by_16(__VA_ARGS__) \
   : (simd) == SIMD_AVX2 ? convert_##verb##_by_8(__VA_ARGS__)  \
                         : 0)
#else
#define CONVERT_VECTORS(simd, ...) ((void)(simd), (size_t)0)
#endif

SHARED void convert_from_f16(enum simd simd, float *to, const uint16_t *from, size_t count) {
  size_t done = CONVERT_VECTORS(simd, widen, to, from, count);
  EACH(i, count - done) to[done + i] = f16_widen(from[done + i]);
}

/* Here and below, a NaN is the canonical one already, and `from` may be spoiled. */
SHARED void convert_to_f16(enum simd simd, uint16_t *to, float *from, size_t count) {
  size_t done = CONVERT_VECTORS(simd, narrow, to, from, count);
  EACH(i, count - done) to[done + i] = f16_narrow(from[done + i]);
}

SHARED void convert_from_e5m2(enum simd simd, float *to, const uint8_t *from, size_t count) {
  alignas(64) uint16_t halves[CONVERT_MOST];
  EACH(i, count) halves[i] = (uint16_t)(from[i] << 8);
  convert_from_f16(simd, to, halves, count);
}

SHARED void convert_from_e4m3(enum simd simd, float *to, const uint8_t *from, size_t count) {
  alignas(64) uint16_t halves[CONVERT_MOST];
  EACH(i, count) {
    uint16_t half = (uint16_t)((int8_t)from[i] * 128) & 0xbf80;
    halves[i] = (half & 0x3f80) == 0x3f80 ? 0x7fff : half;
  }
  convert_from_f16(simd, to, halves, count);
  EACH(i, count) to[i] *= 256;
}

/* Rounding twice would be wrong. So a float first keeps 5 bits of mantissa, the last of which says
 * whether any later one was set: a half holds that exactly wherever the result is not zero. */
SHARED void convert_to_8_bits(enum simd simd, uint8_t *to, float *from, size_t count,
                              struct minifloat format) {
  const uint32_t tail = (1 << 18) - 1;
  const uint16_t overflow = (uint16_t)format.overflow;
  const uint32_t dropped = 10 - format.mantissa_bits;
  alignas(64) uint16_t halves[CONVERT_MOST];
  EACH(i, count) {
    uint32_t bits = float_to_bits(format.exponent_bits == 4 ? from[i] / 256 : from[i]);
    from[i] = float_from_bits((bits | ((bits & tail) + tail)) & ~tail);
  }
  convert_to_f16(simd, halves, from, count);
  EACH(i, count) {
    uint16_t magnitude = halves[i] & 0x7fff;
    uint16_t bias = (uint16_t)((1U << (dropped - 1)) - 1 + (magnitude >> dropped & 1U));
    uint16_t narrow = (uint16_t)(magnitude + bias) >> dropped;
    narrow = narrow < overflow ? narrow : overflow;
    to[i] = (uint8_t)(magnitude > 0x7c00 ? 0x7f : narrow | (halves[i] >> 8 & 0x80));
  }
}

SHARED void convert_to_e4m3(enum simd simd, uint8_t *to, float *from, size_t count) {
  convert_to_8_bits(simd, to, from, count, (struct minifloat)MINIFLOAT_E4M3);
}

SHARED void convert_to_e5m2(enum simd simd, uint8_t *to, float *from, size_t count) {
  convert_to_8_bits(simd, to, from, count, (struct minifloat)MINIFLOAT_E5M2);
}

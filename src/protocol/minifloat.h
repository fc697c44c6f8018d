/* Conversions between float and the 16-bit and 8-bit formats. Narrowing rounds to nearest even and
 * gives the canonical NaN, all ones but the sign; the 8-bit formats saturate. The portable code is
 * the definition, and has no branches so that it vectorises. A GPU uses its own instructions where
 * they give the same bits. */
#pragma once

#include <string.h>

#include "protocol/shared.h"

struct minifloat {
  uint32_t exponent_bits;
  uint32_t mantissa_bits;
  uint32_t first_special; /* the lowest magnitude that is not a finite number */
  uint32_t overflow;      /* the magnitude that too large a number becomes */
};

SHARED uint32_t float_to_bits(float value) {
  uint32_t bits;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}

SHARED float float_from_bits(uint32_t bits) {
  float value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

SHARED float minifloat_widen(uint32_t bits, struct minifloat format) {
  uint32_t width = format.exponent_bits + format.mantissa_bits;
  uint32_t rebias = 128 - (1U << (format.exponent_bits - 1));
  uint32_t magnitude = bits & ((1U << width) - 1);
  uint32_t shifted = magnitude << (23 - format.mantissa_bits);
  float smallest = float_from_bits((rebias + 1 - format.mantissa_bits) << 23);
  uint32_t subnormal = float_to_bits((float)(int32_t)magnitude * smallest);
  uint32_t finite = magnitude >> format.mantissa_bits == 0 ? subnormal : shifted + (rebias << 23);
  uint32_t wide = magnitude >= format.first_special ? shifted | 0x7f800000 : finite;
  return float_from_bits(wide | bits >> width << 31);
}

/* Drops `count` low bits, rounding to nearest even. */
SHARED uint32_t minifloat_round(uint32_t bits, uint32_t count) {
  return (bits + (1U << (count - 1)) - 1 + (bits >> count & 1)) >> count;
}

SHARED uint32_t minifloat_narrow(float value, struct minifloat format) {
  uint32_t width = format.exponent_bits + format.mantissa_bits;
  uint32_t rebias = 128 - (1U << (format.exponent_bits - 1));
  uint32_t bits = float_to_bits(value);
  uint32_t magnitude = bits & INT32_MAX;
  uint32_t normal = minifloat_round(magnitude - (rebias << 23), 23 - format.mantissa_bits);
  /* Adding a number whose last place is the smallest subnormal makes the adder do the rounding. */
  uint32_t anchor = (rebias + 24 - format.mantissa_bits) << 23;
  uint32_t subnormal = float_to_bits(float_from_bits(magnitude) + float_from_bits(anchor)) - anchor;
  uint32_t narrow = magnitude >> 23 <= rebias ? subnormal : normal;
  narrow = narrow < format.overflow ? narrow : format.overflow;
  return magnitude > 0x7f800000 ? (1U << width) - 1 : narrow | bits >> 31 << width;
}

#ifdef __CUDA_ARCH__
#define MINIFLOAT_GPU __CUDA_ARCH__
#else
#define MINIFLOAT_GPU 0
#endif

#define MINIFLOAT_F16 {5, 10, 0x7c00, 0x7c00}
#define MINIFLOAT_E4M3 {4, 3, 0x7f, 0x7e}
#define MINIFLOAT_E5M2 {5, 2, 0x7c, 0x7b}

SHARED float f16_widen(uint16_t bits) {
#if MINIFLOAT_GPU
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
#else
  const struct minifloat format = MINIFLOAT_F16;
  return minifloat_widen(bits, format);
#endif
}

SHARED uint16_t f16_narrow(float value) {
#if MINIFLOAT_GPU
  uint16_t bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
#else
  const struct minifloat format = MINIFLOAT_F16;
  return (uint16_t)minifloat_narrow(value, format);
#endif
}

SHARED float bf16_widen(uint16_t bits) {
  return float_from_bits((uint32_t)bits << 16);
}

SHARED uint16_t bf16_narrow(float value) {
#if MINIFLOAT_GPU >= 800
  uint32_t pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(0.0F), "f"(value));
  return (uint16_t)pair;
#else
  return value != value ? 0x7fff : (uint16_t)minifloat_round(float_to_bits(value), 16);
#endif
}

SHARED float e4m3_widen(uint8_t bits) {
#if MINIFLOAT_GPU >= 890
  uint32_t halves;
  asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(halves) : "h"((uint16_t)bits));
  return f16_widen((uint16_t)halves);
#else
  const struct minifloat format = MINIFLOAT_E4M3;
  return minifloat_widen(bits, format);
#endif
}

SHARED uint8_t e4m3_narrow(float value) {
#if MINIFLOAT_GPU >= 890
  uint16_t pair;
  asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(0.0F), "f"(value));
  return (uint8_t)pair;
#else
  const struct minifloat format = MINIFLOAT_E4M3;
  return (uint8_t)minifloat_narrow(value, format);
#endif
}

SHARED float e5m2_widen(uint8_t bits) {
  return f16_widen((uint16_t)(bits << 8));
}

SHARED uint8_t e5m2_narrow(float value) {
#if MINIFLOAT_GPU >= 890
  uint16_t pair;
  asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(0.0F), "f"(value));
  return (uint8_t)pair;
#else
  const struct minifloat format = MINIFLOAT_E5M2;
  return (uint8_t)minifloat_narrow(value, format);
#endif
}

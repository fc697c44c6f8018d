#include "pattern.h"

#include <math.h>
#include <string.h>

#include "kinds.h"

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "an element is the low bytes of a word");

/* The SplitMix64 finaliser. */
static uint64_t mix(uint64_t x) {
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

/* Random bits for one element of one rank; rank -1 gives bits that all ranks share. */
static uint64_t noise(const Pattern *pattern, int rank, size_t index) {
  uint64_t place = (uint64_t)pattern->block * PATTERN_PERIOD + index;
  return mix(mix(pattern->seed) + ((uint64_t)(rank + 2) << 32) + place);
}

/* A whole number from -limit to limit. */
static int64_t within(uint64_t bits, uint64_t limit) {
  return (int64_t)(bits % (2 * limit + 1) - limit);
}

static uint64_t integer_scalar(int rank) {
  return 2 * (uint64_t)rank + 3;
}

/* Powers of two, by which inputs can be divided beforehand. */
static double float_scalar(int rank) {
  return rank % 2 == 0 ? 0.5 : -2;
}

/* Integers are held extended to 64 bits. Sums and products wrap, so any values will do, except that
 * even factors would soon give zero and that libraries may differ on an average that wraps. */
static uint64_t integer_input(const Pattern *pattern, int rank, size_t index) {
  const TypeInfo *type = &kinds_types[pattern->type];
  int spare = 64 - 8 * (int)type->size;
  uint64_t bits = noise(pattern, rank, index);
  if (pattern->op == ncclAvg) {
    uint64_t limit = (UINT64_MAX >> (spare + type->is_signed)) / (uint64_t)pattern->ranks;
    if (type->is_signed) return (uint64_t)within(bits, limit);
    return limit ? bits % limit : 0;
  }
  bits = type->is_signed ? (uint64_t)((int64_t)bits >> spare) : bits >> spare;
  return pattern->op == ncclProd ? bits | 1 : bits;
}

static uint64_t integer_reduced(const Pattern *pattern, size_t index) {
  bool is_signed = kinds_types[pattern->type].is_signed;
  uint64_t result = integer_input(pattern, 0, index);
  if (pattern->op == KINDS_MULSUM) result *= integer_scalar(0);
  for (int rank = 1; rank < pattern->ranks; rank++) {
    uint64_t value = integer_input(pattern, rank, index);
    bool less = is_signed ? (int64_t)value < (int64_t)result : value < result;
    switch (pattern->op) {
      case ncclProd: result *= value; break;
      case ncclMax: result = less ? result : value; break;
      case ncclMin: result = less ? value : result; break;
      case KINDS_MULSUM: result += value * integer_scalar(rank); break;
      default: result += value;
    }
  }
  if (pattern->op != ncclAvg) return result;
  return is_signed ? (uint64_t)((int64_t)result / pattern->ranks)
                   : result / (uint64_t)pattern->ranks;
}

/* Every partial result of these floats is exact in the element type. Where that leaves room for
 * only some ranks to hold an interesting value, they take turns from element to element. */
static double float_term(const Pattern *pattern, int rank, size_t index) {
  uint64_t ranks = (uint64_t)pattern->ranks;
  uint64_t exact = 2ULL << kinds_types[pattern->type].fraction_bits; /* whole numbers up to here */
  uint64_t turn = (noise(pattern, -1, index) % ranks + (uint64_t)rank) % ranks;
  uint64_t bits = noise(pattern, rank, index);
  double sign = bits >> 63 ? -1 : 1;
  if (pattern->op == ncclMax || pattern->op == ncclMin) return (double)within(bits, exact);
  if (pattern->op == ncclProd) {
    if (turn == 0) return sign * (double)(1 + bits % exact);
    return turn <= 2 ? ldexp(sign, turn == 1 ? 1 : -1) : sign;
  }
  /* Where 1/ranks must be rounded, a lone power of two keeps that the only rounding. */
  if (pattern->op == ncclAvg && (ranks & (ranks - 1)) != 0) {
    return turn == 0 ? ldexp(sign, (int)(bits % 4)) : 0;
  }
  uint64_t terms = ranks < exact ? ranks : exact;
  return turn < terms ? (double)within(bits, exact / terms) : 0;
}

static double float_input(const Pattern *pattern, int rank, size_t index) {
  double term = float_term(pattern, rank, index);
  return pattern->op == KINDS_MULSUM ? term / float_scalar(rank) : term;
}

static double float_reduced(const Pattern *pattern, size_t index) {
  double result = float_term(pattern, 0, index);
  for (int rank = 1; rank < pattern->ranks; rank++) {
    double value = float_term(pattern, rank, index);
    switch (pattern->op) {
      case ncclProd: result *= value; break;
      case ncclMax: result = fmax(result, value); break;
      case ncclMin: result = fmin(result, value); break;
      default: result += value;
    }
  }
  return pattern->op == ncclAvg ? result / pattern->ranks : result;
}

/* The nearest value of `type`, for a value within its range. */
static uint64_t float_bits(const TypeInfo *type, double value) {
  if (value == 0) return 0;
  int sign_bit = 8 * (int)type->size - 1;
  int least = 2 - (1 << (sign_bit - type->fraction_bits - 1));
  int exponent = ilogb(value) < least ? least : ilogb(value);
  /* The significand's leading one, which a subnormal lacks, carries into the exponent field. */
  uint64_t significand = (uint64_t)llrint(ldexp(fabs(value), type->fraction_bits - exponent));
  uint64_t magnitude = ((uint64_t)(exponent - least) << type->fraction_bits) + significand;
  return (uint64_t)(value < 0) << sign_bit | magnitude;
}

void pattern_input(const Pattern *pattern, int rank, void *elements) {
  const TypeInfo *type = &kinds_types[pattern->type];
  for (size_t i = 0; i < pattern->length; i++) {
    uint64_t bits = type->fraction_bits ? float_bits(type, float_input(pattern, rank, i))
                                        : integer_input(pattern, rank, i);
    memcpy((char *)elements + i * type->size, &bits, type->size);
  }
}

void pattern_reduced(const Pattern *pattern, void *elements) {
  const TypeInfo *type = &kinds_types[pattern->type];
  for (size_t i = 0; i < pattern->length; i++) {
    uint64_t bits = type->fraction_bits ? float_bits(type, float_reduced(pattern, i))
                                        : integer_reduced(pattern, i);
    memcpy((char *)elements + i * type->size, &bits, type->size);
  }
}

uint64_t pattern_scalar(ncclDataType_t type, int rank) {
  const TypeInfo *info = &kinds_types[type];
  return info->fraction_bits ? float_bits(info, float_scalar(rank)) : integer_scalar(rank);
}

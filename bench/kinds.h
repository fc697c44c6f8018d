/* Element types and operators, under the names that flags and columns use. */
#pragma once

#include <nccl.h>

typedef struct {
  const char *name;
  size_t size;
  bool is_signed;
  int fraction_bits; /* 0 for an integer */
} TypeInfo;

extern const TypeInfo kinds_types[ncclNumTypes];

/* The built-in operators, and then PreMulSum. */
enum { KINDS_MULSUM = ncclNumOps, KINDS_OP_COUNT };
extern const char *const kinds_ops[KINDS_OP_COUNT];

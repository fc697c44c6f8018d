/* Inputs whose reduction has the same bits in any order and at any intermediate precision, so that
 * the results of any correct library can be compared exactly. */
#pragma once

#include <nccl.h>
#include <stdint.h>

/* A buffer repeats after this many elements, so only one period is ever computed. It is a prime, so
 * that data misplaced by any usual chunk or tile size shows. */
enum { PATTERN_PERIOD = 16381, PATTERN_MAX_BYTES = PATTERN_PERIOD * 8 };

typedef struct {
  ncclDataType_t type;
  int op; /* an index of kinds_ops */
  int ranks;
  int block;     /* of an input that has one for each rank */
  size_t length; /* elements, at most PATTERN_PERIOD */
  uint64_t seed;
} Pattern;

/* Each writes `length` elements. */
void pattern_input(const Pattern *pattern, int rank, void *elements);
void pattern_reduced(const Pattern *pattern, void *elements);

/* The bits of the scalar that mulsum multiplies this rank's input by. */
uint64_t pattern_scalar(ncclDataType_t type, int rank);

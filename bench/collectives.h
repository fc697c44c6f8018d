/* What differs from one collective's benchmark to the next. */
#pragma once

#include "library.h"
#include "pattern.h"

/* One row of the output. */
typedef struct {
  size_t count; /* the call's argument: the elements of one block */
  size_t size;  /* bytes in the larger buffer */
  ncclDataType_t type;
  int op;   /* an index of kinds_ops */
  int root; /* -1 where the collective has none */
} Case;

/* One rank's arguments. */
typedef struct {
  const char *input;
  char *output;
  size_t count;
  ncclDataType_t type;
  ncclRedOp_t op;
  int root, rank, ranks;
  ncclComm_t comm;
  cudaStream_t stream;
} Call;

/* Whose input a block of the output is made from. */
typedef enum { FROM_ALL_REDUCED, FROM_ROOT, FROM_EACH_IN_TURN, FROM_PREVIOUS } Source;

typedef struct {
  const char *name;
  ncclResult_t (*call)(const Library *library, const Call *call);
  /* The traffic on a rank's link, as a multiple of the size. */
  double (*bus_factor)(int ranks);
  Source source;
  bool wide_input; /* a block for each rank, rather than one */
  bool output_only_at_root;
  bool undefined_in_place; /* timed all the same, as nccl-tests do */
} Collective;

const Collective *collectives_find(const char *name);

/* NULL past the last. */
const Collective *collectives_at(size_t index);

bool collectives_has_root(const Collective *collective);
int collectives_input_blocks(const Collective *collective, int ranks);
int collectives_output_blocks(const Collective *collective, int ranks);

/* Sets the count and size of the case that comes nearest to `size` from below. */
void collectives_fit(const Collective *collective, int ranks, size_t size, Case *test);

/* Writes one period of what that block of that rank's output must be. */
void collectives_expect(const Collective *collective, const Pattern *pattern, int root, int rank,
                        int block, void *elements);

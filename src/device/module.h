/* The kernels, embedded in the library and loaded once for each CUDA context. */
#pragma once

#include "base/kinds.h"
#include "os/cuda.h"
#include "protocol/scalar.h"

struct module {
  CUmodule image;
  CUfunction general[PROTOCOL_COUNT];
  /* For LL, as arguments.h lists them, or NULL. */
  CUfunction special[COLLECTIVE_COUNT][ALGORITHM_COUNT];
  CUfunction common[COLLECTIVE_COUNT][ALGORITHM_COUNT][NUMBER_COUNT];
  CUfunction batch;
  CUfunction relay;
  CUfunction common_relay[NUMBER_COUNT]; /* for AllReduce, or NULL */
  CUfunction copy;
  /* The kernels were compiled for an architecture on which they can wait for their stream
   * themselves, so a launch may overlap the end of the kernel before it. */
  bool starts_early;
  uint32_t ll_movers; /* the most warps of them for which two blocks fit a multiprocessor */
};

/* For the current context, with every kernel ready to run: loading one at its first launch could
 * wait for a peer's kernel that is itself waiting for that launch. Lasts as long as the context. */
ncclResult_t module_get(const struct module **module);

/* The kernel must call wait_for_stream before it touches memory. */
ncclResult_t module_launch(const struct module *module, CUfunction kernel, uint32_t blocks,
                           uint32_t warps, CUstream stream, void **parameters);

/* A rank's GPU and context. The header needs no CUDA; a host rank's `struct gpu *` is NULL. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/settings.h"

/* False at compile time in a build without CUDA, which then links none of the code behind it. */
#define ON_GPU(gpu) (LOCKSTEP_CUDA && (gpu) != NULL)

/* The two numbers of a version such as CUDA_VERSION, for "%d.%d". */
#define CUDA_RELEASE(version) (version) / 1000, (version) % 1000 / 10

enum { GPU_CURRENT = -1, GPU_MOST_LISTED = 16, GPU_BUS_ID_BYTES = 16 };

/* What other ranks are told. GPUs go by a digest of their UUID: numbers differ between processes.
 */
struct gpu_facts {
  uint64_t id; /* never zero */
  uint32_t multiprocessors;
  uint32_t shares_memory;                /* through the VMM API and descriptors */
  uint64_t unreachable[GPU_MOST_LISTED]; /* visible GPUs whose memory this one cannot access */
};

struct gpu {
  struct CUctx_st *context;
  unsigned long long context_id; /* a reset changes this, and keeps the handle */
  int device;
  char name[48]; /* for messages: its number in this process, and its PCI address */
  char bus_id[GPU_BUS_ID_BYTES];
  uint32_t nvlink_count;
  char nvlinks[GPU_MOST_LISTED][GPU_BUS_ID_BYTES]; /* visible GPUs that NVLink joins it to */
  bool holds_primary;
  bool reads_pageable; /* at full speed, through the CPU's page tables */
  struct gpu_facts facts;
};

/* Like "0000:3B:00.0", or NULL for a host rank. */
static inline const char *gpu_address(const struct gpu *gpu) {
  return gpu ? gpu->bus_id : NULL;
}

/* Binds to `device`'s primary context, or for GPU_CURRENT to the thread's context (device 0's if it
 * has none, as the CUDA runtime does). Gives NULL where there is no driver or no visible GPU. */
ncclResult_t gpu_open(struct gpu **gpu, int device);
void gpu_close(struct gpu *gpu);

/* Whether the program has reset or destroyed the context since gpu_open. Events and memory of the
 * old context must then not be touched: their handles may have passed to others. */
bool gpu_was_reset(const struct gpu *gpu);

/* Between two of the process's GPUs, by their numbers. */
bool gpu_has_nvlink(int device, int other);

/* Counts the GPUs beyond `farthest` as unreachable too. `measure` is for those without NVLink. */
typedef enum distance gpu_measure(const char *bus_id, const char *other_bus_id);
ncclResult_t gpu_limit_reach(struct gpu *gpu, enum distance farthest, gpu_measure *measure);

/* Makes the GPU's context current until gpu_leave, and lets the thread make calls that another
 * thread's graph capture would forbid. All other GPU code runs between the two. For a host rank
 * they do nothing. */
struct gpu_visit {
  bool is_inside;
  int capture_mode;
  const char *outer_name;
};
ncclResult_t gpu_push_context(const struct gpu *gpu, struct gpu_visit *visit);
void gpu_pop_context(struct gpu_visit visit);

static inline ncclResult_t gpu_enter(const struct gpu *gpu, struct gpu_visit *visit) {
  *visit = (struct gpu_visit){false, 0, NULL};
  return ON_GPU(gpu) ? gpu_push_context(gpu, visit) : ncclSuccess;
}

/* Accepts a visit whose gpu_enter failed. */
static inline void gpu_leave(struct gpu_visit visit) {
  if (LOCKSTEP_CUDA && visit.is_inside) gpu_pop_context(visit);
}

/* Pins host memory, and gives its address for the GPU. */
ncclResult_t gpu_pin(void *memory, size_t bytes, char **address);
void gpu_unpin(void *memory);

/* GPU memory that can be shared through a descriptor. Each mapping holds its own reference, so the
 * memory lasts as long as anyone may write it, whatever becomes of the rank that made it. */
#pragma once

#include "os/gpu.h"

struct gpu_memory {
  char *address;
  size_t bytes;
  size_t mapped; /* from the start */
  bool is_plain; /* from cuMemAlloc */
};

/* Zeroed. `fd` is for the peer's gpu_memory_map; the caller closes it. */
ncclResult_t gpu_memory_create(struct gpu_memory *memory, const struct gpu *gpu, size_t bytes,
                               int *fd);

/* Zeroed, for a NIC to write. `dmabuf` may be NULL; it gets -1 if the driver has none to give, and
 * otherwise the caller closes it. */
ncclResult_t gpu_memory_create_for_nic(struct gpu_memory *memory, const struct gpu *gpu,
                                       size_t bytes, int *dmabuf);

/* For the program: not zeroed, open to every GPU that can reach this one, and plain memory if the
 * GPU cannot share any. */
ncclResult_t gpu_memory_allocate(struct gpu_memory *memory, const struct gpu *gpu, size_t bytes);

/* `bytes` is the creator's memory->bytes. */
ncclResult_t gpu_memory_map(struct gpu_memory *memory, const struct gpu *gpu, size_t bytes, int fd);

/* The same in steps, for several allocations end to end. */
ncclResult_t gpu_memory_reserve(struct gpu_memory *memory, size_t bytes);
ncclResult_t gpu_memory_append(struct gpu_memory *memory, const struct gpu *gpu, size_t bytes,
                               int fd);

/* Finds the allocation that holds `pointer`, whoever made it, and gives a descriptor for it. */
ncclResult_t gpu_memory_export(const char *pointer, char **start, size_t *bytes, int *fd);

/* Lets go of the memory, and keeps its addresses for gpu_memory_refill or gpu_memory_append. */
void gpu_memory_vacate(struct gpu_memory *memory);

/* New memory, not zeroed, at the addresses of a vacated gpu_memory_create. `fd` is as there. */
ncclResult_t gpu_memory_refill(struct gpu_memory *memory, const struct gpu *gpu, int *fd);

/* Accepts a half-built or zeroed object. It waits for kernels only if the memory is plain. */
void gpu_memory_free(struct gpu_memory *memory);

/* Plain memory for a rank's own kernels, not zeroed. Adds `bytes` to `total`. */
ncclResult_t gpu_memory_take(void **address, size_t bytes, size_t *total);

/* Accepts NULL. It waits for kernels. */
void gpu_memory_release(void *address);

/* Each waits for its own work, and for nothing else that the GPU is doing. */
ncclResult_t gpu_memory_zero(void *address, size_t bytes);
ncclResult_t gpu_memory_copy(void *target, const void *source, size_t bytes);

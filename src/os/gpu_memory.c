#include "os/gpu_memory.h"

#include <fcntl.h>

#include "os/cuda.h"
#include "os/descriptor.h"

static CUmemLocation location_of(int device) {
  return (CUmemLocation){.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = device};
}

static ncclResult_t grant(int device, const char *address, size_t bytes) {
  CUmemAccessDesc access = {location_of(device), CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  return CUDA_CALL(cuMemSetAccess, (CUdeviceptr)address, bytes, &access, 1);
}

ncclResult_t gpu_memory_reserve(struct gpu_memory *memory, size_t bytes) {
  CUdeviceptr address = 0;
  CUDA_TRY(cuMemAddressReserve, &address, bytes, 0, 0, 0);
  *memory = (struct gpu_memory){.address = (char *)address, .bytes = bytes};
  return ncclSuccess;
}

static ncclResult_t append(struct gpu_memory *memory, const struct gpu *gpu, size_t bytes,
                           CUmemGenericAllocationHandle handle) {
  char *address = memory->address + memory->mapped;
  CUDA_TRY(cuMemMap, (CUdeviceptr)address, bytes, 0, handle, 0);
  memory->mapped += bytes;
  return grant(gpu->device, address, bytes);
}

static int own_exported(int fd) {
  fcntl(fd, F_SETFD, FD_CLOEXEC);
  return descriptor_own(fd);
}

static ncclResult_t export(CUmemGenericAllocationHandle handle, int *fd) {
  int exported = -1;
  CUDA_TRY(cuMemExportToShareableHandle, &exported, handle,
           CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0);
  *fd = own_exported(exported);
  return ncclSuccess;
}

/* At the memory's addresses, if it has any. `fd` may be NULL. */
static ncclResult_t create(struct gpu_memory *memory, const struct gpu *gpu, size_t bytes,
                           bool for_rdma, int *fd) {
  CUmemAllocationProp properties = {
      .type = CU_MEM_ALLOCATION_TYPE_PINNED,
      .requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
      .location = location_of(gpu->device),
      .allocFlags.gpuDirectRDMACapable = for_rdma};
  size_t page = 0;
  CUDA_TRY(cuMemGetAllocationGranularity, &page, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM);
  bytes = (bytes + page - 1) / page * page;
  if (!memory->address) TRY(gpu_memory_reserve(memory, bytes));
  CUmemGenericAllocationHandle handle = 0;
  CUDA_TRY(cuMemCreate, &handle, bytes, &properties, 0);
  ncclResult_t result = append(memory, gpu, bytes, handle);
  if (result == ncclSuccess && fd) result = export(handle, fd);
  cuda.cuMemRelease(handle);
  return result;
}

ncclResult_t gpu_memory_create(struct gpu_memory *memory, const struct gpu *gpu, size_t bytes,
                               int *fd) {
  *memory = (struct gpu_memory){0};
  TRY(create(memory, gpu, bytes, false, fd));
  return gpu_memory_zero(memory->address, memory->bytes);
}

static ncclResult_t ask_for_rdma(const struct gpu *gpu, int *has_rdma) {
  return CUDA_CALL(cuDeviceGetAttribute, has_rdma,
                   CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED, gpu->device);
}

ncclResult_t gpu_memory_create_for_nic(struct gpu_memory *memory, const struct gpu *gpu,
                                       size_t bytes, int *dmabuf) {
  *memory = (struct gpu_memory){0};
  int has_rdma = 0;
  if (gpu->facts.shares_memory) TRY(ask_for_rdma(gpu, &has_rdma));
  if (!has_rdma) return error_set(ncclSystemError, "the driver does not offer it for this GPU");
  TRY(create(memory, gpu, bytes, true, NULL));
  TRY(gpu_memory_zero(memory->address, memory->bytes));
  if (!dmabuf) return ncclSuccess;
  int exported = -1;
  CUresult result =
      cuda.cuMemGetHandleForAddressRange(&exported, (CUdeviceptr)memory->address, memory->bytes,
                                         CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 0);
  *dmabuf = result == CUDA_SUCCESS ? own_exported(exported) : -1;
  return ncclSuccess;
}

ncclResult_t gpu_memory_refill(struct gpu_memory *memory, const struct gpu *gpu, int *fd) {
  return create(memory, gpu, memory->bytes, false, fd);
}

static ncclResult_t grant_to_neighbours(const struct gpu_memory *memory, const struct gpu *gpu) {
  int device_count = 0;
  TRY(cuda_load(&device_count));
  for (int other = 0; other < device_count; other++) {
    int reaches = 0;
    if (other != gpu->device) CUDA_TRY(cuDeviceCanAccessPeer, &reaches, other, gpu->device);
    if (reaches) TRY(grant(other, memory->address, memory->bytes));
  }
  return ncclSuccess;
}

ncclResult_t gpu_memory_allocate(struct gpu_memory *memory, const struct gpu *gpu, size_t bytes) {
  *memory = (struct gpu_memory){0};
  if (!gpu->facts.shares_memory) {
    CUdeviceptr address = 0;
    CUDA_TRY(cuMemAlloc, &address, bytes);
    *memory = (struct gpu_memory){.address = (char *)address, .bytes = bytes, .is_plain = true};
    return ncclSuccess;
  }
  int has_rdma = 0;
  TRY(ask_for_rdma(gpu, &has_rdma));
  TRY(create(memory, gpu, bytes, has_rdma != 0, NULL));
  return grant_to_neighbours(memory, gpu);
}

ncclResult_t gpu_memory_append(struct gpu_memory *memory, const struct gpu *gpu, size_t bytes,
                               int fd) {
  CUmemGenericAllocationHandle handle = 0;
  CUDA_TRY(cuMemImportFromShareableHandle, &handle, (void *)(intptr_t)fd,
           CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
  ncclResult_t result = append(memory, gpu, bytes, handle);
  cuda.cuMemRelease(handle);
  return result;
}

ncclResult_t gpu_memory_map(struct gpu_memory *memory, const struct gpu *gpu, size_t bytes,
                            int fd) {
  TRY(gpu_memory_reserve(memory, bytes));
  return gpu_memory_append(memory, gpu, bytes, fd);
}

ncclResult_t gpu_memory_export(const char *pointer, char **start, size_t *bytes, int *fd) {
  CUdeviceptr base = 0;
  CUmemGenericAllocationHandle handle = 0;
  CUDA_TRY(cuMemGetAddressRange, &base, bytes, (CUdeviceptr)pointer);
  *start = (char *)base;
  CUDA_TRY(cuMemRetainAllocationHandle, &handle, *start);
  ncclResult_t result = export(handle, fd);
  cuda.cuMemRelease(handle);
  return result;
}

void gpu_memory_vacate(struct gpu_memory *memory) {
  if (memory->mapped) cuda.cuMemUnmap((CUdeviceptr)memory->address, memory->mapped);
  memory->mapped = 0;
}

void gpu_memory_free(struct gpu_memory *memory) {
  CUdeviceptr address = (CUdeviceptr)memory->address;
  gpu_memory_vacate(memory);
  if (memory->is_plain) {
    cuda.cuMemFree(address);
  } else if (address) {
    cuda.cuMemAddressFree(address, memory->bytes);
  }
  *memory = (struct gpu_memory){0};
}

/* Waits for a stream whose one piece of work was enqueued with `result`, and destroys it. */
static ncclResult_t finish(CUstream stream, ncclResult_t result) {
  if (result == ncclSuccess) result = CUDA_CALL(cuStreamSynchronize, stream);
  cuda.cuStreamDestroy(stream);
  return result;
}

ncclResult_t gpu_memory_take(void **address, size_t bytes, size_t *total) {
  CUdeviceptr taken = 0;
  CUDA_TRY(cuMemAlloc, &taken, bytes);
  *address = (void *)taken;
  *total += bytes;
  return ncclSuccess;
}

void gpu_memory_release(void *address) {
  if (address) cuda.cuMemFree((CUdeviceptr)address);
}

ncclResult_t gpu_memory_zero(void *address, size_t bytes) {
  CUstream stream = NULL;
  CUDA_TRY(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
  return finish(stream, CUDA_CALL(cuMemsetD8Async, (CUdeviceptr)address, 0, bytes, stream));
}

ncclResult_t gpu_memory_copy(void *target, const void *source, size_t bytes) {
  CUstream stream = NULL;
  CUDA_TRY(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
  return finish(stream,
                CUDA_CALL(cuMemcpyAsync, (CUdeviceptr)target, (CUdeviceptr)source, bytes, stream));
}

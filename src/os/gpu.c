#include "os/gpu.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "os/cuda.h"

static ncclResult_t identify(int device, uint64_t *id) {
  CUuuid uuid;
  uint64_t halves[2];
  CUDA_TRY(cuDeviceGetUuid_v2, &uuid, device);
  memcpy(halves, uuid.bytes, sizeof halves);
  *id = (halves[0] ^ halves[1]) | 1;
  return ncclSuccess;
}

/* Of the links between GPUs, only NVLink carries atomics. */
bool gpu_has_nvlink(int device, int other) {
  int has_atomics = 0;
  cuda.cuDeviceGetP2PAttribute(&has_atomics, CU_DEVICE_P2P_ATTRIBUTE_NATIVE_ATOMIC_SUPPORTED,
                               device, other);
  return has_atomics != 0;
}

static enum distance distance_to(const struct gpu *gpu, int other, gpu_measure *measure) {
  if (gpu_has_nvlink(gpu->device, other)) return DISTANCE_NVL;
  char bus_id[GPU_BUS_ID_BYTES] = "";
  cuda.cuDeviceGetPCIBusId(bus_id, sizeof bus_id, other);
  return measure(gpu->bus_id, bus_id);
}

ncclResult_t gpu_limit_reach(struct gpu *gpu, enum distance farthest, gpu_measure *measure) {
  int device_count = 0;
  TRY(cuda_load(&device_count));
  memset(gpu->facts.unreachable, 0, sizeof gpu->facts.unreachable);
  int listed = 0;
  for (int other = 0; other < device_count && listed < GPU_MOST_LISTED; other++) {
    if (other == gpu->device) continue;
    int reachable = 0;
    CUDA_TRY(cuDeviceCanAccessPeer, &reachable, gpu->device, other);
    if (!reachable || (farthest < DISTANCE_SYS && distance_to(gpu, other, measure) > farthest)) {
      TRY(identify(other, &gpu->facts.unreachable[listed++]));
    }
  }
  return ncclSuccess;
}

static void list_nvlinks(struct gpu *gpu, int device_count) {
  for (int other = 0; other < device_count && gpu->nvlink_count < GPU_MOST_LISTED; other++) {
    if (other != gpu->device && gpu_has_nvlink(gpu->device, other))
      cuda.cuDeviceGetPCIBusId(gpu->nvlinks[gpu->nvlink_count++], GPU_BUS_ID_BYTES, other);
  }
}

static ncclResult_t describe(struct gpu *gpu, int device_count) {
  int multiprocessors = 0;
  int maps = 0;
  int exports = 0;
  int pageable = 0;
  int device = gpu->device;
  CUDA_TRY(cuDeviceGetAttribute, &multiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
           device);
  CUDA_TRY(cuDeviceGetAttribute, &maps, CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED,
           device);
  CUDA_TRY(cuDeviceGetAttribute, &exports,
           CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED, device);
  CUDA_TRY(cuDeviceGetAttribute, &pageable,
           CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES, device);
  gpu->facts.multiprocessors = (uint32_t)multiprocessors;
  gpu->facts.shares_memory = maps && exports;
  gpu->reads_pageable = pageable != 0;
  list_nvlinks(gpu, device_count);
  TRY(identify(device, &gpu->facts.id));
  return gpu_limit_reach(gpu, DISTANCE_SYS, NULL);
}

static void give_name(struct gpu *gpu, int device) {
  snprintf(gpu->bus_id, sizeof gpu->bus_id, "no PCI address");
  cuda.cuDeviceGetPCIBusId(gpu->bus_id, sizeof gpu->bus_id, device);
  snprintf(gpu->name, sizeof gpu->name, "GPU %d (%s)", device, gpu->bus_id);
  cuda_name_device(gpu->name);
}

/* A broken context may not even say which GPU it is on, but most processes use only one. */
static ncclResult_t find_current(struct gpu *gpu, int device_count) {
  CUresult result = cuda.cuCtxGetDevice(&gpu->device);
  if (result == CUDA_SUCCESS) return ncclSuccess;
  int in_use = 0;
  for (int device = 0; device < device_count; device++) {
    unsigned flags = 0;
    int is_active = 0;
    cuda.cuDevicePrimaryCtxGetState(device, &flags, &is_active);
    if (is_active) gpu->device = device;
    in_use += is_active;
  }
  if (in_use == 1) give_name(gpu, gpu->device);
  return cuda_check(result, "cuCtxGetDevice");
}

/* A primary context is current but not started after cudaDeviceReset, and after cudaSetDevice in
 * runtimes before CUDA 12. Retaining it starts it. */
static bool is_started(CUcontext context) {
  unsigned long long id = 0;
  return cuda.cuCtxGetId(context, &id) != CUDA_ERROR_CONTEXT_IS_DESTROYED;
}

static ncclResult_t bind_context(struct gpu *gpu, int device, int device_count) {
  gpu->device = device == GPU_CURRENT ? 0 : device;
  if (device == GPU_CURRENT) CUDA_TRY(cuCtxGetCurrent, &gpu->context);
  if (gpu->context) TRY(find_current(gpu, device_count));
  if (gpu->device >= device_count) {
    return error_set(ncclInvalidArgument, "there is no GPU %d: this process sees %d", gpu->device,
                     device_count);
  }
  give_name(gpu, gpu->device);
  if (gpu->context && is_started(gpu->context)) return ncclSuccess;
  CUDA_TRY(cuDevicePrimaryCtxRetain, &gpu->context, gpu->device);
  gpu->holds_primary = true;
  return ncclSuccess;
}

ncclResult_t gpu_open(struct gpu **gpu, int device) {
  int device_count = 0;
  TRY(cuda_load(&device_count));
  if (device_count == 0) return ncclSuccess;
  struct gpu *made = calloc(1, sizeof *made);
  if (!made) return error_system("cannot allocate memory");
  const char *outer_name = cuda_name_device("the thread's current GPU");
  ncclResult_t result = bind_context(made, device, device_count);
  if (result == ncclSuccess) result = describe(made, device_count);
  cuda_name_device(outer_name);
  if (result == ncclSuccess) {
    cuda.cuCtxGetId(made->context, &made->context_id);
    *gpu = made;
  } else {
    gpu_close(made);
  }
  return result;
}

void gpu_close(struct gpu *gpu) {
  if (gpu->holds_primary) cuda.cuDevicePrimaryCtxRelease(gpu->device);
  free(gpu);
}

/* A context that a kernel has broken is still the same one, whatever error it gives. */
bool gpu_was_reset(const struct gpu *gpu) {
  unsigned long long id = 0;
  CUresult result = cuda.cuCtxGetId(gpu->context, &id);
  return result == CUDA_SUCCESS ? id != gpu->context_id : result == CUDA_ERROR_CONTEXT_IS_DESTROYED;
}

ncclResult_t gpu_push_context(const struct gpu *gpu, struct gpu_visit *visit) {
  visit->outer_name = cuda_name_device(gpu->name);
  ncclResult_t result = CUDA_CALL(cuCtxPushCurrent, gpu->context);
  if (result != ncclSuccess) {
    cuda_name_device(visit->outer_name);
    return result;
  }
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  cuda.cuThreadExchangeStreamCaptureMode(&mode);
  visit->capture_mode = (int)mode;
  visit->is_inside = true;
  return ncclSuccess;
}

void gpu_pop_context(struct gpu_visit visit) {
  CUstreamCaptureMode mode = (CUstreamCaptureMode)visit.capture_mode;
  CUcontext context = NULL;
  cuda.cuThreadExchangeStreamCaptureMode(&mode);
  cuda.cuCtxPopCurrent(&context);
  cuda_name_device(visit.outer_name);
}

ncclResult_t gpu_pin(void *memory, size_t bytes, char **address) {
  CUresult pinned = cuda.cuMemHostRegister(memory, bytes, CU_MEMHOSTREGISTER_DEVICEMAP);
  if (pinned == CUDA_ERROR_OUT_OF_MEMORY || pinned == CUDA_ERROR_OPERATING_SYSTEM)
    return error_add_limit(cuda_check(pinned, "cuMemHostRegister"), LIMIT_LOCKED_MEMORY);
  TRY(cuda_check(pinned, "cuMemHostRegister"));
  CUdeviceptr mapped = 0;
  ncclResult_t result = CUDA_CALL(cuMemHostGetDevicePointer, &mapped, memory, 0);
  if (result != ncclSuccess) gpu_unpin(memory);
  *address = (char *)mapped;
  return result;
}

void gpu_unpin(void *memory) {
  cuda.cuMemHostUnregister(memory);
}

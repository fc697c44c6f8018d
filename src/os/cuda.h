/* The CUDA driver, opened at run time so that the library loads on machines without it. */
#pragma once

#include <cuda.h>

#include "base/error.h"
#include "os/gpu.h"

/* Where a function's parameters differ between toolkits, its version is spelled out. */
#define CUDA_FUNCTIONS(X)                 \
  X(cuCtxGetCurrent)                      \
  X(cuCtxGetDevice)                       \
  X(cuCtxGetId)                           \
  X(cuCtxPopCurrent)                      \
  X(cuCtxPushCurrent)                     \
  X(cuDeviceCanAccessPeer)                \
  X(cuDeviceGetAttribute)                 \
  X(cuDeviceGetCount)                     \
  X(cuDeviceGetName)                      \
  X(cuDeviceGetP2PAttribute)              \
  X(cuDeviceGetPCIBusId)                  \
  X(cuDeviceGetUuid_v2)                   \
  X(cuDevicePrimaryCtxGetState)           \
  X(cuDevicePrimaryCtxRelease)            \
  X(cuDevicePrimaryCtxRetain)             \
  X(cuDriverGetVersion)                   \
  X(cuEventCreate)                        \
  X(cuEventDestroy)                       \
  X(cuEventQuery)                         \
  X(cuEventRecord)                        \
  X(cuEventSynchronize)                   \
  X(cuFuncGetAttribute)                   \
  X(cuGetErrorName)                       \
  X(cuGetErrorString)                     \
  X(cuGraphAddDependencies_v2)            \
  X(cuGraphAddEventRecordNode)            \
  X(cuGraphRemoveDependencies_v2)         \
  X(cuGraphRetainUserObject)              \
  X(cuInit)                               \
  X(cuLaunchHostFunc)                     \
  X(cuLaunchKernelEx)                     \
  X(cuMemAddressFree)                     \
  X(cuMemAddressReserve)                  \
  X(cuMemAlloc)                           \
  X(cuMemCreate)                          \
  X(cuMemExportToShareableHandle)         \
  X(cuMemFree)                            \
  X(cuMemGetAccess)                       \
  X(cuMemGetAddressRange)                 \
  X(cuMemGetAllocationGranularity)        \
  X(cuMemGetHandleForAddressRange)        \
  X(cuMemHostGetDevicePointer)            \
  X(cuMemHostRegister)                    \
  X(cuMemHostUnregister)                  \
  X(cuMemImportFromShareableHandle)       \
  X(cuMemMap)                             \
  X(cuMemRelease)                         \
  X(cuMemRetainAllocationHandle)          \
  X(cuMemSetAccess)                       \
  X(cuMemUnmap)                           \
  X(cuMemcpyAsync)                        \
  X(cuMemsetD8Async)                      \
  X(cuModuleGetFunction)                  \
  X(cuModuleLoadData)                     \
  X(cuPointerGetAttributes)               \
  X(cuStreamCreate)                       \
  X(cuStreamDestroy)                      \
  X(cuStreamGetCaptureInfo_v3)            \
  X(cuStreamGetId)                        \
  X(cuStreamIsCapturing)                  \
  X(cuStreamSynchronize)                  \
  X(cuStreamUpdateCaptureDependencies_v2) \
  X(cuStreamWaitEvent)                    \
  X(cuThreadExchangeStreamCaptureMode)    \
  X(cuUserObjectCreate)                   \
  X(cuUserObjectRelease)

struct cuda_driver {
#define X(name) typeof(name) *(name);
  CUDA_FUNCTIONS(X)
#undef X
};

/* Valid once cuda_load has counted a device. */
extern struct cuda_driver cuda;

/* No driver means no devices. A driver that is there but does not work is an error. */
ncclResult_t cuda_load(int *device_count);

/* The GPU that the thread's calls are for, in words, or NULL. Returns the one before. */
const char *cuda_name_device(const char *name);

/* Describes a failed driver call: its name, the GPU, and whether the error is older than it. */
ncclResult_t cuda_check(CUresult result, const char *function);

#define CUDA_CALL(function, ...) cuda_check(cuda.function(__VA_ARGS__), #function)
#define CUDA_TRY(function, ...) TRY(cuda_check(cuda.function(__VA_ARGS__), #function))

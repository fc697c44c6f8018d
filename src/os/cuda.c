#include "os/cuda.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

/* Expands first, since cuda.h renames functions to their current versions. */
#define SYMBOL(name) #name

/* The first with cuStreamGetCaptureInfo_v3. */
enum { OLDEST_DRIVER = 12030 };

struct cuda_driver cuda;

static pthread_once_t once = PTHREAD_ONCE_INIT;
static struct cause outcome;
static int devices;
static thread_local const char *device_name;

const char *cuda_name_device(const char *name) {
  const char *before = device_name;
  device_name = name;
  return before;
}

/* Work on the GPU raises these, and every later call in its context returns them. */
static bool is_sticky(CUresult result) {
  switch (result) {
    case CUDA_ERROR_ASSERT:
    case CUDA_ERROR_ECC_UNCORRECTABLE:
    case CUDA_ERROR_HARDWARE_STACK_ERROR:
    case CUDA_ERROR_ILLEGAL_ADDRESS:
    case CUDA_ERROR_ILLEGAL_INSTRUCTION:
    case CUDA_ERROR_INVALID_ADDRESS_SPACE:
    case CUDA_ERROR_INVALID_PC:
    case CUDA_ERROR_LAUNCH_FAILED:
    case CUDA_ERROR_LAUNCH_TIMEOUT:
    case CUDA_ERROR_MISALIGNED_ADDRESS:
    case CUDA_ERROR_NVLINK_UNCORRECTABLE: return true;
    default: return false;
  }
}

/* Only a call that waits can have seen the work that it waited for go wrong. */
static const char *origin_of(CUresult result, const char *function) {
  if (!is_sticky(result)) return "";
  if (strstr(function, "Synchronize")) {
    return ". The error showed while Lockstep waited for the GPU, so it may come from Lockstep's "
           "work or from a kernel of the program's";
  }
  return ". The error was there before this call: an earlier kernel of this process left it, and "
         "the context cannot recover. Find that kernel with CUDA_LAUNCH_BLOCKING=1 or "
         "compute-sanitizer";
}

ncclResult_t cuda_check(CUresult result, const char *function) {
  if (result == CUDA_SUCCESS) return ncclSuccess;
  const char *name = NULL;
  const char *meaning = NULL;
  cuda.cuGetErrorName(result, &name);
  cuda.cuGetErrorString(result, &meaning);
  return error_set(ncclUnhandledCudaError, "%s failed%s%s with %s (%d): %s%s", function,
                   device_name ? " on " : "", device_name ? device_name : "",
                   name ? name : "an unknown error", result, meaning ? meaning : "no description",
                   origin_of(result, function));
}

static ncclResult_t resolve(void *library, const char *name, void **function) {
  *function = dlsym(library, name);
  if (*function) return ncclSuccess;
  return error_set(ncclUnhandledCudaError, "it lacks %s", name);
}

static ncclResult_t check_age(void *library) {
  typeof(cuDriverGetVersion) *get_version = NULL;
  *(void **)&get_version = dlsym(library, "cuDriverGetVersion");
  int version = 0;
  /* The toolkit's stub gives no version, and passes for a machine without GPUs. */
  if (!get_version || get_version(&version) != CUDA_SUCCESS || version >= OLDEST_DRIVER)
    return ncclSuccess;
  return error_set(ncclUnhandledCudaError,
                   "the CUDA driver is too old: it is for CUDA %d.%d, and Lockstep needs %d.%d "
                   "(driver 545) or later. Update it",
                   CUDA_RELEASE(version), CUDA_RELEASE(OLDEST_DRIVER));
}

static ncclResult_t start_driver(void *library) {
  ncclResult_t found = ncclSuccess;
#define X(name) found = found ? found : resolve(library, SYMBOL(name), (void **)&cuda.name);
  CUDA_FUNCTIONS(X)
#undef X
  TRY(found);
  CUresult result = cuda.cuInit(0);
  if (result == CUDA_ERROR_NO_DEVICE || result == CUDA_ERROR_STUB_LIBRARY) return ncclSuccess;
  TRY(cuda_check(result, "cuInit"));
  return CUDA_CALL(cuDeviceGetCount, &devices);
}

static ncclResult_t open_driver(void) {
  void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!library) return ncclSuccess;
  TRY(check_age(library));
  ncclResult_t result = start_driver(library);
  if (result == ncclSuccess) return result;
  return error_set(result, "the CUDA driver is installed but does not work: %s. Repair it",
                   error_text());
}

static void load(void) {
  ncclResult_t result = open_driver();
  if (result == ncclSuccess) return;
  error_set(result, "%s, or set LOCKSTEP_DEVICE=host to run on host memory.", error_text());
  error_save(&outcome, result);
}

ncclResult_t cuda_load(int *device_count) {
  pthread_once(&once, load);
  *device_count = devices;
  return outcome.result == ncclSuccess ? ncclSuccess : error_restore(&outcome);
}

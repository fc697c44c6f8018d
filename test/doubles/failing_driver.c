/* A CUDA driver with one GPU that gets a rank through init, until the call that FAILING_CALL names
 * returns FAILING_RESULT. The only kernel that it can run is the probe's copy. FAILING_VERSION and
 * FAILING_ARCHITECTURE, such as 12020 and 70, give its age and its GPU's. FAILING_RESETS counts the
 * resets of its context, which has then stopped until it is retained. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "os/cuda.h"

#define SYMBOL(name) #name

static bool is(const char *name, const char *other) {
  return other && strcmp(name, other) == 0;
}

static void copy(void *const *parameters) {
  enum { PAIR_BYTES = 16 };
  memcpy(*(void **)parameters[0], *(void **)parameters[1],
         (size_t)*(uint32_t *)parameters[2] * PAIR_BYTES);
}

static int number_in(const char *variable, int otherwise) {
  const char *text = getenv(variable);
  return text ? (int)strtol(text, NULL, 10) : otherwise;
}

static void give_attribute(int *value, CUdevice_attribute attribute) {
  int architecture = number_in("FAILING_ARCHITECTURE", 90);
  if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) *value = architecture / 10;
  if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR) *value = architecture % 10;
}

/* What belonged to an earlier life of the context ends the process if it is given back. */
static CUresult follow_resets(const char *name, void *first, void *second) {
  static int life;
  int resets = number_in("FAILING_RESETS", 0);
  if (is(name, "cuCtxGetCurrent") && resets > 0) *(void **)first = &life;
  if (is(name, "cuDevicePrimaryCtxRetain")) life = resets;
  if (is(name, "cuCtxGetId") && life != resets) return CUDA_ERROR_CONTEXT_IS_DESTROYED;
  if (is(name, "cuCtxGetId")) *(unsigned long long *)second = (unsigned long long)life;
  if (is(name, "cuEventCreate")) *(intptr_t *)first = life + 1;
  if ((is(name, "cuEventQuery") || is(name, "cuEventDestroy")) && (intptr_t)first != resets + 1)
    abort();
  return CUDA_SUCCESS;
}

static CUresult answer(const char *name, void *first, void *second, void *third) {
  const char *result = getenv("FAILING_RESULT");
  if (result && is(name, getenv("FAILING_CALL"))) return (CUresult)strtol(result, NULL, 10);
  if (is(name, "cuDriverGetVersion")) *(int *)first = number_in("FAILING_VERSION", CUDA_VERSION);
  if (is(name, "cuDeviceGetAttribute")) give_attribute(first, (CUdevice_attribute)(intptr_t)second);
  if (is(name, "cuDeviceGetName")) snprintf(first, (size_t)(int)(intptr_t)second, "Model T");
  if (is(name, "cuDeviceGetCount")) *(int *)first = getenv("FAILING_THREE_GPUS") ? 3 : 1;
  if (is(name, "cuDeviceGetPCIBusId"))
    snprintf(first, (size_t)(int)(intptr_t)second, "0000:3B:00.0");
  if (is(name, "cuDevicePrimaryCtxGetState")) *(int *)third = 1;
  if (is(name, "cuCtxGetCurrent") && is("cuCtxGetDevice", getenv("FAILING_CALL")))
    *(void **)first = first;
  if (is(name, "cuDeviceGetUuid_v2")) memset(first, 1, sizeof(CUuuid));
  if (is(name, "cuMemHostGetDevicePointer")) *(void **)first = second;
  if (is(name, "cuLaunchKernelEx")) copy(third);
  return follow_resets(name, first, second);
}

/* Every argument that matters here travels in one of the first three integer registers. */
#define X(name)                                                                       \
  CUresult fake_##name(void *first, void *second, void *third) __asm__(SYMBOL(name)); \
  CUresult fake_##name(void *first, void *second, void *third) {                      \
    return answer(#name, first, second, third);                                       \
  }
CUDA_FUNCTIONS(X)

#include "device/module.h"

#include <pthread.h>
#include <stdlib.h>

#include "device/arguments.h"
#include "device/misfit.h"

/* From the build: device/kernels.cu for each architecture. */
extern const unsigned char lockstep_fatbin[];

struct entry {
  unsigned long long context; /* ids are never reused, as handles are */
  struct module module;
  struct entry *next;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct entry *entries;

static ncclResult_t find_special(CUmodule image, struct module *module) {
#define FIND(kernel, name) CUDA_TRY(cuModuleGetFunction, &module->kernel, image, "lockstep_" name);
#define FIND_SPECIAL(name, collective, algorithm, suffix) \
  FIND(special[COLLECTIVE_##collective][ALGORITHM_##algorithm], #name suffix)
#define FIND_COMMON(name, collective, algorithm, number) \
  FIND(common[COLLECTIVE_##collective][ALGORITHM_##algorithm][NUMBER_##number], #name "_" #number)
#define X(number)                                        \
  REDUCING_KERNELS(FIND_COMMON, number)                  \
  FIND_COMMON(all_reduce_ring, ALL_REDUCE, RING, number) \
  FIND(common_relay[NUMBER_##number], "relay_" #number)
  COMMON_FORMATS(X)
  REDUCING_KERNELS(FIND_SPECIAL, "_any")
  COPYING_KERNELS(FIND_SPECIAL, "_i8")
  PLAIN_KERNELS(FIND_SPECIAL, "")
  return ncclSuccess;
}

static ncclResult_t find_kernels(CUmodule image, struct module *module) {
  TRY(find_special(image, module));
  CUDA_TRY(cuModuleGetFunction, &module->general[PROTOCOL_LL], image, "lockstep_ll");
  CUDA_TRY(cuModuleGetFunction, &module->general[PROTOCOL_SIMPLE], image, "lockstep_simple");
  CUDA_TRY(cuModuleGetFunction, &module->relay, image, "lockstep_relay_any");
  CUDA_TRY(cuModuleGetFunction, &module->batch, image, "lockstep_batch");
  CUDA_TRY(cuModuleGetFunction, &module->copy, image, "lockstep_copy");
  int architecture = 0;
  CUDA_TRY(cuFuncGetAttribute, &architecture, CU_FUNC_ATTRIBUTE_PTX_VERSION, module->copy);
  module->ll_movers = architecture >= 80 ? LL_MOVER_WARPS : LL_MOVER_WARPS / 2;
  module->starts_early = architecture >= 90;
  return ncclSuccess;
}

static ncclResult_t load(struct module *module) {
  CUresult result = cuda.cuModuleLoadData(&module->image, lockstep_fatbin);
  if (result == CUDA_SUCCESS) return find_kernels(module->image, module);
  return misfit_explain(cuda_check(result, "cuModuleLoadData"), result, LOCKSTEP_CUDA_ARCHS);
}

static ncclResult_t find_or_load(unsigned long long context, const struct module **module) {
  struct entry *entry = entries;
  while (entry && entry->context != context) entry = entry->next;
  if (!entry) {
    struct entry loaded = {.context = context, .next = entries};
    TRY(load(&loaded.module));
    entry = malloc(sizeof *entry);
    if (!entry) return error_system("cannot allocate memory");
    *entry = loaded;
    entries = entry;
  }
  *module = &entry->module;
  return ncclSuccess;
}

ncclResult_t module_get(const struct module **module) {
  unsigned long long context = 0;
  CUDA_TRY(cuCtxGetId, NULL, &context);
  pthread_mutex_lock(&lock);
  ncclResult_t result = find_or_load(context, module);
  pthread_mutex_unlock(&lock);
  return result;
}

ncclResult_t module_launch(const struct module *module, CUfunction kernel, uint32_t blocks,
                           uint32_t warps, CUstream stream, void **parameters) {
  CUlaunchAttribute early = {.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                             .value.programmaticStreamSerializationAllowed = 1};
  CUlaunchConfig config = {.gridDimX = blocks,
                           .gridDimY = 1,
                           .gridDimZ = 1,
                           .blockDimX = warps * WARP,
                           .blockDimY = 1,
                           .blockDimZ = 1,
                           .hStream = stream,
                           .attrs = &early,
                           .numAttrs = module->starts_early};
  return CUDA_CALL(cuLaunchKernelEx, &config, kernel, parameters, NULL);
}

#include "device/misfit.h"

enum { OLDEST_ARCHITECTURE = 75 };

struct model {
  char name[128];
  int architecture;
};

static bool identify(struct model *model) {
  CUdevice device = 0;
  int major = 0;
  int minor = 0;
  bool failed =
      cuda.cuCtxGetDevice(&device) ||
      cuda.cuDeviceGetName(model->name, sizeof model->name, device) ||
      cuda.cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device) ||
      cuda.cuDeviceGetAttribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
  model->architecture = 10 * major + minor;
  return !failed;
}

/* What a driver says of code from a later compiler depends on how much later that is. */
static bool may_be_age(CUresult refusal) {
  return refusal == CUDA_ERROR_UNSUPPORTED_PTX_VERSION || refusal == CUDA_ERROR_INVALID_PTX ||
         refusal == CUDA_ERROR_INVALID_IMAGE || refusal == CUDA_ERROR_INVALID_SOURCE;
}

ncclResult_t misfit_explain(ncclResult_t result, CUresult refusal, const char *architectures) {
  bool lacks_code = refusal == CUDA_ERROR_NO_BINARY_FOR_GPU;
  struct model model = {0};
  int driver = 0;
  if (!(lacks_code || may_be_age(refusal)) || !identify(&model) || cuda.cuDriverGetVersion(&driver))
    return result;
  if (model.architecture < OLDEST_ARCHITECTURE) {
    return error_set(result,
                     "the GPU is too old: %s has compute capability %d.%d, and Lockstep needs 7.5 "
                     "(Turing) or later. %s",
                     model.name, model.architecture / 10, model.architecture % 10, error_text());
  }
  /* Machine code suits every driver of its major release. PTX needs one as new as its compiler. */
  if (lacks_code ? driver / 1000 < CUDA_VERSION / 1000 : driver < CUDA_VERSION) {
    return error_set(result,
                     "the CUDA driver is too old for this build: it is for CUDA %d.%d, and CUDA "
                     "%d.%d compiled the kernels (%s). Update it, or build with a toolkit of its "
                     "age. %s",
                     CUDA_RELEASE(driver), CUDA_RELEASE(CUDA_VERSION), architectures, error_text());
  }
  if (!lacks_code) return result;
  return error_set(result,
                   "this build has no kernels for %s, only for architectures %s. Build with "
                   "-DLOCKSTEP_CUDA_ARCHS=%d. %s",
                   model.name, architectures, model.architecture, error_text());
}

/* Why the driver refused the kernels. */
#pragma once

#include "os/cuda.h"

/* Where the current GPU or the driver is too old for a build with these `architectures`, puts that
 * before the thread's error, which describes the driver's `refusal`. Returns `result`. */
ncclResult_t misfit_explain(ncclResult_t result, CUresult refusal, const char *architectures);

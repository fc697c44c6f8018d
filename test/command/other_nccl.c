/* As much of another NCCL as pinned_client calls. */
#include "nccl.h"

ncclResult_t ncclGetVersion(int *version) {
  *version = 1;
  return ncclSuccess;
}

ncclResult_t ncclCommInitAll(ncclComm_t *comms, int count, const int *devices) {
  (void)comms, (void)count, (void)devices;
  return ncclSuccess;
}

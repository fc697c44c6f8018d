/* As much of another NCCL as pinned_client calls. */
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "nccl.h"

static void *serve(void *nothing) {
  for (;;) pause();
  return nothing;
}

ncclResult_t ncclGetVersion(int *version) {
  *version = 1;
  return ncclSuccess;
}

ncclResult_t ncclCommInitAll(ncclComm_t *comms, int count, const int *devices) {
  (void)comms, (void)count, (void)devices;
  pthread_t thread;
  if (pthread_create(&thread, NULL, serve, NULL) != 0) return ncclSystemError;
  if (getenv("NCCL_SET_THREAD_NAME")) pthread_setname_np(thread, "NCCL Service  0");
  return ncclSuccess;
}

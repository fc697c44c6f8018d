/* Entry points that only answer questions. */
#include <string.h>

#include "api/config.h"
#include "api/entry.h"
#include "base/log.h"
#include "comm/standing.h"
#include "os/gpu_index.h"

ENTRY(ncclResult_t, ncclGetVersion, (int *version)) {
  TRY(error_publish(entry_check_pointer("ncclGetVersion", "version", version)));
  *version = NCCL_VERSION_CODE;
  return ncclSuccess;
}

ENTRY(const char *, ncclGetErrorString, (ncclResult_t result)) {
  switch (result) {
    case ncclSuccess: return "no error";
    case ncclUnhandledCudaError: return "unhandled cuda error (ncclGetLastError has the cause)";
    case ncclSystemError: return "unhandled system error (ncclGetLastError has the cause)";
    case ncclInternalError: return "internal error (ncclGetLastError has the cause)";
    case ncclInvalidArgument: return "invalid argument (ncclGetLastError has the cause)";
    case ncclInvalidUsage: return "invalid usage (ncclGetLastError has the cause)";
    case ncclRemoteError: return "remote process exited or failed (ncclGetLastError has the cause)";
    case ncclInProgress: return "operation in progress";
    default: return "unknown result code";
  }
}

ENTRY(const char *, ncclGetLastError, (ncclComm_t)) {
  return error_last();
}

ENTRY(void, ncclResetDebugInit, (void)) {
  log_restart();
}

/* NCCL exports this name too, with no twin. */
__attribute__((alias("pncclResetDebugInit"), visibility("default"))) void
ncclResetDebugInitInternal(void);

static ncclResult_t check_query(const char *function, struct ncclComm *comm, const char *argument,
                                const void *answer) {
  TRY(error_publish(entry_check_comm(function, comm)));
  return error_publish(entry_check_pointer(function, argument, answer));
}

ENTRY(ncclResult_t, ncclCommGetAsyncError, (ncclComm_t comm, ncclResult_t *asyncError)) {
  TRY(error_publish(entry_check_handle("ncclCommGetAsyncError", comm)));
  TRY(error_publish(entry_check_pointer("ncclCommGetAsyncError", "asyncError", asyncError)));
  *asyncError = standing_result(comm);
  return ncclSuccess;
}

ENTRY(ncclResult_t, ncclCommCount, (ncclComm_t comm, int *count)) {
  TRY(check_query("ncclCommCount", comm, "count", count));
  *count = (int)comm->ranks;
  return ncclSuccess;
}

ENTRY(ncclResult_t, ncclCommUserRank, (ncclComm_t comm, int *rank)) {
  TRY(check_query("ncclCommUserRank", comm, "rank", rank));
  *rank = (int)comm->rank;
  return ncclSuccess;
}

ENTRY(ncclResult_t, ncclCommCuDevice, (ncclComm_t comm, int *device)) {
  TRY(check_query("ncclCommCuDevice", comm, "device", device));
  *device = comm_device(comm);
  return ncclSuccess;
}

/* Zero means "not supported" in every field that Lockstep does not know. */
ENTRY(ncclResult_t, ncclCommQueryProperties, (ncclComm_t comm, ncclCommProperties_t *props)) {
  TRY(check_query("ncclCommQueryProperties", comm, "props", props));
  ncclCommProperties_t ours = NCCL_COMM_PROPERTIES_INITIALIZER;
  if (config_overlay(&ours, props, "ncclCommQueryProperties: props",
                     "NCCL_COMM_PROPERTIES_INITIALIZER") != ncclSuccess)
    return error_publish(ncclInvalidUsage);
  ours = (ncclCommProperties_t){
      .size = props->size,
      .magic = props->magic,
      .version = props->version,
      .rank = (int)comm->rank,
      .nRanks = (int)comm->ranks,
      .cudaDev = comm_device(comm),
      .nvmlDev = ON_GPU(comm->gpu) ? gpu_index(comm->gpu) : -1,
      .nLsaTeams = (int)comm->ranks, /* the program's kernels can reach no peer */
      .commHash = comm->job_id,
  };
  memset(props, 0, ours.size);
  memcpy(props, &ours, smaller(ours.size, sizeof ours));
  return ncclSuccess;
}

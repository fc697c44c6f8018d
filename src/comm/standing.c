#include "comm/standing.h"

#include "base/error.h"
#include "comm/life.h"

ncclResult_t standing_result(const struct ncclComm *comm) {
  if (life_is_occupied(comm)) return ncclInProgress;
  TRY(comm->verdict);
  if (comm->standing == STANDING_FORMING) return ncclInProgress;
  /* A program that has halted the calls has dealt with their failure. */
  return comm->is_halted ? ncclSuccess : monitor_result(comm->monitor);
}

ncclResult_t standing_check_verdict(const struct ncclComm *comm) {
  ncclResult_t verdict = comm->verdict;
  if (verdict == ncclSuccess) return verdict;
  return error_set(verdict, "this non-blocking communicator has already failed: %s",
                   comm->verdict_text);
}

ncclResult_t standing_check_ready(const struct ncclComm *comm) {
  if (life_is_occupied(comm)) {
    return error_set(ncclInvalidArgument,
                     "the communicator is still busy with an earlier call. Poll "
                     "ncclCommGetAsyncError until it no longer says ncclInProgress.");
  }
  if (comm->standing != STANDING_FORMING) return ncclSuccess;
  TRY(standing_check_verdict(comm));
  return error_set(ncclInvalidArgument,
                   "the communicator's init has not ended. Was it made in a group that is still "
                   "open?");
}

ncclResult_t standing_check_open(const struct ncclComm *comm) {
  if (comm->is_halted) {
    return error_set(ncclInvalidUsage,
                     "the communicator was aborted, revoked, or shrunk with NCCL_SHRINK_ABORT, and "
                     "cannot communicate any more");
  }
  if (comm->standing == STANDING_FINALIZED) {
    return error_set(ncclInvalidUsage,
                     "the communicator was finalized, and cannot communicate any more");
  }
  if (comm->is_suspended)
    return error_set(ncclInvalidUsage, "the communicator is suspended. Call ncclCommResume first.");
  return standing_check_verdict(comm);
}

void standing_fail(struct ncclComm *comm, ncclResult_t result) {
  if (comm->verdict != ncclSuccess) return;
  error_copy_last(comm->verdict_text);
  comm->verdict = result;
}

void standing_forgive(struct ncclComm *comm) {
  comm->verdict = ncclSuccess;
}

/* What the entry points share. */
#pragma once

#include "comm/comm.h"

/* Defines pncclX, and ncclX as a weak name for it that a profiler may replace. */
#define ENTRY(result, name, parameters)                                                  \
  __attribute__((weak, alias("p" #name), visibility("default"))) result name parameters; \
  __attribute__((visibility("default"))) result p##name parameters

/* Defines `name` and nameConfig, which call their file's `submit`. `parameters` are those between
 * the buffers and `comm`, and the rest is what `submit` takes in their place. */
#define ENTRY_UNWRAP(...) __VA_ARGS__
#define ENTRY_AND_CONFIG(name, parameters, ...)                                           \
  ENTRY(ncclResult_t, name,                                                               \
        (const void *sendbuff, void *recvbuff, ENTRY_UNWRAP parameters, ncclComm_t comm,  \
         cudaStream_t stream)) {                                                          \
    return submit(#name, sendbuff, recvbuff, __VA_ARGS__, comm, stream, NULL);            \
  }                                                                                       \
  ENTRY(ncclResult_t, name##Config,                                                       \
        (const void *sendbuff, void *recvbuff, ENTRY_UNWRAP parameters, ncclComm_t comm,  \
         cudaStream_t stream, const ncclCollConfig_t *config)) {                          \
    return submit(#name "Config", sendbuff, recvbuff, __VA_ARGS__, comm, stream, config); \
  }

/* These set the thread's error, naming `function` and the argument. entry_check_handle admits any
 * communicator that the program holds, even one whose init has failed or not ended.
 * entry_check_comm wants its init done, and nothing going on in the background. */
ncclResult_t entry_check_pointer(const char *function, const char *argument, const void *pointer);
ncclResult_t entry_check_handle(const char *function, const struct ncclComm *comm);
ncclResult_t entry_check_comm(const char *function, struct ncclComm *comm);

/* group_refuse for a collective or a transfer. As in NCCL, a non-blocking communicator also keeps
 * the error. `comm` may be anything that the program passed. */
ncclResult_t entry_refuse_call(struct ncclComm *comm, ncclResult_t result);

/* Entry points that are made of messages between two ranks. */
#include "api/entry.h"
#include "api/request.h"

/* Inlined, this would clear the request with a slow string instruction. */
__attribute__((noinline)) static ncclResult_t submit(const char *function, const void *sendbuff,
                                                     void *recvbuff, enum collective collective,
                                                     size_t count, ncclDataType_t datatype,
                                                     int root, ncclComm_t comm, cudaStream_t stream,
                                                     const ncclCollConfig_t *config) {
  static const struct usage USAGES[] = {
      [TRANSFER_SEND] = {NULL, "peer", EXTENT_PART, EXTENT_NONE},
      [TRANSFER_RECEIVE] = {NULL, "peer", EXTENT_NONE, EXTENT_PART},
      [TRANSFER_ALL_TO_ALL] = {NULL, NULL, EXTENT_ALL, EXTENT_ALL},
      [TRANSFER_GATHER] = {NULL, "root", EXTENT_PART, EXTENT_ALL_AT_ROOT},
      [TRANSFER_SCATTER] = {NULL, "root", EXTENT_ALL_AT_ROOT, EXTENT_PART},
  };
  struct usage usage = USAGES[collective];
  usage.function = function;
  struct request request = {
      .comm = comm,
      .call = {.count = count, .collective = collective, .type = datatype, .root = (uint32_t)root},
      .input = (char *)sendbuff,
      .output = recvbuff,
      .stream = stream,
  };
  return request_submit(&usage, &request, config);
}

ENTRY(ncclResult_t, ncclSend,
      (const void *sendbuff, size_t count, ncclDataType_t datatype, int peer, ncclComm_t comm,
       cudaStream_t stream)) {
  return submit("ncclSend", sendbuff, NULL, TRANSFER_SEND, count, datatype, peer, comm, stream,
                NULL);
}

ENTRY(ncclResult_t, ncclRecv,
      (void *recvbuff, size_t count, ncclDataType_t datatype, int peer, ncclComm_t comm,
       cudaStream_t stream)) {
  return submit("ncclRecv", NULL, recvbuff, TRANSFER_RECEIVE, count, datatype, peer, comm, stream,
                NULL);
}

ENTRY_AND_CONFIG(ncclAlltoAll, (size_t count, ncclDataType_t datatype), TRANSFER_ALL_TO_ALL, count,
                 datatype, 0)

ENTRY_AND_CONFIG(ncclGather, (size_t count, ncclDataType_t datatype, int root), TRANSFER_GATHER,
                 count, datatype, root)

ENTRY_AND_CONFIG(ncclScatter, (size_t count, ncclDataType_t datatype, int root), TRANSFER_SCATTER,
                 count, datatype, root)

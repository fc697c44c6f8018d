/* Entry points that communicate, and those that group them. */
#include "api/entry.h"
#include "api/request.h"
#include "comm/group.h"

ENTRY(ncclResult_t, ncclGroupStart, (void)) {
  return group_start();
}

ENTRY(ncclResult_t, ncclGroupEnd, (void)) {
  return group_end();
}

static ncclResult_t submit(const char *function, const void *input, void *output, struct call call,
                           ncclComm_t comm, cudaStream_t stream, const ncclCollConfig_t *config) {
  static const struct usage usages[COLLECTIVE_COUNT] = {
      [COLLECTIVE_BROADCAST] = {NULL, "root", EXTENT_PART_AT_ROOT, EXTENT_PART},
      [COLLECTIVE_REDUCE] = {NULL, "root", EXTENT_PART, EXTENT_PART_AT_ROOT},
      [COLLECTIVE_ALL_GATHER] = {NULL, NULL, EXTENT_PART, EXTENT_ALL},
      [COLLECTIVE_REDUCE_SCATTER] = {NULL, NULL, EXTENT_ALL, EXTENT_PART},
      [COLLECTIVE_ALL_REDUCE] = {NULL, NULL, EXTENT_PART, EXTENT_PART},
  };
  struct usage usage = usages[call.collective];
  usage.function = function;
  struct request request = {
      .comm = comm, .call = call, .input = (char *)input, .output = output, .stream = stream};
  return request_submit(&usage, &request, config);
}

ENTRY_AND_CONFIG(ncclAllReduce, (size_t count, ncclDataType_t datatype, ncclRedOp_t op),
                 (struct call){count, COLLECTIVE_ALL_REDUCE, datatype, op, 0})

ENTRY_AND_CONFIG(ncclReduce, (size_t count, ncclDataType_t datatype, ncclRedOp_t op, int root),
                 (struct call){count, COLLECTIVE_REDUCE, datatype, op, (uint32_t)root})

ENTRY_AND_CONFIG(ncclReduceScatter, (size_t recvcount, ncclDataType_t datatype, ncclRedOp_t op),
                 (struct call){recvcount, COLLECTIVE_REDUCE_SCATTER, datatype, op, 0})

ENTRY_AND_CONFIG(ncclAllGather, (size_t sendcount, ncclDataType_t datatype),
                 (struct call){sendcount, COLLECTIVE_ALL_GATHER, datatype, ncclSum, 0})

ENTRY_AND_CONFIG(ncclBroadcast, (size_t count, ncclDataType_t datatype, int root),
                 (struct call){count, COLLECTIVE_BROADCAST, datatype, ncclSum, (uint32_t)root})

ENTRY(ncclResult_t, ncclBcast,
      (void *buff, size_t count, ncclDataType_t datatype, int root, ncclComm_t comm,
       cudaStream_t stream)) {
  struct call call = {count, COLLECTIVE_BROADCAST, datatype, ncclSum, (uint32_t)root};
  return submit("ncclBcast", buff, buff, call, comm, stream, NULL);
}

/* The calls of library.h on top of an MPI, for --vs. Each MPI has an ABI of its own, so vs-mpi
 * compiles this for each. A call maps to the one that a user of MPI would make. MPI ends the job
 * with a message of its own on any error, such as a type or an operator that it lacks. */
#include <limits.h>
#include <mpi.h>
#include <nccl.h>
#include <stdlib.h>
#include <string.h>

#include "kinds.h"

struct ncclComm {
  MPI_Comm mpi;
  int rank;
};

enum { MOST_PENDING = 1 << 12 };

static MPI_Request pending[MOST_PENDING];
static int pending_count, group_depth, live_comms;

static MPI_Datatype type_of(ncclDataType_t type) {
  switch (type) {
    case ncclInt8: return MPI_INT8_T;
    case ncclUint8: return MPI_UINT8_T;
    case ncclInt32: return MPI_INT32_T;
    case ncclUint32: return MPI_UINT32_T;
    case ncclInt64: return MPI_INT64_T;
    case ncclUint64: return MPI_UINT64_T;
    case ncclFloat32: return MPI_FLOAT;
    case ncclFloat64: return MPI_DOUBLE;
    default: return MPI_DATATYPE_NULL;
  }
}

static MPI_Op op_of(ncclRedOp_t op) {
  switch (op) {
    case ncclSum: return MPI_SUM;
    case ncclProd: return MPI_PROD;
    case ncclMax: return MPI_MAX;
    case ncclMin: return MPI_MIN;
    default: return MPI_OP_NULL;
  }
}

static int count_of(size_t count) {
  return count > INT_MAX ? -1 : (int)count;
}

static size_t bytes_of(size_t count, ncclDataType_t type) {
  return count * kinds_types[type].size;
}

/* `part`, unless it is this rank's part of `whole`. */
static void *unless_within(const void *part, const void *whole, size_t count, ncclDataType_t type,
                           ncclComm_t comm) {
  const char *own = (const char *)whole + (size_t)comm->rank * bytes_of(count, type);
  return part == own ? MPI_IN_PLACE : (void *)part;
}

static ncclResult_t result_of(int code) {
  return code == MPI_SUCCESS ? ncclSuccess : ncclSystemError;
}

static ncclResult_t adopt(ncclComm_t *comm, MPI_Comm mpi) {
  *comm = malloc(sizeof **comm);
  if (!*comm) return ncclSystemError;
  (*comm)->mpi = mpi;
  live_comms++;
  return result_of(MPI_Comm_rank(mpi, &(*comm)->rank));
}

ncclResult_t ncclGetVersion(int *version) {
  *version = 100 * MPI_VERSION + MPI_SUBVERSION;
  return ncclSuccess;
}

const char *ncclGetErrorString(ncclResult_t result) {
  return result == ncclInvalidUsage ? "invalid usage" : "an error of MPI's";
}

const char *ncclGetLastError(ncclComm_t comm) {
  return "MPI needs its own launcher, one rank in each process, and neither -R nor mulsum.";
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *uniqueId) {
  return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t *comm, int nranks, ncclUniqueId commId, int rank) {
  int size = 0;
  if (live_comms == 0 && MPI_Init(NULL, NULL) == MPI_SUCCESS) MPI_Comm_size(MPI_COMM_WORLD, &size);
  return size == nranks ? adopt(comm, MPI_COMM_WORLD) : ncclInvalidUsage;
}

ncclResult_t ncclCommSplit(ncclComm_t comm, int color, int key, ncclComm_t *newcomm,
                           ncclConfig_t *config) {
  MPI_Comm child;
  MPI_Comm_split(comm->mpi, color, key, &child);
  return adopt(newcomm, child);
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  if (comm->mpi != MPI_COMM_WORLD) MPI_Comm_free(&comm->mpi);
  free(comm);
  return --live_comms == 0 ? result_of(MPI_Finalize()) : ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  return result_of(MPI_Abort(comm->mpi, EXIT_FAILURE));
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *asyncError) {
  *asyncError = ncclSuccess;
  return ncclSuccess;
}

ncclResult_t ncclGroupStart(void) {
  group_depth++;
  return ncclSuccess;
}

/* Only transfers wait for this. MPI's blocking collectives are faster than its others. */
ncclResult_t ncclGroupEnd(void) {
  if (--group_depth > 0 || pending_count == 0) return ncclSuccess;
  int count = pending_count;
  pending_count = 0;
  /* NOLINTNEXTLINE(clang-analyzer-optin.mpi.MPI-Checker): earlier calls began these requests. */
  return result_of(MPI_Waitall(count, pending, MPI_STATUSES_IGNORE));
}

ncclResult_t ncclSend(const void *sendbuff, size_t count, ncclDataType_t datatype, int peer,
                      ncclComm_t comm, cudaStream_t stream) {
  if (group_depth == 0)
    return result_of(MPI_Send(sendbuff, count_of(count), type_of(datatype), peer, 0, comm->mpi));
  if (pending_count == MOST_PENDING) return ncclInvalidUsage;
  return result_of(MPI_Isend(sendbuff, count_of(count), type_of(datatype), peer, 0, comm->mpi,
                             &pending[pending_count++]));
}

ncclResult_t ncclRecv(void *recvbuff, size_t count, ncclDataType_t datatype, int peer,
                      ncclComm_t comm, cudaStream_t stream) {
  if (group_depth == 0) {
    return result_of(MPI_Recv(recvbuff, count_of(count), type_of(datatype), peer, 0, comm->mpi,
                              MPI_STATUS_IGNORE));
  }
  if (pending_count == MOST_PENDING) return ncclInvalidUsage;
  return result_of(MPI_Irecv(recvbuff, count_of(count), type_of(datatype), peer, 0, comm->mpi,
                             &pending[pending_count++]));
}

ncclResult_t ncclAllReduce(const void *sendbuff, void *recvbuff, size_t count,
                           ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm,
                           cudaStream_t stream) {
  return result_of(MPI_Allreduce(sendbuff == recvbuff ? MPI_IN_PLACE : sendbuff, recvbuff,
                                 count_of(count), type_of(datatype), op_of(op), comm->mpi));
}

ncclResult_t ncclReduce(const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype,
                        ncclRedOp_t op, int root, ncclComm_t comm, cudaStream_t stream) {
  bool in_place = sendbuff == recvbuff && comm->rank == root;
  return result_of(MPI_Reduce(in_place ? MPI_IN_PLACE : sendbuff, recvbuff, count_of(count),
                              type_of(datatype), op_of(op), root, comm->mpi));
}

/* MPI's is always in place. */
ncclResult_t ncclBroadcast(const void *sendbuff, void *recvbuff, size_t count,
                           ncclDataType_t datatype, int root, ncclComm_t comm,
                           cudaStream_t stream) {
  bool is_root = comm->rank == root;
  int code = MPI_Bcast(is_root ? (void *)sendbuff : recvbuff, count_of(count), type_of(datatype),
                       root, comm->mpi);
  if (is_root && sendbuff != recvbuff) memcpy(recvbuff, sendbuff, bytes_of(count, datatype));
  return result_of(code);
}

ncclResult_t ncclAllGather(const void *sendbuff, void *recvbuff, size_t sendcount,
                           ncclDataType_t datatype, ncclComm_t comm, cudaStream_t stream) {
  return result_of(MPI_Allgather(unless_within(sendbuff, recvbuff, sendcount, datatype, comm),
                                 count_of(sendcount), type_of(datatype), recvbuff,
                                 count_of(sendcount), type_of(datatype), comm->mpi));
}

/* In place, MPI leaves the result at the start of the input. */
ncclResult_t ncclReduceScatter(const void *sendbuff, void *recvbuff, size_t recvcount,
                               ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm,
                               cudaStream_t stream) {
  bool in_place = unless_within(recvbuff, sendbuff, recvcount, datatype, comm) == MPI_IN_PLACE;
  int code = MPI_Reduce_scatter_block(in_place ? MPI_IN_PLACE : sendbuff,
                                      in_place ? (void *)sendbuff : recvbuff, count_of(recvcount),
                                      type_of(datatype), op_of(op), comm->mpi);
  if (in_place && comm->rank > 0) memcpy(recvbuff, sendbuff, bytes_of(recvcount, datatype));
  return result_of(code);
}

ncclResult_t ncclAlltoAll(const void *sendbuff, void *recvbuff, size_t count,
                          ncclDataType_t datatype, ncclComm_t comm, cudaStream_t stream) {
  return result_of(MPI_Alltoall(sendbuff == recvbuff ? MPI_IN_PLACE : sendbuff, count_of(count),
                                type_of(datatype), recvbuff, count_of(count), type_of(datatype),
                                comm->mpi));
}

ncclResult_t ncclGather(const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype,
                        int root, ncclComm_t comm, cudaStream_t stream) {
  if (comm->rank == root) sendbuff = unless_within(sendbuff, recvbuff, count, datatype, comm);
  return result_of(MPI_Gather(sendbuff, count_of(count), type_of(datatype), recvbuff,
                              count_of(count), type_of(datatype), root, comm->mpi));
}

ncclResult_t ncclScatter(const void *sendbuff, void *recvbuff, size_t count,
                         ncclDataType_t datatype, int root, ncclComm_t comm, cudaStream_t stream) {
  if (comm->rank == root) recvbuff = unless_within(recvbuff, sendbuff, count, datatype, comm);
  return result_of(MPI_Scatter(sendbuff, count_of(count), type_of(datatype), recvbuff,
                               count_of(count), type_of(datatype), root, comm->mpi));
}

/* MPI has nothing like these. */

ncclResult_t ncclMemAlloc(void **ptr, size_t size) {
  return ncclInvalidUsage;
}

ncclResult_t ncclMemFree(void *ptr) {
  return ncclInvalidUsage;
}

ncclResult_t ncclCommRegister(ncclComm_t comm, void *buff, size_t size, void **handle) {
  return ncclInvalidUsage;
}

ncclResult_t ncclCommDeregister(ncclComm_t comm, void *handle) {
  return ncclInvalidUsage;
}

ncclResult_t ncclCommWindowRegister(ncclComm_t comm, void *buff, size_t size, ncclWindow_t *win,
                                    int winFlags) {
  return ncclInvalidUsage;
}

ncclResult_t ncclCommWindowDeregister(ncclComm_t comm, ncclWindow_t win) {
  return ncclInvalidUsage;
}

ncclResult_t ncclRedOpCreatePreMulSum(ncclRedOp_t *op, void *scalar, ncclDataType_t datatype,
                                      ncclScalarResidence_t residence, ncclComm_t comm) {
  return ncclInvalidUsage;
}

ncclResult_t ncclRedOpDestroy(ncclRedOp_t op, ncclComm_t comm) {
  return ncclInvalidUsage;
}

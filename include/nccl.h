/* Lockstep's implementation of the NCCL host API. Valid C and C++, with or without CUDA. */
#ifndef NCCL_H_
#define NCCL_H_

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Programs written for NCCL expect this header to bring in the CUDA runtime and its types. */
#if defined(__has_include) && !defined(LOCKSTEP_NO_CUDA_HEADERS)
#if __has_include(<cuda_runtime.h>)
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>
#if defined(__cplusplus) && __has_include(<cuda_fp8.h>)
#include <cuda_fp8.h>
#endif
#define LOCKSTEP_HAS_CUDA_HEADERS 1
#endif
#endif
#ifndef LOCKSTEP_HAS_CUDA_HEADERS
typedef struct CUstream_st *cudaStream_t;
typedef struct CUevent_st *cudaEvent_t;
#endif

/* The NCCL release whose interface this header follows. Calls from later ones name their release.
 */
#define NCCL_MAJOR 2
#define NCCL_MINOR 28
#define NCCL_PATCH 9
#define NCCL_SUFFIX ""
#define NCCL_VERSION(major, minor, patch) \
  ((major) * ((major) <= 2 && (minor) <= 8 ? 1000 : 10000) + (minor) * 100 + (patch))
#define NCCL_VERSION_CODE 22809

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ncclComm *ncclComm_t;
typedef struct ncclWindow_vidmem *ncclWindow_t;
#define NCCL_COMM_NULL NULL

/* Opaque bytes that one process makes and hands to every rank. They hold a secret. */
#define NCCL_UNIQUE_ID_BYTES 128
typedef struct {
  char internal[NCCL_UNIQUE_ID_BYTES];
} ncclUniqueId;

typedef enum {
  ncclSuccess = 0,
  ncclUnhandledCudaError = 1,
  ncclSystemError = 2,
  ncclInternalError = 3,
  ncclInvalidArgument = 4,
  ncclInvalidUsage = 5,
  ncclRemoteError = 6,
  ncclInProgress = 7,
  ncclNumResults = 8
} ncclResult_t;

typedef enum {
  ncclInt8 = 0,
  ncclChar = 0,
  ncclUint8 = 1,
  ncclInt32 = 2,
  ncclInt = 2,
  ncclUint32 = 3,
  ncclInt64 = 4,
  ncclUint64 = 5,
  ncclFloat16 = 6,
  ncclHalf = 6,
  ncclFloat32 = 7,
  ncclFloat = 7,
  ncclFloat64 = 8,
  ncclDouble = 8,
  ncclBfloat16 = 9,
  ncclFloat8e4m3 = 10,
  ncclFloat8e5m2 = 11,
  ncclNumTypes = 12
} ncclDataType_t;

typedef enum {
  ncclSum = 0,
  ncclProd = 1,
  ncclMax = 2,
  ncclMin = 3,
  ncclAvg = 4,
  ncclNumOps = 5,
  ncclMaxRedOp = 0x7fffffff
} ncclRedOp_t;

/* Where a PreMulSum scalar lies: read each time a call runs, or copied when the operator is made.
 */
typedef enum { ncclScalarDevice = 0, ncclScalarHostImmediate = 1 } ncclScalarResidence_t;

/* What ncclCommMemStats can be asked. All but the second are bytes of GPU memory. */
typedef enum {
  ncclStatGpuMemSuspend = 0,   /* what ncclCommSuspend releases */
  ncclStatGpuMemSuspended = 1, /* 1 between ncclCommSuspend and ncclCommResume, else 0 */
  ncclStatGpuMemPersist = 2,   /* what it keeps */
  ncclStatGpuMemTotal = 3
} ncclCommMemStat_t;

#define NCCL_SPLIT_NOCOLOR (-1)
#define NCCL_SHRINK_DEFAULT 0x00
#define NCCL_SHRINK_ABORT 0x01
#define NCCL_REVOKE_DEFAULT 0x00
#define NCCL_SUSPEND_MEM 0x01

#define NCCL_WIN_DEFAULT 0x00
#define NCCL_WIN_COLL_SYMMETRIC 0x01
#define NCCL_WIN_STRICT_ORDERING 0x02
#define NCCL_WIN_GIN_ONLY 0x04
#define NCCL_WIN_CFT_COUNTED 0x08
#define NCCL_WIN_REQUIRED_ALIGNMENT 4096

/* The structs below begin with their size, a magic number and the caller's version, so that one
 * library serves programs built for any release. Start each from its initializer. */
#define NCCL_API_MAGIC 0xcafebeef
#define NCCL_CONFIG_UNDEF_INT INT_MIN
#define NCCL_CONFIG_UNDEF_PTR NULL
#define NCCL_UNDEF_FLOAT (-1.0F)
#define NCCL_CTA_POLICY_DEFAULT 0x00
#define NCCL_CTA_POLICY_EFFICIENCY 0x01
#define NCCL_CTA_POLICY_ZERO 0x02

/* Options for one communicator. Lockstep acts on blocking, minCTAs, maxCTAs, netName, commName and
 * trafficClass, and checks the range of the others. */
typedef struct ncclConfig_v22800 {
  size_t size;
  unsigned int magic;
  unsigned int version;
  int blocking;
  int cgaClusterSize;
  int minCTAs;
  int maxCTAs;
  const char *netName;
  int splitShare;
  int trafficClass;
  const char *commName;
  int collnetEnable;
  int CTAPolicy;
  int shrinkShare;
  int nvlsCTAs;
  int nChannelsPerNetPeer;
  int nvlinkCentricSched;
} ncclConfig_t;

#define NCCL_CONFIG_INITIALIZER                                                                \
  {sizeof(ncclConfig_t),  NCCL_API_MAGIC,        NCCL_VERSION_CODE,     NCCL_CONFIG_UNDEF_INT, \
   NCCL_CONFIG_UNDEF_INT, NCCL_CONFIG_UNDEF_INT, NCCL_CONFIG_UNDEF_INT, NCCL_CONFIG_UNDEF_PTR, \
   NCCL_CONFIG_UNDEF_INT, NCCL_CONFIG_UNDEF_INT, NCCL_CONFIG_UNDEF_PTR, NCCL_CONFIG_UNDEF_INT, \
   NCCL_CONFIG_UNDEF_INT, NCCL_CONFIG_UNDEF_INT, NCCL_CONFIG_UNDEF_INT, NCCL_CONFIG_UNDEF_INT, \
   NCCL_CONFIG_UNDEF_INT}

/* A link in a list of options meant for one vendor's library. Lockstep defines none. */
typedef struct ncclConfigExt {
  struct ncclConfigExt *next;
  struct {
    int vendorId;
    int optionId;
  } key;
  union {
    int i;
    const char *s;
    void *raw;
  } val;
} ncclConfigExt_t;

/* Options for one collective (2.32). Lockstep records launchCompletionEvent on the call's stream,
 * and checks the others, but chooses algorithms and thread blocks as if they were unset. */
typedef struct ncclCollConfig_v23200 {
  size_t size;
  unsigned int magic;
  unsigned int version;
  ncclConfigExt_t *ext;
  int minCTAs;
  int maxCTAs;
  int nvlsCTAs;
  int cgaClusterSize;
  const char *algSelection;
  int forceAlgSelection;
  int CTAPolicy;
  uint64_t userProfilerTag;
  cudaEvent_t launchCompletionEvent;
} ncclCollConfig_t;

#define NCCL_COLLCONFIG_INITIALIZER                 \
  {sizeof(ncclCollConfig_t), NCCL_API_MAGIC,        \
   NCCL_VERSION(2, 32, 3),   NCCL_CONFIG_UNDEF_PTR, \
   NCCL_CONFIG_UNDEF_INT,    NCCL_CONFIG_UNDEF_INT, \
   NCCL_CONFIG_UNDEF_INT,    NCCL_CONFIG_UNDEF_INT, \
   NCCL_CONFIG_UNDEF_PTR,    1,                     \
   NCCL_CONFIG_UNDEF_INT,    0,                     \
   NCCL_CONFIG_UNDEF_PTR}

/* The answer of ncclGroupSimulateEnd. */
typedef struct ncclSimInfo_v22200 {
  size_t size;
  unsigned int magic;
  unsigned int version;
  float estimatedTime; /* microseconds */
} ncclSimInfo_t;

#define NCCL_SIM_INFO_INITIALIZER \
  {sizeof(ncclSimInfo_t), 0x74685283, NCCL_VERSION_CODE, NCCL_UNDEF_FLOAT}

/* The answer of ncclCommQueryProperties (2.29). Fields that later releases append are zeroed. */
typedef struct ncclCommProperties {
  size_t size;
  unsigned int magic;
  unsigned int version;
  int rank;
  int nRanks;
  int cudaDev;
  int nvmlDev;
  bool deviceApiSupport;
  bool multimemSupport;
  int ginType;
  int nLsaTeams;
  bool hostRmaSupport;
  int railedGinType;
  uint64_t commHash; /* the same on all ranks */
} ncclCommProperties_t;

#define NCCL_COMM_PROPERTIES_INITIALIZER \
  {sizeof(ncclCommProperties_t),         \
   NCCL_API_MAGIC,                       \
   NCCL_VERSION(2, 32, 3),               \
   0,                                    \
   0,                                    \
   0,                                    \
   0,                                    \
   false,                                \
   false,                                \
   0,                                    \
   0,                                    \
   false,                                \
   0,                                    \
   0}

/* Each function has a twin whose name starts with "p", for profilers that interpose the first. */
#define NCCL_DECLARE(result, name, parameters) \
  result name parameters;                      \
  result p##name parameters

NCCL_DECLARE(ncclResult_t, ncclGetVersion, (int *version));

/* Static text for a result code; never NULL. */
NCCL_DECLARE(const char *, ncclGetErrorString, (ncclResult_t result));

/* The cause of this process's latest failure, in words. `comm` is ignored and may be NULL. The
 * text lasts until the calling thread asks again or ends. */
NCCL_DECLARE(const char *, ncclGetLastError, (ncclComm_t comm));

/* Reads the NCCL_DEBUG variables again. */
NCCL_DECLARE(void, ncclResetDebugInit, (void));

/* ---- Creating communicators ----
 * With config->blocking = 0 these calls store the handle and go on in the background. Poll
 * ncclCommGetAsyncError until it stores something other than ncclInProgress. */

/* Makes an id for one communicator. The calling process must live until the ranks have met. */
NCCL_DECLARE(ncclResult_t, ncclGetUniqueId, (ncclUniqueId * uniqueId));

/* Joins a communicator on the current GPU, or on host memory where there is none. Returns once all
 * ranks have met and agreed; a thread that creates several ranks does so inside a group. */
NCCL_DECLARE(ncclResult_t, ncclCommInitRank,
             (ncclComm_t * comm, int nranks, ncclUniqueId commId, int rank));
NCCL_DECLARE(ncclResult_t, ncclCommInitRankConfig,
             (ncclComm_t * comm, int nranks, ncclUniqueId commId, int rank, ncclConfig_t *config));

/* The same with `nId` ids, which every rank passes in the same order. */
NCCL_DECLARE(ncclResult_t, ncclCommInitRankScalable,
             (ncclComm_t * newcomm, int nranks, int myrank, int nId, ncclUniqueId *commIds,
              ncclConfig_t *config));

/* Creates all `ndev` ranks in this process: rank i on GPU devlist[i], or on GPU i for NULL. */
NCCL_DECLARE(ncclResult_t, ncclCommInitAll, (ncclComm_t * comm, int ndev, const int *devlist));

/* Every rank of `comm` calls it. Those of one colour form a communicator, in the order of their
 * keys, then of their ranks; NCCL_SPLIT_NOCOLOR gets NULL. A NULL config inherits that of `comm`.
 * When it goes on in the background, poll `comm`; any earlier use of `*newcomm` waits for it. */
NCCL_DECLARE(ncclResult_t, ncclCommSplit,
             (ncclComm_t comm, int color, int key, ncclComm_t *newcomm, ncclConfig_t *config));

/* Like ncclCommSplit, for the ranks that are not listed; the listed ones take no part and may be
 * dead. NCCL_SHRINK_ABORT first stops the calls that run on `comm`, which must still be freed. */
NCCL_DECLARE(ncclResult_t, ncclCommShrink,
             (ncclComm_t comm, int *excludeRanksList, int excludeRanksCount, ncclComm_t *newcomm,
              ncclConfig_t *config, int shrinkFlags));

/* One member makes an id with the first, for the newcomers. Then all call the second with the new
 * total: members with `comm` and rank -1, newcomers with NULL, the id and their rank (2.29). */
NCCL_DECLARE(ncclResult_t, ncclCommGetUniqueId, (ncclComm_t comm, ncclUniqueId *uniqueId));
NCCL_DECLARE(ncclResult_t, ncclCommGrow,
             (ncclComm_t comm, int nRanks, const ncclUniqueId *uniqueId, int rank,
              ncclComm_t *newcomm, ncclConfig_t *config));

/* ---- Pausing and ending them ---- */

/* Waits for this rank's calls and delivers what it has sent. No call may be issued afterwards. */
NCCL_DECLARE(ncclResult_t, ncclCommFinalize, (ncclComm_t comm));

/* Finalizes if need be, and frees the rank. A communicator that has failed returns its error and
 * stays allocated, for ncclCommAbort. */
NCCL_DECLARE(ncclResult_t, ncclCommDestroy, (ncclComm_t comm));

/* Stops this rank's calls, whose output is then undefined, and frees it. Needs no peer. */
NCCL_DECLARE(ncclResult_t, ncclCommAbort, (ncclComm_t comm));

/* Stops the calls likewise, and keeps the handle for Split, Shrink, Destroy and Abort. */
NCCL_DECLARE(ncclResult_t, ncclCommRevoke, (ncclComm_t comm, int revokeFlags));

/* Every rank calls these, and issues or replays nothing between them (2.29). */
NCCL_DECLARE(ncclResult_t, ncclCommSuspend, (ncclComm_t comm, int flags));
NCCL_DECLARE(ncclResult_t, ncclCommResume, (ncclComm_t comm));

/* ---- Questions ---- */

/* Stores the communicator's first failure, ncclInProgress or ncclSuccess. Any thread may call it at
 * any time. */
NCCL_DECLARE(ncclResult_t, ncclCommGetAsyncError, (ncclComm_t comm, ncclResult_t *asyncError));

NCCL_DECLARE(ncclResult_t, ncclCommCount, (ncclComm_t comm, int *count));
NCCL_DECLARE(ncclResult_t, ncclCommUserRank, (ncclComm_t comm, int *rank));

/* Stores the rank's CUDA device number, or -1 for a rank on host memory. */
NCCL_DECLARE(ncclResult_t, ncclCommCuDevice, (ncclComm_t comm, int *device));

/* Both are from 2.29. */
NCCL_DECLARE(ncclResult_t, ncclCommQueryProperties, (ncclComm_t comm, ncclCommProperties_t *props));
NCCL_DECLARE(ncclResult_t, ncclCommMemStats,
             (ncclComm_t comm, ncclCommMemStat_t stat, uint64_t *value));

/* ---- Memory ---- */

/* Memory on the current GPU, or on the host where there is none, that can serve as a window. */
NCCL_DECLARE(ncclResult_t, ncclMemAlloc, (void **ptr, size_t size));
NCCL_DECLARE(ncclResult_t, ncclMemFree, (void *ptr));

/* A hint that a buffer will be used often. No call needs it. */
NCCL_DECLARE(ncclResult_t, ncclCommRegister,
             (ncclComm_t comm, void *buff, size_t size, void **handle));
NCCL_DECLARE(ncclResult_t, ncclCommDeregister, (ncclComm_t comm, void *handle));

/* Every rank registers a buffer at once, so that peers may use it in place. */
NCCL_DECLARE(ncclResult_t, ncclCommWindowRegister,
             (ncclComm_t comm, void *buff, size_t size, ncclWindow_t *win, int winFlags));
NCCL_DECLARE(ncclResult_t, ncclCommWindowDeregister, (ncclComm_t comm, ncclWindow_t win));

/* Stores the buffer that this rank registered as `win` (2.29). */
NCCL_DECLARE(ncclResult_t, ncclWinGetUserPtr,
             (ncclComm_t comm, ncclWindow_t win, void **outUserPtr));

/* ---- Groups and operators ---- */

/* Calls between these two are issued together by the outermost ncclGroupEnd of the thread. */
NCCL_DECLARE(ncclResult_t, ncclGroupStart, (void));
NCCL_DECLARE(ncclResult_t, ncclGroupEnd, (void));

/* Ends the group without issuing its calls, and estimates how long they would take. */
NCCL_DECLARE(ncclResult_t, ncclGroupSimulateEnd, (ncclSimInfo_t * simInfo));

/* Makes an operator, for `comm` and `datatype` alone, that multiplies this rank's input by `scalar`
 * and then sums. It may be destroyed as soon as the last call that uses it has returned. */
NCCL_DECLARE(ncclResult_t, ncclRedOpCreatePreMulSum,
             (ncclRedOp_t * op, void *scalar, ncclDataType_t datatype,
              ncclScalarResidence_t residence, ncclComm_t comm));
NCCL_DECLARE(ncclResult_t, ncclRedOpDestroy, (ncclRedOp_t op, ncclComm_t comm));

/* ---- Communication ----
 * A GPU rank enqueues the work on `stream`. A host rank ignores `stream` and returns when done.
 * Counts are in elements. Each Config form (2.32) is the plain call with options, or with NULL. */

/* Leaves the reduction of all ranks' `sendbuff` in every rank's `recvbuff`; the two may be equal.
 */
NCCL_DECLARE(ncclResult_t, ncclAllReduce,
             (const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype,
              ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream));
NCCL_DECLARE(ncclResult_t, ncclAllReduceConfig,
             (const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype,
              ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream,
              const ncclCollConfig_t *config));

/* The same for the `recvbuff` of `root` alone; the other ranks may pass NULL for theirs. */
NCCL_DECLARE(ncclResult_t, ncclReduce,
             (const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype,
              ncclRedOp_t op, int root, ncclComm_t comm, cudaStream_t stream));
NCCL_DECLARE(ncclResult_t, ncclReduceConfig,
             (const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype,
              ncclRedOp_t op, int root, ncclComm_t comm, cudaStream_t stream,
              const ncclCollConfig_t *config));

/* Reduces nranks * recvcount elements, and leaves part r of the result with rank r. In place,
 * `recvbuff` is the rank's own part of `sendbuff`. */
NCCL_DECLARE(ncclResult_t, ncclReduceScatter,
             (const void *sendbuff, void *recvbuff, size_t recvcount, ncclDataType_t datatype,
              ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream));
NCCL_DECLARE(ncclResult_t, ncclReduceScatterConfig,
             (const void *sendbuff, void *recvbuff, size_t recvcount, ncclDataType_t datatype,
              ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream,
              const ncclCollConfig_t *config));

/* Copies rank r's `sendbuff` to part r of every `recvbuff`. In place, `sendbuff` is that part. */
NCCL_DECLARE(ncclResult_t, ncclAllGather,
             (const void *sendbuff, void *recvbuff, size_t sendcount, ncclDataType_t datatype,
              ncclComm_t comm, cudaStream_t stream));
NCCL_DECLARE(ncclResult_t, ncclAllGatherConfig,
             (const void *sendbuff, void *recvbuff, size_t sendcount, ncclDataType_t datatype,
              ncclComm_t comm, cudaStream_t stream, const ncclCollConfig_t *config));

/* Copies the `sendbuff` of `root` to every `recvbuff`. ncclBcast is the form in place. */
NCCL_DECLARE(ncclResult_t, ncclBroadcast,
             (const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype, int root,
              ncclComm_t comm, cudaStream_t stream));
NCCL_DECLARE(ncclResult_t, ncclBroadcastConfig,
             (const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype, int root,
              ncclComm_t comm, cudaStream_t stream, const ncclCollConfig_t *config));
NCCL_DECLARE(ncclResult_t, ncclBcast,
             (void *buff, size_t count, ncclDataType_t datatype, int root, ncclComm_t comm,
              cudaStream_t stream));

/* Copies part j of rank i's `sendbuff` to part i of rank j's `recvbuff`; a part is `count` long. */
NCCL_DECLARE(ncclResult_t, ncclAlltoAll,
             (const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype,
              ncclComm_t comm, cudaStream_t stream));
NCCL_DECLARE(ncclResult_t, ncclAlltoAllConfig,
             (const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype,
              ncclComm_t comm, cudaStream_t stream, const ncclCollConfig_t *config));

/* Copies rank r's `sendbuff` to part r of the `recvbuff` of `root`. */
NCCL_DECLARE(ncclResult_t, ncclGather,
             (const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype, int root,
              ncclComm_t comm, cudaStream_t stream));
NCCL_DECLARE(ncclResult_t, ncclGatherConfig,
             (const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype, int root,
              ncclComm_t comm, cudaStream_t stream, const ncclCollConfig_t *config));

/* Copies part r of the `sendbuff` of `root` to rank r's `recvbuff`. */
NCCL_DECLARE(ncclResult_t, ncclScatter,
             (const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype, int root,
              ncclComm_t comm, cudaStream_t stream));
NCCL_DECLARE(ncclResult_t, ncclScatterConfig,
             (const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype, int root,
              ncclComm_t comm, cudaStream_t stream, const ncclCollConfig_t *config));

/* Messages from one rank to another match in order, and both sides give the same number of bytes.
 * Transfers that depend on each other, such as an exchange or a send to oneself, share a group. */
NCCL_DECLARE(ncclResult_t, ncclSend,
             (const void *sendbuff, size_t count, ncclDataType_t datatype, int peer,
              ncclComm_t comm, cudaStream_t stream));
NCCL_DECLARE(ncclResult_t, ncclRecv,
             (void *recvbuff, size_t count, ncclDataType_t datatype, int peer, ncclComm_t comm,
              cudaStream_t stream));

#undef NCCL_DECLARE

#ifdef __cplusplus
}
#endif

#endif

/* One libnccl.so.2 as a table of functions, so that two can be timed by the same code. */
#pragma once

#include <nccl.h>

enum { LIBRARY_LINKED, LIBRARY_OTHER, LIBRARY_COUNT };

#define LIBRARY_FUNCTIONS(X)  \
  X(ncclGetVersion)           \
  X(ncclGetErrorString)       \
  X(ncclGetLastError)         \
  X(ncclGetUniqueId)          \
  X(ncclCommInitRank)         \
  X(ncclCommSplit)            \
  X(ncclCommDestroy)          \
  X(ncclCommAbort)            \
  X(ncclCommGetAsyncError)    \
  X(ncclGroupStart)           \
  X(ncclGroupEnd)             \
  X(ncclMemAlloc)             \
  X(ncclMemFree)              \
  X(ncclCommRegister)         \
  X(ncclCommDeregister)       \
  X(ncclCommWindowRegister)   \
  X(ncclCommWindowDeregister) \
  X(ncclRedOpCreatePreMulSum) \
  X(ncclRedOpDestroy)         \
  X(ncclAllReduce)            \
  X(ncclBroadcast)            \
  X(ncclReduce)               \
  X(ncclAllGather)            \
  X(ncclReduceScatter)        \
  X(ncclAlltoAll)             \
  X(ncclGather)               \
  X(ncclScatter)              \
  X(ncclSend)                 \
  X(ncclRecv)

typedef struct {
  const char *name;
#define LIBRARY_MEMBER(function) typeof(function) *(function);
  LIBRARY_FUNCTIONS(LIBRARY_MEMBER)
#undef LIBRARY_MEMBER
} Library;

/* The library that this program is linked with. */
Library library_linked(void);

/* Loads the library at `path`, or fails. */
Library library_load(const char *path);

/* Prints that `what` ended with `result`, and the library's account of why. */
void library_explain(const Library *library, ncclResult_t result, const char *what);

/* Explains and fails, unless `result` is success. */
void library_check(const Library *library, ncclResult_t result, const char *what);

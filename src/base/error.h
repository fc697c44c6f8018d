/* A failure is described once, where it is found, and shown once, where it leaves the library. */
#pragma once

#include "base/limit.h"
#include "nccl.h"

enum { ERROR_TEXT_BYTES = 2048 };

/* A failure that outlives the thread that found it, or travels to another rank. */
struct cause {
  ncclResult_t result;
  char text[ERROR_TEXT_BYTES];
};

/* Describes the calling thread's failure and returns `result`. Prints nothing, since the caller may
 * have another way to try. An argument may be error_text(), to add context to it. */
ncclResult_t error_set(ncclResult_t result, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* error_set(ncclSystemError, ...), followed by ": " and errno's text. If descriptors or memory
 * have run out it also names the limit. Leaves errno alone. */
ncclResult_t error_system(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Adds a limit that may be the cause to the thread's description, and returns `result`. */
ncclResult_t error_add_limit(ncclResult_t result, enum limit limit);

/* The calling thread's latest description. */
const char *error_text(void);

/* Returns `result`. If it is a failure, the thread's description now begins with `function`. */
static inline ncclResult_t error_within(const char *function, ncclResult_t result) {
  return result == ncclSuccess ? result : error_set(result, "%s: %s", function, error_text());
}

/* Copies the calling thread's description out, and back in (returning its result). */
void error_save(struct cause *cause, ncclResult_t result);
ncclResult_t error_restore(const struct cause *cause);

/* Returns `result`. If it is a failure, the thread's description first goes to stderr (as
 * "lockstep: TEXT"), to the log, and to error_last(). */
ncclResult_t error_publish(ncclResult_t result);

/* What ncclGetLastError returns: the process's latest published description, in a copy that lasts
 * until the thread asks again or ends. */
const char *error_last(void);

/* The same for the library's own use, whole even while another thread publishes. */
void error_copy_last(char text[ERROR_TEXT_BYTES]);

#define TRY(expression)                               \
  do {                                                \
    ncclResult_t try_result = (expression);           \
    if (try_result != ncclSuccess) return try_result; \
  } while (0)

/* Threads of the library's own, and the bells that wake them. */
#pragma once

#include <pthread.h>

#include "nccl.h"

/* Starts a named thread with every signal blocked, so that the program's handlers stay its own. */
ncclResult_t thread_start(pthread_t *thread, const char *name, void *(*body)(void *),
                          void *context);

/* Whether the process has only one thread besides those whose names begin with "lockstep ". */
bool thread_program_has_one(void);

bool thread_is_any_named(const char *prefix);

/* A bell is a descriptor that polls readable from bell_ring until bell_clear. */
ncclResult_t bell_open(int *bell);
void bell_ring(int bell);
void bell_clear(int bell);

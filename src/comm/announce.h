/* Says which library serves this process, for `lockstep run` and for people who swap it in. */
#pragma once

#include <sys/types.h>

#include "base/settings.h"

/* A line of LOCKSTEP_ANNOUNCE_FILE is one of these words, the pid, the program and a library's
 * path, with tabs between them. */
#define ANNOUNCE_SERVED "served"
#define ANNOUNCE_OTHER "other"

/* At each init, before it can wait. Each thing is said once a process. */
void announce_init(const struct settings *settings, uint32_t rank, uint32_t ranks);

/* The other library's communicators may all be gone by the process's exit. */
void announce_destroy(const struct settings *settings);

/* Adds one line to such a file, if it exists and is private. */
void announce_record(const char *file, const char *word, pid_t pid, const char *program,
                     const char *path);

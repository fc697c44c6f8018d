/* Writes a timeline in the JSON of Chrome's tracing, which Perfetto opens: a process for each
 * worker, with a thread for each of its communicators. */
#pragma once

#include "trace/read.h"

/* Exits if it cannot. */
void timeline_write(const struct timeline *timeline, const char *path);

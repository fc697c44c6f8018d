/* Writes a timeline in the JSON of Chrome's tracing, which Perfetto opens: a process for each
 * worker, with a thread for each of its communicators. */
#pragma once

#include <stdio.h>

#include "trace/read.h"

/* Closes the file. Exits if that is NULL or cannot be written. */
void timeline_write(const struct timeline *timeline, FILE *file, const char *path);

/* Saved reports: a file for each process of a job, which are joined by their times and their
 * communicators. */
#pragma once

#include "status/picture.h"

/* Adds a file, or a folder's newest, and the files beside it from about the same time. Returns how
 * many of the picture's communicators, from the first, are that file's. Exits if it cannot. */
size_t saved_load(struct picture *picture, const char *path);

/* A folder's latest incidents, newest first: an array of objects with "file", "time_ms", "reason"
 * and "event". */
json_t *saved_list(const char *folder, size_t most);

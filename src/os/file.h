/* Files that the library leaves for its user, and that nobody else can read. */
#pragma once

#include <limits.h>
#include <stddef.h>

#include "nccl.h"

/* Makes the folders that lead to `path`. */
ncclResult_t file_make_folders(const char *path);

/* Makes a new file, and the folders that lead to it. The caller closes `fd`, which is owned. */
ncclResult_t file_create(const char *path, int *fd);

/* The path itself if it exists, and otherwise the last thing on the way to it that does. */
void file_nearest(const char *path, char nearest[PATH_MAX]);

ncclResult_t file_write(int fd, const char *data, size_t bytes);

/* What the kernel says of this process's address space. */
#pragma once

#include <stddef.h>

/* How many of `bytes` from `start` on can be read, and written if `writes`. All of them, if the
 * kernel does not tell. */
size_t pages_usable(const void *start, size_t bytes, bool writes);

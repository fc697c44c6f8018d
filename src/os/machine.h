/* Where this process runs, as digests that ranks can compare. */
#pragma once

#include <stdint.h>

/* Equal for processes that share cores, in whatever containers they are. */
uint64_t machine_kernel(void);

/* Equal for processes that can pass each other memory, which takes a local socket, and so one
 * network namespace. The host's name counts too: clones of a virtual machine share a boot id.
 * A `given_id` that is not empty replaces all that. */
uint64_t machine_host(const char *given_id);

/* Tells this process from all others, on any host and at any time, as its number does not. */
uint64_t machine_process(void);

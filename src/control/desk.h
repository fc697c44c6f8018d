/* The desk: a local socket at which a process answers `lockstep status`, to its own user alone. The
 * socket has no file, so it cannot outlive the process. */
#pragma once

#include <stdint.h>

#include "os/address.h"

/* In the abstract namespace. The process's id follows, and then a random number that keeps others
 * from taking the name first, each as eight hexadecimal digits. */
#define DESK_PREFIX "lockstep?"

enum { DESK_MAGIC = 0x3153534c, DESK_MOST_HOPS = 8 };

/* On to a rank of one of the process's communicators. */
struct desk_hop {
  uint64_t job_id;
  uint64_t rank;
};

/* The same in every release, since a job and the command may be of different ones. The answer is
 * the snapshot (snapshot.h) of the process at the end of the hops, or else
 * {"unreachable": why, "host": name, "pid": number}, and then the connection ends. */
struct desk_request {
  uint32_t magic;
  uint32_t patience_ms;
  uint64_t hop_count;
  struct desk_hop hops[DESK_MOST_HOPS];
};

/* The desk is open while anything holds it. A job goes on without one that cannot be opened. */
void desk_hold(void);
void desk_release(void);

/* Whether the other end of a local socket is of this process's user. */
bool desk_trusts(int fd);

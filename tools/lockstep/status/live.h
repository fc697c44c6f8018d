/* Asks the running processes of this user's jobs for their snapshots: those on this host at their
 * desks, and the others through them. */
#pragma once

#include "status/picture.h"

/* Processes on this host that have a desk, and gave no answer at it. */
struct mutes {
  int *pids;
  size_t count;
};

/* Starts from the process `pid`, or from all if that is zero. No process is awaited for longer than
 * `patience_ms`. */
struct mutes live_gather(struct picture *picture, int pid, int patience_ms);

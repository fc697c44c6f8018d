/* Warnings about slower paths come once for a job, which makes many communicators on the same
 * hosts. A process remembers each that one of its communicators has had, whichever rank printed it,
 * and tells the ranks of its later ones. */
#pragma once

#include "comm/comm.h"

/* Each is a bit of a set. */
enum warning {
  WARNING_UNLIKE_LAYERS,
  WARNING_UNLIKE_SPEEDS,
  WARNING_IDLE_HARDWARE,
  WARNING_FALLBACK, /* plus the index in TRANSPORTS of the one that failed */
};

/* The process's, for its profile. */
uint16_t warned_recall(void);

/* Remembers `warnings`, and gives those that are new to the process. */
uint16_t warned_note(uint16_t warnings);

/* Those that the process of any rank had had when it came to this communicator. */
uint16_t warned_before(const struct ncclComm *comm);

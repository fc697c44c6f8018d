/* A communicator's memory, and who keeps it alive. */
#pragma once

#include "comm/comm.h"

/* With one hold, which is the program's. */
ncclResult_t life_begin(struct ncclComm **comm);

/* A call holds its communicator, so that an abort from another thread cannot free it meanwhile.
 * The last release frees it, however far its init came. */
void life_hold(struct ncclComm *comm);
void life_release(struct ncclComm *comm);

/* Makes the handle invalid. True for only one caller, who must then release the program's hold. */
bool life_disown(struct ncclComm *comm);

/* Around a chore that goes on in the background. `child` may be NULL. life_settle also releases a
 * hold on each, and whoever finds one of them no longer occupied finds the other so too. */
void life_occupy(struct ncclComm *comm, struct ncclComm *child);
void life_settle(struct ncclComm *comm, struct ncclComm *child);
bool life_is_occupied(const struct ncclComm *comm);

/* Frees the GPU memory of communicators that have ended, if that cannot wait for a kernel. */
void life_sweep(void);

/* Around the launches of a call or a group. */
void life_begin_launches(void);
void life_end_launches(void);

/* Whether none of its launches is queued or running, and no probe of a link either. */
bool life_is_idle(const struct ncclComm *comm);

/* Visits the process's communicators whose init has succeeded. None can end meanwhile. */
void life_visit_all(void (*visit)(const struct ncclComm *comm, void *context), void *context);

void life_log(const struct ncclComm *comm, const char *function, const char *event);

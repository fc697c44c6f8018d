/* A new link proves itself: each end sends a pattern the way a call's data will go. */
#pragma once

#include "comm/comm.h"

/* What the probe needs behind the status, in comm->status. */
size_t probe_scratch_bytes(void);

/* Runs at both ends at once. */
ncclResult_t probe_link(const struct ncclComm *comm, struct connection *connection,
                        struct handshake *handshake);

/* A monitor_setup's `touch`, whose owner is the communicator. */
ncclResult_t probe_touch(void *owner, struct word_pair *place, struct word_pair *value,
                         bool writes);

/* For a link that the proxy moves, while the communicator is in use: a kernel could be queued
 * behind one that waits for this very link. Several may run at once. */
ncclResult_t probe_link_by_cpu(const struct ncclComm *comm, struct connection *connection,
                               struct handshake *handshake);

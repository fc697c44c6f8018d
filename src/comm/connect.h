/* Connects a rank to others: a control connection to each, then links over the best transport that
 * passes the probe. */
#pragma once

#include "comm/comm.h"
#include "control/bootstrap.h"
#include "os/gate.h"

/* Links that had to give way to a slower transport. Zeroed at first. */
struct setback {
  uint16_t warnings;  /* that they call for: see warned.h */
  struct cause story; /* of the first that is news to the job, or else of the last */
  bool is_news;
};

/* In init: the links of collectives, and those that mail_links_in_init names. `gate` listens at
 * this rank's contact in its profile. */
ncclResult_t connect_peers(struct ncclComm *comm, struct bootstrap *bootstrap, struct gate *gate,
                           struct setback *setback);

/* After init: the links of transfers with the peer of `handshake`. It warns of a setback itself. */
ncclResult_t connect_late(struct ncclComm *comm, struct handshake *handshake);

/* Shows a pair's links for transfers to the monitor and the proxy. With a `control` of -1 the pair
 * shares that of the collectives. */
ncclResult_t connect_watch_pair(struct ncclComm *comm, uint32_t rank, int control);

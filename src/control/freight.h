/* The bytes of a collective on each link. No executor counts them, but its schedule gives them. */
#pragma once

#include "control/monitor.h"

struct freight {
  uint64_t sent[MAX_PEERS];
  uint64_t received[MAX_PEERS];
  uint64_t rounds; /* that have been walked */
};

/* Says whether all calls so far were short enough to walk. */
bool freight_add(struct freight *freight, const struct monitor_setup *setup,
                 struct signature signature);

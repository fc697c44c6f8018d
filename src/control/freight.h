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

#define FREIGHT_ALL_SLOTS UINT32_MAX

/* Only the call's first `slots` on each link of its first channel. Returns how many channels it
 * has, or zero if it is too long to walk. */
uint32_t freight_add_first_channel(struct freight *freight, const struct monitor_setup *setup,
                                   struct signature signature, uint32_t slots);

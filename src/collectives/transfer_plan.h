/* The shape of the links that transfers use, the cut of a message, and its cost. Both ends of a
 * link derive the same. */
#pragma once

#include "collectives/transfer.h"

/* A plan for links over each fabric. `host_ranks` share this rank's host, and it counts too. */
void transfer_plan(struct plan plans[FABRIC_COUNT], const struct census *census,
                   uint32_t host_ranks, const struct settings *settings);

/* Fills in the protocol, the channels and the pieces, from the parcel's bytes. */
void transfer_cut(const struct plan *plan, struct parcel *parcel);

/* For `messages` of `bytes` each, to or from different peers at once. */
float transfer_cost(const struct plan *plan, uint64_t bytes, uint32_t messages);

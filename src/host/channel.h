/* The host executor's state, and where a channel's slots are. */
#pragma once

#include "collectives/in_place.h"
#include "collectives/task.h"
#include "host/filler.h"
#include "host/reduce.h"
#include "protocol/status.h"

/* MAX_PEERS of an empty set. */
static inline uint32_t first_peer(peer_set peers) {
  return (uint32_t)__builtin_ctz(peers | 1U << MAX_PEERS);
}

#define EACH_PEER(peer, set)                                                               \
  for (uint32_t peer##s_left = (set), peer; peer = first_peer(peer##s_left), peer##s_left; \
       peer##s_left &= peer##s_left - 1)

/* A task is one stage, or with windows those that collectives/in_place.h draws. */
enum stage { STAGE_SLOTS, STAGE_FIRST_MEETING, STAGE_IN_PLACE, STAGE_LAST_MEETING, STAGE_DONE };

struct link {
  struct link_ends ends;
  uint32_t sent; /* before this stage */
  uint32_t received;
  uint32_t exchanged; /* of either, through shuttles */
  uint32_t sent_now;  /* in this stage */
  uint32_t received_now;
  uint32_t credit; /* as last seen */
  struct filler filler;
};

struct channel {
  uint32_t number;
  uint32_t call;
  enum stage stage;
  peer_set shuttles; /* in this stage */
  uint32_t next_round;
  struct vigil vigil; /* for the next round */
  struct link links[MAX_PEERS];
};

struct host {
  struct link_shape shape;
  uint32_t peers;
  peer_set orderly; /* see struct host_setup */
  peer_set can_shuttle;
  size_t spare_at; /* within an inbox */
  struct status *status;
  struct proxy *proxy;
  reduce_function *reduce;
  struct task task;
  struct vigil flushing;
  struct windows_in_call windows;
  bool checks_data;
  bool is_short;          /* see advance_short */
  uint32_t scratch_bytes; /* a slot's worth */
  char *scratch;          /* that much for each verb and peer: see pass_uses_scratch */
  char *multiplied;       /* a piece of the input, times the factor */
  char *result;           /* a piece that has been reduced */
  struct channel channels[];
};

/* One attempt at a round. All that takes a pass is inlined, so where a caller makes the members
 * constants, the schedule folds away as it does in a kernel. */
struct pass {
  const struct host *host;
  struct channel *channel;
  struct job job;
  uint32_t number; /* of the channel */
  enum stage stage;
  bool checks_data;
};

SHARED struct pass pass_of(const struct host *host, struct channel *channel) {
  return (struct pass){host,           channel,          host->task.job, channel->number,
                       channel->stage, host->checks_data};
}

SHARED struct slot pass_incoming(const struct pass *pass, const struct move *move, uint32_t peer) {
  const struct link *link = &pass->channel->links[peer];
  return link_slot(link->ends.inbox, &pass->host->shape,
                   link->received + move_from_slot(move, peer));
}

SHARED struct slot pass_outgoing(const struct pass *pass, const struct move *move, uint32_t peer) {
  const struct link *link = &pass->channel->links[peer];
  return link_slot(link->ends.outbox, &pass->host->shape, link->sent + move_to_slot(move, peer));
}

/* Moves cannot work within slots whose data is flagged, or has to be summed on this side of the
 * link. */
SHARED bool pass_uses_scratch(const struct pass *pass) {
  return pass->host->task.protocol == PROTOCOL_LL || pass->checks_data;
}

static inline char *host_scratch(const struct host *host, enum verb verb, uint32_t peer) {
  return host->scratch + (size_t)(verb * host->peers + peer) * host->scratch_bytes;
}

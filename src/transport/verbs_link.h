/* The state of a verbs link, for the files that make it up.
 *
 * Simple data goes from the outbox straight into the peer's inbox. A frame's head, and LL data
 * without its flags, go to a mailbox that the peer has for that slot:
 *
 *    here   outbox slot ---- write -----------------------> inbox slot   at the peer
 *           mailbox, out --- write with immediate data ---> mailbox, in
 *
 * The immediate data names the slot, and its completion proves that both writes have landed; no
 * byte of memory proves that. Only then does the peer's relay sign the slot. Credit that has no
 * slot to go with is immediate data alone. Slots are dealt to the rails and their queue pairs in
 * turn, so they may overtake each other, and both ends put them back in order. */
#pragma once

#include <stdatomic.h>

#include "transport/relay.h"
#include "transport/verbs_bundle.h"

/* The largest MTU. */
enum { GREETING_BYTES = 4 << 10 };

/* What one end tells the other about a rail, once its side is open. */
struct rail_keys {
  struct place_key inbox;
  struct place_key mail;
  uint32_t numbers[MAX_QUEUE_PAIRS];
};

struct verbs_rail {
  struct bundle bundle;
  struct ibv_mr *slots;
  struct ibv_mr *mail;
  struct rail_keys far;
};

struct verbs_link {
  struct relay relay;
  struct memory mail; /* the mailboxes in, the mailboxes out, and room for greetings */
  uint32_t rail_count;
  uint32_t queue_pairs; /* on each rail */
  struct verbs_rail rails[MAX_RAILS];
  struct gpudirect *gpudirect; /* NULL if the inbox is in host memory */
  char route[1024];

  /* For each channel, a bit for each slot that waits for an earlier one. */
  uint8_t arrived[MAX_CHANNELS];
  uint8_t acknowledged[MAX_CHANNELS];
  struct traffic traffic;

  /* A queue pair that only receives never hears of its peer's end. A TCP connection does. */
  int line;
  int64_t looked_at;
  bool peer_has_left;
  atomic_bool has_ended;

  bool heard_nonsense;
  int64_t failed_at;
  atomic_bool has_fault; /* publishes the text */
  char fault[768];
};

static inline size_t mailbox_stride(const struct plan *plan) {
  return round_up(sizeof(struct frame) + plan->shape.capacity[PROTOCOL_LL], LINK_ALIGNMENT);
}

/* Of all mailboxes in one direction. */
static inline size_t mailbox_bytes(const struct plan *plan) {
  return (size_t)plan->channels * LINK_SLOTS * mailbox_stride(plan);
}

/* Two for each slot, and credits. A queue that is full only holds a frame back. */
static inline uint32_t verbs_queue_depth(const struct plan *plan) {
  return 3 * plan->channels * LINK_SLOTS;
}

ncclResult_t verbs_connect(struct connection *connection, struct handshake *handshake);
void verbs_close(struct connection *connection);

/* Which rail and queue pair a slot takes. Both ends know. */
struct lane_choice {
  uint32_t rail;
  uint32_t pair;
};

static inline struct lane_choice verbs_lane(const struct verbs_link *link, uint32_t channel,
                                            uint32_t step) {
  uint32_t turn = channel * (LINK_SLOTS + 1) + step;
  return (struct lane_choice){turn % link->rail_count, turn / link->rail_count % link->queue_pairs};
}

/* InfiniBand and RoCE: moves the frames of a link that is connected. See verbs_link.h. */
#include <inttypes.h>
#include <string.h>

#include "os/descriptor.h"
#include "transport/verbs_gpudirect.h"
#include "transport/verbs_link.h"

/* A look at the line is a system call. This is also how long the completions of the peer's last
 * writes get to catch up with the news of its end. */
#define LOOK_EVERY (10 * MILLISECOND)
/* A peer that dies may lose its queue pairs before its sockets. That is no fault of the link. */
#define FAULT_DELAY (500 * MILLISECOND)

/* A tag: | has a slot (1) | channel (7) | the slot's step, or else the credit (low 24) | */
enum { TAG_CHANNEL_SHIFT = 24, TAG_SLOT_SHIFT = 31, CREDIT_BYTES = sizeof(uint32_t) };
static_assert(MAX_CHANNELS <= 1 << (TAG_SLOT_SHIFT - TAG_CHANNEL_SHIFT), "a tag holds a channel");

static uint32_t tag_of(bool has_slot, uint32_t channel, uint32_t counter) {
  return (uint32_t)has_slot << TAG_SLOT_SHIFT | channel << TAG_CHANNEL_SHIFT | counter << 8 >> 8;
}

/* The counter that has the tag's low bits and is nearest to `known`. */
static uint32_t counter_of(uint32_t tag, uint32_t known) {
  return known + (uint32_t)((int32_t)((tag - known) << 8) >> 8);
}

static uint8_t slot_bit(uint32_t step) {
  return (uint8_t)(1U << step % LINK_SLOTS);
}

static size_t mailbox_at(const struct verbs_link *link, uint32_t channel, uint32_t step) {
  return (channel * LINK_SLOTS + step % LINK_SLOTS) * mailbox_stride(link->relay.plan);
}

static uint64_t counted_bytes(const struct frame *frame) {
  return frame->has_slot ? sizeof *frame + frame_bytes(frame) : CREDIT_BYTES;
}

/* The mailbox is free: the executor cannot post a slot until its last step was acknowledged. */
static bool send_frame(struct verbs_link *link, uint32_t channel) {
  struct relay *relay = &link->relay;
  uint32_t step = relay->channels[channel].taken;
  size_t at = mailbox_at(link, channel, step);
  char *mailbox = link->mail.host + mailbox_bytes(relay->plan) + at;
  struct frame frame;
  char *data = mailbox + sizeof frame;
  if (!relay_next(relay, channel, &frame, &data)) return false;

  struct lane_choice lane = verbs_lane(link, channel, step);
  struct verbs_rail *rail = &link->rails[lane.rail];
  struct write writes[2];
  uint32_t count = 0;
  struct write head = {
      .local = mailbox, .region = rail->mail, .remote = place_after(rail->far.mail, at)};
  if (frame.has_slot) {
    memcpy(mailbox, &frame, sizeof frame);
    head.bytes = sizeof frame;
  }
  if (data == mailbox + sizeof frame) {
    head.bytes += frame_bytes(&frame);
  } else if (frame_bytes(&frame) > 0) {
    writes[count++] =
        (struct write){.local = data,
                       .region = rail->slots,
                       .bytes = frame_bytes(&frame),
                       .remote = place_after(rail->far.inbox, relay_outbox_offset(relay, data))};
  }
  writes[count++] = head;
  uint32_t tag = tag_of(frame.has_slot, channel, frame.has_slot ? step : frame.credit);
  if (!bundle_post(&rail->bundle, lane.pair, writes, count, tag, true)) return false;
  relay_sent(relay, &frame);
  link->traffic.sent += counted_bytes(&frame);
  return true;
}

static void release_slots(struct verbs_link *link, uint32_t channel, uint32_t step) {
  const uint32_t *next = &link->relay.channels[channel].released;
  link->acknowledged[channel] |= slot_bit(step);
  while (link->acknowledged[channel] & slot_bit(*next)) {
    link->acknowledged[channel] ^= slot_bit(*next);
    relay_release(&link->relay, channel);
  }
}

/* These two return false for what no correct peer sends. A head is copied before it is checked. */
static bool deliver_slots(struct verbs_link *link, uint32_t channel, uint32_t tag) {
  const uint32_t *next = &link->relay.channels[channel].delivered;
  uint32_t step = counter_of(tag, *next);
  if (step - *next >= LINK_SLOTS || link->arrived[channel] & slot_bit(step)) return false;
  link->arrived[channel] |= slot_bit(step);
  while (link->arrived[channel] & slot_bit(*next)) {
    link->arrived[channel] ^= slot_bit(*next);
    char *mailbox = link->mail.host + mailbox_at(link, channel, *next);
    struct frame frame;
    memcpy(&frame, mailbox, sizeof frame);
    char *data = relay_expect(&link->relay, &frame, mailbox + sizeof frame);
    if (!data || frame.channel != channel || !frame.has_slot) return false;
    relay_deliver(&link->relay, &frame, data);
    link->traffic.received += counted_bytes(&frame);
  }
  return true;
}

static bool handle(struct verbs_link *link, struct bundle_event event) {
  bool has_slot = event.tag >> TAG_SLOT_SHIFT;
  uint32_t channel = event.tag << 1 >> (TAG_CHANNEL_SHIFT + 1);
  if (channel >= link->relay.plan->channels) return false;
  if (!event.is_arrival) {
    if (has_slot) release_slots(link, channel, event.tag);
    return true;
  }
  if (has_slot) return deliver_slots(link, channel, event.tag);
  struct frame frame = {.channel = (uint16_t)channel,
                        .credit = counter_of(event.tag, link->relay.channels[channel].far_credit)};
  relay_deliver(&link->relay, &frame, NULL);
  link->traffic.received += counted_bytes(&frame);
  return true;
}

static bool take_events(struct verbs_link *link, struct bundle *bundle) {
  struct bundle_event events[BUNDLE_MOST_EVENTS];
  uint32_t count = bundle_poll(bundle, events);
  for (uint32_t i = 0; i < count && !link->heard_nonsense; i++)
    link->heard_nonsense = !handle(link, events[i]);
  return count > 0;
}

static const struct bundle *find_failure(const struct verbs_link *link) {
  for (uint32_t i = 0; i < link->rail_count; i++) {
    if (bundle_has_failed(&link->rails[i].bundle)) return &link->rails[i].bundle;
  }
  return gpudirect_find_failure(link);
}

static void look_for_fault(struct verbs_link *link, int64_t now) {
  for (uint32_t i = 0; i < link->rail_count; i++) bundle_hear(&link->rails[i].bundle);
  const struct bundle *bundle = find_failure(link);
  if (link->has_fault || (!bundle && !link->heard_nonsense)) return;
  if (!link->failed_at) link->failed_at = now;
  if (now - link->failed_at < FAULT_DELAY) return;
  struct text text = text_begin(link->fault, sizeof link->fault);
  if (bundle) {
    bundle_describe_failure(&text, bundle);
  } else {
    text_add(&text, "a frame arrived that no correct peer sends");
  }
  text_add(&text,
           ".\n  The link had worked: this end has sent %" PRIu64 " bytes and received %" PRIu64,
           link->traffic.sent, link->traffic.received);
  link->has_fault = true;
}

/* Only while nothing moves. The peer closes the line after its writes were acknowledged. */
static void look_for_end(struct verbs_link *link) {
  int64_t now = clock_now();
  if (now - link->looked_at < LOOK_EVERY) return;
  link->looked_at = now;
  if (link->peer_has_left) {
    link->has_ended = gpudirect_is_idle(link) || gpudirect_find_failure(link);
    return;
  }
  char byte = 0;
  size_t received = 0;
  link->peer_has_left = !socket_receive_ready(link->line, &byte, 1, &received);
  if (!link->peer_has_left) look_for_fault(link, now);
}

static bool verbs_progress(struct connection *connection) {
  struct verbs_link *link = connection->state;
  if (link->has_ended) return false;
  bool moved = false;
  for (uint32_t channel = 0; !link->peer_has_left && channel < connection->plan->channels;
       channel++) {
    while (send_frame(link, channel)) moved = true;
  }
  for (uint32_t i = 0; i < link->rail_count; i++)
    moved |= take_events(link, &link->rails[i].bundle);
  moved |= gpudirect_progress(link);
  if (!moved) look_for_end(link);
  return moved;
}

/* The NIC reads a slot from this process, so none has left it before its acknowledgement. */
static bool verbs_is_flushed(const struct connection *connection, bool) {
  const struct verbs_link *link = connection->state;
  return link->has_ended || relay_is_empty(&link->relay);
}

static bool verbs_has_ended(const struct connection *connection) {
  const struct verbs_link *link = connection->state;
  return link->has_ended;
}

static const char *verbs_fault(const struct connection *connection) {
  const struct verbs_link *link = connection->state;
  return link->has_fault ? link->fault : NULL;
}

static struct traffic verbs_count(const struct connection *connection) {
  const struct verbs_link *link = connection->state;
  struct traffic traffic = link->traffic;
  traffic.has_backlog = !gpudirect_is_idle(link);
  for (uint32_t i = 0; i < link->rail_count; i++) {
    for (uint32_t pair = 0; pair < link->queue_pairs; pair++)
      traffic.has_backlog |= link->rails[i].bundle.outstanding[pair] > 0;
  }
  return traffic;
}

static void verbs_hang_up(struct connection *connection) {
  struct verbs_link *link = connection->state;
  descriptor_close(&link->line);
  link->has_ended = true;
}

static bool verbs_reaches(const struct profile *a, const struct profile *b) {
  return a->rdma.layer != LAYER_NONE && a->rdma.layer == b->rdma.layer;
}

const struct transport VERBS_TRANSPORT = {
    .name = "NET/IB/0",
    .advice =
        "Check the ports with `ibv_devinfo -v` and the path with `ib_write_bw`, and the choice of "
        "NCCL_IB_HCA and NCCL_IB_GID_INDEX.",
    .fabric = FABRIC_NETWORK,
    .network = NETWORK_IB,
    .state_bytes = sizeof(struct verbs_link),
    .reaches = verbs_reaches,
    .connect = verbs_connect,
    .close = verbs_close,
    .progress = verbs_progress,
    .is_flushed = verbs_is_flushed,
    .has_ended = verbs_has_ended,
    .fault = verbs_fault,
    .count = verbs_count,
    .hang_up = verbs_hang_up,
};

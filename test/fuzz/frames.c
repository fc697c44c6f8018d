/* The frames of TCP and verbs: none may put data outside its slot, or in one that is unread. */
#include <stdlib.h>
#include <string.h>

#include "stage.h"
#include "transport/relay.h"

enum { CHANNELS = 2, LL_BYTES = 64, SIMPLE_BYTES = 256 };

static struct link_ends link_of(const struct connection *connection, uint32_t channel) {
  return link_on_channel(connection->ends, &connection->plan->shape, channel);
}

static void check_place(const struct relay *relay, const struct connection *connection,
                        const struct frame *frame, const char *data) {
  const struct link_shape *shape = &relay->plan->shape;
  struct link_ends link = link_of(connection, frame->channel);
  uint32_t step = relay->channels[frame->channel].delivered;
  REQUIRE(step == LINK_PROBE_STEP || step - *link_credit(link.outbox) < LINK_SLOTS);
  if (signature_protocol(frame->signature) == PROTOCOL_LL) return;
  REQUIRE(data == slot_data(link_slot(link.inbox, shape, step), shape, PROTOCOL_SIMPLE));
  REQUIRE(frame_bytes(frame) <= SIMPLE_BYTES);
}

static void arrive(struct relay *relay, const struct connection *connection) {
  char room[LL_BYTES] = {0};
  struct frame frame = {.channel = (uint16_t)stage_pick(CHANNELS), .has_slot = 1};
  stage_spoil(&frame, sizeof frame);
  char *data = relay_expect(relay, &frame, room);
  if (!data) return;
  if (frame.has_slot) check_place(relay, connection, &frame, data);
  memset(data, 'x', frame_bytes(&frame));
  relay_deliver(relay, &frame, data);
}

static void consume(const struct relay *relay, const struct connection *connection) {
  uint32_t channel = stage_pick(CHANNELS);
  uint32_t delivered = relay->channels[channel].delivered;
  if (delivered != LINK_PROBE_STEP) *link_credit(link_of(connection, channel).outbox) = delivered;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  stage_begin(data, size, NULL);
  struct plan plan = {.channels = CHANNELS,
                      .checks_data = stage_pick(2),
                      .shape = link_shape_of(LL_BYTES, SIMPLE_BYTES)};
  struct connection connection = {.plan = &plan};
  struct relay relay = {0};
  REQUIRE(relay_open(&relay, &connection) == ncclSuccess);
  while (!stage_is_spent()) {
    if (stage_pick(4) == 0) consume(&relay, &connection);
    arrive(&relay, &connection);
  }
  relay_close(&relay);
  return 0;
}

#include "control/audit.h"

#include "base/digest.h"

bool audit_can_read(const struct connection *connection) {
  return connection->proxy_ends.inbox && !connection->transport->count;
}

static struct link_ends link_of(const struct connection *connection, uint32_t channel) {
  return link_on_channel(connection->proxy_ends, &connection->plan->shape, channel);
}

static uint32_t credit_in(char *box) {
  return word_load(link_credit(box));
}

/* Says whether all of the slot is there. An LL signature can arrive without its words. */
static bool read_slot(char *box, const struct link_shape *shape, uint32_t step, uint32_t *bytes) {
  struct slot slot = link_slot(box, shape, step);
  struct signature signature;
  if (!slot_signed(slot, PROTOCOL_LL, &signature)) return false;
  *bytes = signature_bytes(signature);
  if (signature_protocol(signature) != PROTOCOL_LL) return true;
  const struct word_pair *pairs = (const struct word_pair *)slot_data(slot, shape, PROTOCOL_LL);
  uint64_t count = divide_up(smaller(*bytes, shape->capacity[PROTOCOL_LL]), LL_PAIR_BYTES);
  while (count > 0 && word_pair_has(word_pair_load(&pairs[count - 1]), slot.flag)) count--;
  return count == 0;
}

/* How many slots have ever been put into `box`. Their credit is in the `opposite` one. */
static uint32_t count_steps(char *box, char *opposite, const struct link_shape *shape) {
  uint32_t credit = credit_in(opposite);
  uint32_t step = credit;
  for (uint32_t bytes; link_has_room(step, credit) && read_slot(box, shape, step, &bytes);) step++;
  return step;
}

struct traffic audit_count(const struct connection *connection) {
  const struct plan *plan = connection->plan;
  struct traffic traffic = {0};
  for (uint32_t channel = 0; channel < plan->channels; channel++) {
    struct link_ends link = link_of(connection, channel);
    traffic.sent += count_steps(link.outbox, link.inbox, &plan->shape) + credit_in(link.outbox);
    traffic.received += count_steps(link.inbox, link.outbox, &plan->shape) + credit_in(link.inbox);
  }
  return traffic;
}

bool audit_is_outbox_empty(const struct connection *connection) {
  struct link_ends link = link_of(connection, 0);
  return count_steps(link.outbox, link.inbox, &connection->plan->shape) == credit_in(link.inbox);
}

uint64_t audit_draw_pattern(int64_t time) {
  return digest_add(DIGEST_START, &time, sizeof time) | 1;
}

/* In the padding behind the credit. Both ends may ask at once, so each turn has its own place. */
struct word_pair *audit_place_in(char *box, enum audit_turn turn) {
  return (struct word_pair *)link_credit(box) + 1 + turn;
}

struct word_pair audit_pair_of(uint64_t pattern) {
  return (struct word_pair){pattern, ~pattern};
}

bool audit_is_pattern(struct word_pair found, uint64_t pattern) {
  return found.first == pattern && found.second == ~pattern;
}

void audit_begin(struct audit *ours, const struct connection *connection, enum audit_turn turn,
                 uint64_t pattern) {
  ours->turn = turn;
  ours->pattern = pattern;
  ours->traffic = audit_count(connection);
  for (uint32_t channel = 0; channel < connection->plan->channels; channel++) {
    struct link_ends link = link_of(connection, channel);
    ours->arrived[channel] = count_steps(link.inbox, link.outbox, &connection->plan->shape);
    word_pair_store(audit_place_in(link.outbox, turn), audit_pair_of(pattern));
  }
}

bool audit_finds_pattern(const struct connection *connection, enum audit_turn turn,
                         uint64_t pattern) {
  for (uint32_t channel = 0; channel < connection->plan->channels; channel++) {
    const struct word_pair *place = audit_place_in(link_of(connection, channel).inbox, turn);
    if (!audit_is_pattern(word_pair_load(place), pattern)) return false;
  }
  return true;
}

struct delivery audit_compare(const struct connection *connection, const struct audit *theirs) {
  const struct link_shape *shape = &connection->plan->shape;
  struct delivery delivery = {0};
  for (uint32_t channel = 0; channel < connection->plan->channels; channel++) {
    struct link_ends link = link_of(connection, channel);
    uint32_t credit = credit_in(link.inbox);
    uint32_t step = credit;
    for (uint32_t bytes; link_has_room(step, credit) && read_slot(link.outbox, shape, step, &bytes);
         step++) {
      delivery.bytes_sent += bytes;
      if ((int32_t)(theirs->arrived[channel] - step) > 0) delivery.bytes_received += bytes;
    }
    delivery.slots_sent += step;
    delivery.slots_received += theirs->arrived[channel];
  }
  return delivery;
}

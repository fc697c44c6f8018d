#include "control/shortfall.h"

#include <inttypes.h>

#include "control/freight.h"
#include "control/words.h"

static void add_direction(struct text *text, const struct monitor_setup *setup, uint32_t sender,
                          uint32_t receiver) {
  text_add(text, "\n  from rank %u", sender);
  words_add_device(text, setup, sender);
  text_add(text, " to rank %u", receiver);
  words_add_device(text, setup, receiver);
}

/* Only a sender that has finished is known to have sent all. */
static void add_collective(struct text *text, const struct monitor_setup *setup,
                           const struct neighbour *neighbour, bool sends, struct signature call,
                           struct arrival arrival) {
  if (!arrival.lacked_slot) return;
  uint32_t peer = (uint32_t)(neighbour->links[FOR_COLLECTIVES].connection - setup->connections);
  struct freight due = {0};
  struct freight arrived = {0};
  uint32_t channels = freight_add_first_channel(&due, setup, call, FREIGHT_ALL_SLOTS);
  if (!channels) return;
  freight_add_first_channel(&arrived, setup, call, (uint32_t)arrival.lacked_slot - 1);
  bool is_sent = sends && history_has_finished(setup->status, call.call);
  add_direction(text, setup, sends ? setup->rank : neighbour->rank,
                sends ? neighbour->rank : setup->rank);
  text_add(text, ", in call %u on channel 1 of %u: ", call.call, channels);
  text_add(text, "%" PRIu64 " bytes %s, and %" PRIu64 " received before the first missing slot",
           (sends ? due.sent : due.received)[peer], is_sent ? "sent" : "sent or still owed",
           (sends ? arrived.sent : arrived.received)[peer]);
}

void shortfall_add_sent(struct text *text, const struct monitor *monitor,
                        const struct neighbour *receiver, const struct walk *walk) {
  const struct monitor_setup *setup = &monitor->setup;
  if (walk->link_kind == FOR_COLLECTIVES) {
    add_collective(text, setup, receiver, true, walk->call, walk->arrival);
    return;
  }
  struct messages messages = waits_messages(receiver);
  add_direction(text, setup, setup->rank, receiver->rank);
  text_add(text, ": %" PRIu64 " bytes sent or still owed up to message %u, ", messages.bytes_sent,
           messages.sent);
  text_add(text, "and %" PRIu64 " in those received before message %u", walk->arrival.bytes,
           walk->call.call);
}

void shortfall_add_awaited(struct text *text, const struct monitor *monitor,
                           const struct neighbour *sender, const struct walk *walk) {
  struct signature call = monitor->running.call;
  if (walk->link_kind != FOR_COLLECTIVES || call.call != walk->call.call) return;
  add_collective(text, &monitor->setup, sender, false, call,
                 waits_arrival(monitor, sender, FOR_COLLECTIVES));
}

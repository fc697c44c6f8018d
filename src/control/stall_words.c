#include "control/stall_words.h"

#include <inttypes.h>

#include "control/audit.h"
#include "control/words.h"
#include "os/interface.h"

static const char MEMORY_ADVICE[] =
    "Read dmesg for memory and IOMMU errors, and look for code that writes or maps over memory "
    "that is not its own. NCCL_SHM_DISABLE=1 avoids shared memory.";

static void add_end(struct text *text, const struct monitor_setup *setup, uint32_t rank) {
  words_add_rank(text, setup, rank);
  words_add_device(text, setup, rank);
}

static void add_link(struct text *text, const struct monitor *monitor,
                     const struct neighbour *neighbour, enum link_kind kind, const char *fate) {
  text_add(text, "the link between ");
  add_end(text, &monitor->setup, monitor->setup.rank);
  text_add(text, " and ");
  add_end(text, &monitor->setup, neighbour->rank);
  text_add(text, " via %s has %s", neighbour->links[kind].connection->transport->name, fate);
  words_add_communicator(text, monitor->setup.settings->comm_name);
}

void stall_add_link(struct text *text, const struct monitor *monitor,
                    const struct neighbour *neighbour, enum link_kind kind) {
  add_link(text, monitor, neighbour, kind, "stalled");
}

static void add_route(struct text *text, const struct monitor *monitor,
                      const struct connection *connection) {
  if (!connection->route) return;
  text_add(text, "\n  From rank %u: %s\n  %s", monitor->setup.rank, connection->route,
           connection->transport->advice);
}

void stall_add_fault(struct text *text, const struct monitor *monitor,
                     const struct neighbour *neighbour, enum link_kind kind, const char *fault) {
  add_link(text, monitor, neighbour, kind, "failed");
  text_add(text, "\n  On rank %u, %s.", monitor->setup.rank, fault);
  add_route(text, monitor, neighbour->links[kind].connection);
}

static void add_count(struct text *text, uint32_t rank, union address address,
                      struct traffic traffic) {
  text_add(text, "\n  rank %u at ", rank);
  interface_add_host(text, &address);
  text_add(text, " has sent %" PRIu64 " bytes and received %" PRIu64, traffic.sent,
           traffic.received);
}

static void add_delivery(struct text *text, uint32_t sender, uint32_t receiver,
                         struct delivery delivery) {
  text_add(text, "\n  from rank %u to rank %u: ", sender, receiver);
  text_add(text, "%" PRIu64 " slots sent and %" PRIu64 " received; ", delivery.slots_sent,
           delivery.slots_received);
  text_add(text, "since the last acknowledgement, %" PRIu64 " bytes sent and %" PRIu64 " received",
           delivery.bytes_sent, delivery.bytes_received);
}

static void add_audit(struct text *text, uint32_t rank, uint32_t peer,
                      const struct audit_watch *audit) {
  add_delivery(text, rank, peer, audit->out);
  add_delivery(text, peer, rank, audit->in);
  text_add(text, "\n  Both ranks are alive, but their shared memory differs. %s\n  %s",
           audit->carries_patterns
               ? "A fresh test pattern arrived, but what was lost is never sent again."
               : "A fresh test pattern did not arrive either.",
           MEMORY_ADVICE);
}

void stall_add_counts(struct text *text, const struct monitor *monitor,
                      const struct neighbour *neighbour, enum link_kind kind) {
  const struct link_watch *link = &neighbour->links[kind];
  if (audit_can_read(link->connection)) {
    add_audit(text, monitor->setup.rank, neighbour->rank, &link->audit);
    return;
  }
  add_count(text, monitor->setup.rank, socket_own_end(neighbour->line.fd), link->traffic);
  add_count(text, neighbour->rank, socket_far_end(neighbour->line.fd), link->far_traffic);
  text_add(text,
           "\n  Both ranks are alive, and small packets pass between them. Check the MTU and any "
           "firewall on the path.");
  add_route(text, monitor, link->connection);
}

void stall_add_lack_of_counts(struct text *text, const struct link_watch *link) {
  const char *advice = link->connection->transport->advice;
  if (audit_can_read(link->connection)) {
    text_add(text,
             "\n  Both ranks see the same shared memory, so the writes never reached it or "
             "were overwritten.");
    advice = MEMORY_ADVICE;
  }
  text_add(text, "\n  %s", advice);
}

#include "control/snapshot.h"

#include <unistd.h>

#include "base/jot.h"
#include "base/log.h"
#include "control/freight.h"
#include "control/lobby.h"
#include "control/waits.h"
#include "control/words.h"
#include "os/machine.h"

/* MOST_LINKS counts those of transfers. */
enum { MOST_LINKS = 64, ROOM_TO_CLOSE = 64, CALL_TEXT_BYTES = 192 };

#define STALL_WORTH_TELLING (5 * SECOND)

static const char *const DEPARTURES[DEPARTURE_COUNT] = {
    [DEPARTURE_DIED] = "died",
    [DEPARTURE_CUT_OFF] = "was cut off",
    [DEPARTURE_EXITED] = "exited",
    [DEPARTURE_DESTROYED] = "destroyed its communicator",
    [DEPARTURE_ABORTED] = "aborted its communicator",
    [DEPARTURE_REVOKED] = "revoked its communicator",
    [DEPARTURE_FINALIZED] = "finalized its communicator"};

void snapshot_add_process(struct text *text, const struct profile *profile) {
  jot_string(text, "host", profile->host_name);
  jot_number(text, "pid", profile->pid);
}

static void add_words(struct text *text, const char *key, struct signature call) {
  char buffer[CALL_TEXT_BYTES];
  struct text words = text_begin(buffer, sizeof buffer);
  words_add_call(&words, call);
  jot_string(text, key, buffer);
}

static void add_transfers(struct text *text, struct entry transfers) {
  jot_open(text, NULL, '{');
  add_words(text, "call", transfers.call);
  jot_close(text, '}');
}

/* Says whether `freight` has the bytes of all the collectives among them. */
static bool add_recent_calls(struct text *text, const struct monitor_setup *setup,
                             struct freight *freight) {
  struct entry recent[RECORD_CALLS];
  struct entry transfers = history_latest_transfers(setup->status);
  bool is_complete = true;
  jot_open(text, "recent", '[');
  if (transfers.ticket && transfers.call.call == 0) add_transfers(text, transfers);
  for (int i = history_list(setup->status, recent, RECORD_CALLS); i-- > 0;) {
    struct signature call = recent[i].call;
    jot_open(text, NULL, '{');
    jot_number(text, "number", call.call);
    add_words(text, "call", call);
    jot_flag(text, "finished", history_has_finished(setup->status, call.call));
    jot_close(text, '}');
    if (transfers.ticket && transfers.call.call == call.call) add_transfers(text, transfers);
    is_complete = is_complete && freight_add(freight, setup, call);
  }
  jot_close(text, ']');
  return is_complete;
}

static void add_counts(struct text *text, const char *key, uint64_t sent, uint64_t received) {
  jot_open(text, key, '{');
  jot_number(text, "sent", (int64_t)sent);
  jot_number(text, "received", (int64_t)received);
  jot_close(text, '}');
}

static void add_traffic(struct text *text, const struct monitor *monitor,
                        const struct neighbour *neighbour, enum link_kind kind,
                        const struct freight *freight) {
  const struct connection *connection = neighbour->links[kind].connection;
  struct traffic traffic;
  if (connection->transport->count && proxy_glance(monitor->setup.proxy, connection, &traffic))
    add_counts(text, "wire_bytes", traffic.sent, traffic.received);
  if (kind == FOR_TRANSFERS) {
    struct messages messages = waits_messages(neighbour);
    add_counts(text, "messages", messages.sent, messages.received);
    add_counts(text, "message_bytes", messages.bytes_sent, messages.bytes_received);
  } else if (freight) {
    ptrdiff_t peer = connection - monitor->setup.connections;
    add_counts(text, "recent_bytes", freight->sent[peer], freight->received[peer]);
  }
}

static void add_link(struct text *text, const struct monitor *monitor,
                     const struct neighbour *neighbour, enum link_kind kind,
                     const struct freight *freight) {
  const struct link_watch *link = &neighbour->links[kind];
  int64_t waited = waits_age(monitor, neighbour, kind);
  int64_t stalled = waited && link->stalled_since ? clock_now() - link->stalled_since : 0;
  jot_open(text, NULL, '{');
  jot_number(text, "rank", neighbour->rank);
  snapshot_add_process(text, &monitor->setup.profiles[neighbour->rank]);
  jot_string(text, "use", kind == FOR_COLLECTIVES ? "collectives" : "transfers");
  jot_string(text, "transport", link->connection->transport->name);
  add_traffic(text, monitor, neighbour, kind, freight);
  if (waited) jot_number(text, "waited_ms", waited / MILLISECOND);
  if (stalled > STALL_WORTH_TELLING) jot_number(text, "stalled_ms", stalled / MILLISECOND);
  if (neighbour->line.has_closed && neighbour->farewell.departure)
    jot_string(text, "departure", DEPARTURES[neighbour->farewell.departure]);
  jot_close(text, '}');
}

/* The awaited ones come first, so that they are never left out. */
static void add_links(struct text *text, const struct monitor *monitor,
                      const struct freight *freight) {
  jot_open(text, "links", '[');
  for (uint32_t peer = 0; peer < monitor->setup.peers->count; peer++)
    add_link(text, monitor, monitor->peers[peer], FOR_COLLECTIVES, freight);
  int room = MOST_LINKS;
  for (int awaited = 1; awaited >= 0; awaited--) {
    EACH_NEIGHBOUR(each, monitor) {
      if (!each->pair || (waits_age(monitor, each, FOR_TRANSFERS) > 0) != awaited) continue;
      struct messages messages = waits_messages(each);
      if ((awaited || messages.sent || messages.received) && room-- > 0)
        add_link(text, monitor, each, FOR_TRANSFERS, NULL);
    }
  }
  jot_close(text, ']');
  if (room < 0) jot_number(text, "omitted_links", -room);
}

static void add_state(struct text *text, const struct monitor *monitor) {
  const struct status *status = monitor->setup.status;
  struct wait wait = waits_choose(monitor, 0);
  struct entry latest = history_latest_collective(status);
  bool is_in_call = latest.ticket && !history_has_finished(status, latest.call.call);
  jot_string(text, "state",
             monitor->cause[0] ? "failed"
             : wait.neighbour  ? "waiting"
             : is_in_call      ? "running"
                               : "idle");
  char buffer[CALL_TEXT_BYTES];
  struct text call = text_begin(buffer, sizeof buffer);
  if (wait.neighbour) {
    waits_add_call(&call, monitor, wait.neighbour, wait.kind);
  } else if (is_in_call) {
    text_add(&call, "call %u, ", latest.call.call);
    words_add_collective(&call, latest.call);
  }
  if (buffer[0]) jot_string(text, "call", buffer);
  if (monitor->active_at)
    jot_number(text, "quiet_ms", (monitor->observed_at - monitor->active_at) / MILLISECOND);
  struct entry enqueued = history_enqueued(&monitor->setup);
  if (enqueued.ticket) add_words(text, "enqueued", enqueued.call);
  if (!monitor->cause[0]) return;
  jot_string(text, "cause", monitor->cause);
  jot_flag(text, "follows_abort", monitor->finding.finding.precedence == PRECEDENCE_WITHDRAWAL);
}

static void open_rank(struct text *text, uint64_t id, const struct settings *settings,
                      uint32_t rank, uint32_t ranks) {
  jot_open(text, NULL, '{');
  jot_id(text, "id", id);
  jot_string(text, "name", settings->comm_name);
  jot_number(text, "size", ranks);
  jot_open(text, "ranks", '[');
  jot_open(text, NULL, '{');
  jot_number(text, "rank", rank);
  jot_string(text, "host", log_host());
  jot_number(text, "pid", getpid());
  jot_id(text, "process", machine_process());
}

/* Takes back a communicator that does not fit, and says so. */
static bool close_rank(struct text *text, size_t start) {
  text_add(text, "}]}");
  if (text->length + ROOM_TO_CLOSE < text->capacity) return false;
  text->length = start;
  text->buffer[start] = '\0';
  return true;
}

static void add_monitor(struct text *text, const struct monitor *monitor) {
  const struct monitor_setup *setup = &monitor->setup;
  struct freight freight = {0};
  open_rank(text, setup->job_id, setup->settings, setup->rank, setup->ranks);
  if (setup->on_gpu) jot_number(text, "gpu", setup->profiles[setup->rank].device);
  add_state(text, monitor);
  bool has_freight = add_recent_calls(text, setup, &freight);
  add_links(text, monitor, has_freight ? &freight : NULL);
}

static void add_newcomer(struct text *text, const struct newcomer *newcomer) {
  open_rank(text, newcomer->meeting, newcomer->settings, newcomer->rank, newcomer->ranks);
  jot_string(text, "state", newcomer->have_all_come ? "connecting" : "meeting");
  jot_number(text, "init_ms", (clock_now() - newcomer->since) / MILLISECOND);
}

/* A rank has a monitor for the last moments of its init. An older one is the parent's. */
static bool has_monitor(const struct newcomer *newcomer) {
  EACH_MONITOR(each) {
    if (each->setup.settings == newcomer->settings && each->started_at > newcomer->since)
      return true;
  }
  return false;
}

static int add_communicators(struct text *text) {
  int omitted = 0;
  EACH_MONITOR(each) {
    size_t start = text->length;
    add_monitor(text, each);
    omitted += close_rank(text, start);
  }
  for (const struct newcomer *each = lobby_newcomers; each; each = each->next) {
    if (has_monitor(each)) continue;
    size_t start = text->length;
    add_newcomer(text, each);
    omitted += close_rank(text, start);
  }
  return omitted;
}

void snapshot_take(struct text *text, const char *reason, const char *event) {
  jot_open(text, NULL, '{');
  jot_number(text, "lockstep_status", SNAPSHOT_FORMAT);
  jot_open(text, "jobs", '[');
  jot_open(text, NULL, '{');
  jot_number(text, "time_ms", clock_wall() / MILLISECOND);
  if (reason) jot_string(text, "reason", reason);
  if (event) jot_string(text, "event", event);
  jot_open(text, "communicators", '[');
  int omitted = add_communicators(text);
  jot_close(text, ']');
  if (omitted) jot_number(text, "omitted_communicators", omitted);
  text_add(text, "}]}\n");
}

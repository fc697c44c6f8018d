#include "control/waits.h"

#include <string.h>

#include "control/audit.h"
#include "control/words.h"

/* An executor that shares its processor may not poll for this long, though it still waits. */
#define LONGEST_GAP (500 * MILLISECOND)

/* After a longer break in its polling, what an executor waits for may have been there all along. */
#define LONGEST_BREAK (300 * MILLISECOND)

/* A stall goes on through gaps this long, or a crowded processor would keep starting it anew. */
#define LONGEST_GAP_IN_STALL (5 * SECOND)

#define SHORTEST_ABSENCE SECOND

/* A job that is suspended as a whole has not been kept waiting. */
static int64_t without_absences(const struct monitor *monitor, int64_t age) {
  int64_t began = monitor->observed_at - age;
  for (const struct absence *each = monitor->absences; each < monitor->absences + KEPT_ABSENCES;
       each++) {
    if (each->until > began) age -= each->until - (each->from > began ? each->from : began);
  }
  return age;
}

static void sight(struct monitor *monitor, struct sighting *sighting, const uint32_t *word,
                  int64_t previous_look) {
  uint32_t value = word_load(word);
  if (value == sighting->word) return;
  int64_t now = monitor->active_at = monitor->observed_at;
  *sighting = (struct sighting){
      .word = value,
      .age = without_absences(monitor, (int64_t)value << AGE_SHIFT),
      .after = previous_look,
      .polled_since = now - sighting->after > LONGEST_BREAK ? now : sighting->polled_since};
}

static bool is_current(const struct monitor *monitor, const struct sighting *sighting) {
  return sighting->age > 0 && monitor->observed_at - sighting->after < LONGEST_GAP;
}

bool waits_can_count(const struct link_watch *link) {
  return link->connection->transport->count || audit_can_read(link->connection);
}

bool waits_count(const struct monitor *monitor, struct link_watch *link, struct traffic *traffic) {
  *traffic = (struct traffic){0};
  if (!link->connection) return false;
  if (audit_can_read(link->connection)) *traffic = audit_count(link->connection);
  return !link->connection->transport->count ||
         proxy_count(monitor->setup.proxy, link->connection, traffic);
}

bool waits_is_quiet(struct traffic one, struct traffic other) {
  return one.sent == other.received && one.received == other.sent && !one.has_backlog &&
         !other.has_backlog;
}

static void observe_link(struct monitor *monitor, struct link_watch *link, int64_t previous_look) {
  bool flushes = is_current(monitor, &monitor->flushing);
  bool is_awaited = flushes;
  for (int rank = 0; rank < WAIT_RANKS; rank++) {
    sight(monitor, &link->sightings[rank], &link->ages->of[rank], previous_look);
    is_awaited |= is_current(monitor, &link->sightings[rank]);
  }
  if (link->lack) sight(monitor, &link->lack_sighting, &link->lack->time, previous_look);
  if (!waits_can_count(link)) return;
  struct traffic traffic;
  bool is_counted = is_awaited && waits_count(monitor, link, &traffic);
  bool has_moved = is_counted && memcmp(&traffic, &link->traffic, sizeof traffic) != 0;
  if (!is_counted || has_moved) link->still_since = monitor->observed_at;
  if (has_moved || monitor->observed_at - link->awaited_at > LONGEST_GAP_IN_STALL)
    link->stalled_since = 0;
  if (is_awaited) link->awaited_at = monitor->observed_at;
  if (is_counted) link->traffic = traffic;
  link->only_flushes = flushes && link->traffic.is_unflushed;
}

/* After the sightings, so that none is kept that an earlier call has left. */
static void observe_record(struct monitor *monitor) {
  const struct status *status = monitor->setup.status;
  struct entry before = monitor->running;
  bool transfers = history_ends_in_transfers(status);
  monitor->running_kind = transfers ? FOR_TRANSFERS : FOR_COLLECTIVES;
  monitor->running =
      transfers ? history_latest_transfers(status) : history_latest_collective(status);
  if (before.ticket == monitor->running.ticket &&
      signature_equal(before.call, monitor->running.call))
    return;
  monitor->active_at = monitor->observed_at;
  monitor->flushing.age = 0;
  EACH_NEIGHBOUR(each, monitor) {
    for (struct link_watch *link = each->links; link < each->links + LINK_KINDS; link++)
      link->sightings[WAIT_FIRST_CHANNEL].age = link->sightings[WAIT_ELSEWHERE].age = 0;
  }
}

struct messages waits_messages(const struct neighbour *neighbour) {
  if (!neighbour->pair) return (struct messages){0};
  struct word_pair sends = word_pair_load(&neighbour->pair->sends);
  struct word_pair receives = word_pair_load(&neighbour->pair->receives);
  return (struct messages){(uint32_t)sends.first, (uint32_t)receives.first, sends.second,
                           receives.second};
}

uint32_t waits_count_messages(const struct monitor *monitor) {
  uint32_t count = 0;
  EACH_NEIGHBOUR(each, monitor) {
    struct messages messages = waits_messages(each);
    count += messages.sent + messages.received;
  }
  return count;
}

/* On a host rank or in a replay, a group of transfers may leave the record as it was. */
static void observe_messages(struct monitor *monitor) {
  uint32_t count = waits_count_messages(monitor);
  if (count != monitor->message_count) monitor->active_at = monitor->observed_at;
  monitor->message_count = count;
}

void waits_observe(struct monitor *monitor) {
  int64_t previous_look = monitor->observed_at;
  monitor->observed_at = clock_now();
  if (previous_look && monitor->observed_at - previous_look > SHORTEST_ABSENCE) {
    monitor->absences[monitor->absence_count++ % KEPT_ABSENCES] =
        (struct absence){previous_look, monitor->observed_at};
  }
  sight(monitor, &monitor->flushing, &monitor->setup.status->flushing.of[WAIT_ELSEWHERE],
        previous_look);
  EACH_NEIGHBOUR(each, monitor) {
    for (int kind = 0; kind < LINK_KINDS; kind++) {
      if (each->links[kind].connection) observe_link(monitor, &each->links[kind], previous_look);
    }
  }
  observe_record(monitor);
  observe_messages(monitor);
}

/* Any channel of a transfer that is held back needs a Recv, so that wait proves as much as the
 * first channel's. */
static const struct sighting *find_sighting(const struct monitor *monitor,
                                            const struct neighbour *neighbour, enum link_kind kind,
                                            enum wait_rank rank) {
  bool suits_flush = kind == FOR_TRANSFERS || rank == WAIT_ELSEWHERE;
  const struct link_watch *link = &neighbour->links[kind];
  const struct sighting *own = &link->sightings[rank];
  return link->only_flushes && suits_flush && !is_current(monitor, own) ? &monitor->flushing : own;
}

/* Gives the one whose rank is lowest once `pick` has scrambled it. */
static struct wait choose_among(const struct monitor *monitor, enum link_kind kind,
                                enum wait_rank rank, uint32_t pick) {
  struct wait wait = {.kind = kind};
  EACH_NEIGHBOUR(each, monitor) {
    const struct sighting *sighting = find_sighting(monitor, each, kind, rank);
    if (!is_current(monitor, sighting)) continue;
    if (wait.neighbour && (wait.neighbour->rank ^ pick) < (each->rank ^ pick)) continue;
    wait = (struct wait){each, kind, sighting->age, rank == WAIT_FIRST_CHANNEL ? sighting : NULL};
  }
  return wait;
}

struct wait waits_choose(const struct monitor *monitor, uint32_t pick) {
  enum link_kind kind = monitor->running_kind;
  struct wait wait = choose_among(monitor, kind, WAIT_FIRST_CHANNEL, pick);
  if (!wait.neighbour) wait = choose_among(monitor, kind, WAIT_ELSEWHERE, pick);
  if (wait.neighbour || kind == FOR_TRANSFERS) return wait;
  /* Finalize and Destroy flush the messages from before the latest collective too. */
  wait = choose_among(monitor, FOR_TRANSFERS, WAIT_FIRST_CHANNEL, pick);
  return wait.proof == &monitor->flushing ? wait : (struct wait){0};
}

int64_t waits_age(const struct monitor *monitor, const struct neighbour *neighbour,
                  enum link_kind kind) {
  int64_t age = 0;
  for (enum wait_rank rank = 0; rank < WAIT_RANKS; rank++) {
    const struct sighting *sighting = find_sighting(monitor, neighbour, kind, rank);
    if (is_current(monitor, sighting) && sighting->age > age) age = sighting->age;
  }
  return age;
}

bool waits_is_steady(struct wait wait, int64_t duration) {
  const struct link_watch *link = &wait.neighbour->links[wait.kind];
  const struct sighting *sighting = wait.proof;
  int64_t now = clock_now();
  return sighting && sighting->age >= duration && now - sighting->after <= WAITS_FRESHNESS &&
         now - sighting->polled_since >= duration && now - link->still_since >= duration;
}

bool waits_has_rested(const struct monitor *monitor, int64_t duration) {
  return monitor->observed_at - monitor->active_at >= duration;
}

struct signature waits_call(const struct monitor *monitor, const struct neighbour *neighbour,
                            enum link_kind kind) {
  if (kind == FOR_COLLECTIVES) return monitor->running.call;
  /* The status then still has an earlier wait's message. */
  if (neighbour->links[kind].only_flushes) return (struct signature){0};
  const struct flagged_signature *words =
      &status_pairs(monitor->setup.status)[neighbour->rank].awaited;
  struct signature message;
  signature_load(words, 0, &message);
  return message;
}

struct arrival waits_arrival(const struct monitor *monitor, const struct neighbour *neighbour,
                             enum link_kind kind) {
  if (kind == FOR_TRANSFERS)
    return (struct arrival){.bytes = word_pair_load(&neighbour->pair->arrived).second};
  const struct link_watch *link = &neighbour->links[kind];
  bool lacks = monitor->observed_at - link->lack_sighting.after < LONGEST_GAP;
  return (struct arrival){.lacked_slot = lacks ? word_load(&link->lack->slot) + 1 : 0};
}

void waits_add_call(struct text *text, const struct monitor *monitor,
                    const struct neighbour *neighbour, enum link_kind kind) {
  struct signature call = waits_call(monitor, neighbour, kind);
  if (kind == FOR_COLLECTIVES) {
    text_add(text, "call %u, ", call.call);
    words_add_collective(text, call);
  } else if (call.call == 0) {
    text_add(text, "a transfer");
  } else {
    text_add(text, "message %u %s rank %u, ", call.call, signature_call(call).root ? "to" : "from",
             neighbour->rank);
    words_add_transfer(text, call);
  }
}

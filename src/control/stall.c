#include "control/stall.h"

#include <stdlib.h>
#include <string.h>

#include "control/audit.h"
#include "control/claim.h"
#include "control/history.h"
#include "control/stall_words.h"
#include "control/verdict.h"
#include "os/descriptor.h"
#include "os/poller.h"
#include "os/timer.h"

/* Counts are compared only some time into a wait. */
#define SUSPECT_AFTER (CLAIM_AGE - 4 * SECOND)
#define PROBE_EVERY (30 * SECOND)
#define AUDIT_EVERY (250 * MILLISECOND)
#define PROBE_PATIENCE (2500 * MILLISECOND)

/* Many packets of the largest size that any path has. */
enum { PROBE_BYTES = 256 << 10 };

static void echo(void *, struct handshake *handshake) {
  char *data = malloc(PROBE_BYTES);
  struct patience patience = {handshake->cancel, clock_now() + PROBE_PATIENCE};
  if (data && socket_receive(handshake->control, data, PROBE_BYTES, NULL, patience) == ncclSuccess)
    socket_send(handshake->control, data, PROBE_BYTES, -1, patience);
  free(data);
}

void stall_serve_probes(struct porter *porter) {
  porter_serve(porter, ERRAND_ECHO, echo, NULL);
}

static void hear_traffic(struct link_watch *link, struct traffic traffic) {
  bool has_moved = memcmp(&link->far_traffic, &traffic, sizeof traffic) != 0;
  link->far_traffic = traffic;
  if (has_moved || !link->stalled_since) link->stalled_since = clock_now();
  if (waits_is_quiet(link->traffic, link->far_traffic)) link->stalled_since = 0;
}

void stall_hear_receipt(struct neighbour *neighbour, const struct receipt *receipt) {
  if (receipt->link_kind < LINK_KINDS)
    hear_traffic(&neighbour->links[receipt->link_kind], receipt->traffic);
}

static bool has_stalled_for(const struct link_watch *link, int64_t duration) {
  return link->connection && link->stalled_since && clock_now() - link->stalled_since > duration;
}

bool stall_is_suspected(const struct link_watch *link) {
  return has_stalled_for(link, SUSPECT_AFTER) &&
         (link->audit.is_answered || !audit_can_read(link->connection));
}

bool stall_misses_message(const struct neighbour *receiver, const struct walk *walk) {
  const struct link_watch *link = &receiver->links[FOR_TRANSFERS];
  bool awaits_message = walk->call.call != 0 && !signature_call(walk->call).root;
  if (walk->link_kind != FOR_TRANSFERS || !awaits_message || !link->connection) return false;
  if ((int32_t)(waits_messages(receiver).sent - walk->call.call) < 0) return false;
  return audit_can_read(link->connection) ? audit_is_outbox_empty(link->connection)
                                          : !waits_can_count(link);
}

bool stall_needs_retest(const struct link_watch *link) {
  return !waits_can_count(link) &&
         (!link->probed_at || clock_now() - link->probed_at >= PROBE_EVERY);
}

/* A link whose far end has gone is lost, not broken, and only the calls that need it fail. */
void stall_look_for_fault(struct monitor *monitor) {
  EACH_NEIGHBOUR(each, monitor) {
    for (enum link_kind kind = 0; kind < LINK_KINDS && !each->line.has_closed; kind++) {
      const struct connection *connection = each->links[kind].connection;
      if (!connection || !connection->transport->fault) continue;
      const char *fault = connection->transport->fault(connection);
      if (!fault) continue;
      struct note note = verdict_draft(monitor, PRECEDENCE_FAULT, ncclRemoteError);
      struct text text = text_begin(note.text, sizeof note.text);
      stall_add_fault(&text, monitor, each, kind, fault);
      verdict_propose(monitor, &note);
    }
  }
}

static ncclResult_t bounce(const struct monitor *monitor, uint32_t rank, int cancel, char *data) {
  struct handshake handshake;
  struct patience patience = {cancel, NEVER};
  TRY(porter_call(monitor->setup.porter, rank, ERRAND_ECHO, cancel, &handshake));
  ncclResult_t result = socket_send(handshake.control, data, PROBE_BYTES, -1, patience);
  if (result == ncclSuccess)
    result = socket_receive(handshake.control, data, PROBE_BYTES, NULL, patience);
  descriptor_close(&handshake.control);
  return result;
}

static ncclResult_t open_deadline(const struct monitor *monitor, int *timer, int *cancel) {
  TRY(timer_open(timer));
  timer_set(*timer, clock_now() + PROBE_PATIENCE);
  TRY(poller_open(cancel));
  TRY(poller_add(*cancel, *timer, timer));
  return poller_add(*cancel, monitor->bell, timer);
}

/* A probe that could not be made proves nothing. */
static bool probe_fails(const struct monitor *monitor, uint32_t rank) {
  int timer = -1;
  int cancel = -1;
  char *data = calloc(1, PROBE_BYTES);
  bool fails = data && open_deadline(monitor, &timer, &cancel) == ncclSuccess &&
               bounce(monitor, rank, cancel, data) == ncclRemoteError;
  descriptor_close(&cancel);
  descriptor_close(&timer);
  free(data);
  return fails;
}

static void convict(struct monitor *monitor, const struct neighbour *neighbour,
                    enum link_kind kind) {
  struct note note = verdict_draft(monitor, PRECEDENCE_FAULT, ncclRemoteError);
  struct text text = text_begin(note.text, sizeof note.text);
  stall_add_link(&text, monitor, neighbour, kind);
  text_add(&text, " in ");
  waits_add_call(&text, monitor, neighbour, kind);
  stall_add_counts(&text, monitor, neighbour, kind);
  if (!audit_can_read(neighbour->links[kind].connection))
    text_add(&text, "\n  A new connection could not carry %d bytes either.", PROBE_BYTES);
  history_add(&text, &monitor->setup);
  verdict_propose(monitor, &note);
}

/* Whether this end has stood still since it had `before`. */
static bool is_still(const struct monitor *monitor, struct link_watch *link,
                     struct traffic before) {
  struct traffic now;
  return waits_count(monitor, link, &now) && memcmp(&before, &now, sizeof now) == 0;
}

static void ask_for_audit(struct neighbour *neighbour, enum link_kind kind) {
  struct link_watch *link = &neighbour->links[kind];
  struct note note = {.kind = NOTE_AUDIT, .audit.link_kind = kind};
  link->probed_at = clock_now();
  link->audit.pattern = audit_draw_pattern(link->probed_at);
  audit_begin(&note.audit, link->connection, AUDIT_QUESTION, link->audit.pattern);
  link->audit.traffic = note.audit.traffic;
  note_tell(&neighbour->line, &note);
}

void stall_audit(struct monitor *monitor) {
  EACH_NEIGHBOUR(each, monitor) {
    for (enum link_kind kind = 0; kind < LINK_KINDS; kind++) {
      struct link_watch *link = &each->links[kind];
      if (!has_stalled_for(link, SUSPECT_AFTER)) {
        link->audit.is_answered = false;
      } else if (audit_can_read(link->connection) && !link->audit.pattern &&
                 clock_now() - link->probed_at >= AUDIT_EVERY) {
        ask_for_audit(each, kind);
      }
    }
  }
}

static void answer_audit(struct neighbour *neighbour, const struct audit *question) {
  const struct connection *connection = neighbour->links[question->link_kind].connection;
  struct note note = {.kind = NOTE_AUDIT, .audit.link_kind = question->link_kind};
  audit_begin(&note.audit, connection, AUDIT_ANSWER, question->pattern);
  note.audit.delivery = audit_compare(connection, question);
  note.audit.has_found_pattern = audit_finds_pattern(connection, AUDIT_QUESTION, question->pattern);
  note_tell(&neighbour->line, &note);
}

/* The peer read its end between two readings of ours. If those are equal, sound memory gave it the
 * same, however late its answer is. */
static void judge_audit(struct monitor *monitor, struct neighbour *neighbour,
                        const struct audit *answer) {
  struct link_watch *link = &neighbour->links[answer->link_kind];
  struct audit_watch *audit = &link->audit;
  if (answer->pattern != audit->pattern) return;
  audit->pattern = 0;
  hear_traffic(link, answer->traffic);
  audit->is_answered =
      is_still(monitor, link, audit->traffic) && !waits_is_quiet(audit->traffic, answer->traffic);
  if (!audit->is_answered) return;
  audit->out = audit_compare(link->connection, answer);
  audit->in = answer->delivery;
  audit->carries_patterns = answer->has_found_pattern &&
                            audit_finds_pattern(link->connection, AUDIT_ANSWER, answer->pattern);
  if (has_stalled_for(link, CLAIM_AGE)) convict(monitor, neighbour, answer->link_kind);
}

void stall_hear_audit(struct monitor *monitor, struct neighbour *neighbour,
                      const struct audit *audit) {
  if (audit->link_kind >= LINK_KINDS) return;
  const struct connection *connection = neighbour->links[audit->link_kind].connection;
  if (!connection || !audit_can_read(connection)) return;
  if (audit->turn == AUDIT_QUESTION) {
    answer_audit(neighbour, audit);
  } else {
    judge_audit(monitor, neighbour, audit);
  }
}

void stall_probe(struct monitor *monitor, struct wait wait, pthread_mutex_t *lock) {
  if (!wait.neighbour) return;
  struct link_watch *link = &wait.neighbour->links[wait.kind];
  int64_t since = link->connection->transport->count ? link->stalled_since : 0;
  if (!since || clock_now() - (since > link->probed_at ? since : link->probed_at) < PROBE_EVERY)
    return;
  if (note_meets_silence(&wait.neighbour->line, 0)) return;
  struct traffic before = link->traffic;
  pthread_mutex_unlock(lock);
  bool fails = probe_fails(monitor, wait.neighbour->rank);
  pthread_mutex_lock(lock);
  link->probed_at = clock_now();
  if (fails && !monitor->stops && is_still(monitor, link, before))
    convict(monitor, wait.neighbour, wait.kind);
}

#include "control/monitor.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>

#include "control/claim.h"
#include "control/clerk.h"
#include "control/desk.h"
#include "control/faults.h"
#include "control/history.h"
#include "control/report.h"
#include "control/retest.h"
#include "control/stall.h"
#include "control/verdict.h"
#include "control/waits.h"
#include "control/walk.h"
#include "control/words.h"
#include "os/descriptor.h"
#include "os/poller.h"
#include "os/thread.h"

enum { TICK_MS = 50 };

/* Enough for a farewell to be sent again a few times. */
#define FAREWELL_PATIENCE (2 * SECOND)
#define FAREWELL_NAP (100 * MICROSECOND)

struct monitor *watch_monitors;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* A forked child has none of its parent's threads, one of which may have held the lock. */
static void forget_in_child(void) {
  pthread_mutex_init(&lock, NULL);
  watch_monitors = NULL;
}

__attribute__((constructor)) static void watch_forks(void) {
  pthread_atfork(NULL, NULL, forget_in_child);
}

pthread_mutex_t *watch_lock(void) {
  return &lock;
}

static void hear_backstory(struct neighbour *neighbour, const char *text) {
  free(neighbour->backstory);
  neighbour->backstory = strdup(text);
  neighbour->backstory_at = clock_now();
}

static void hear(struct monitor *monitor, struct neighbour *neighbour, struct note *note) {
  switch (note->kind) {
    case NOTE_WAITING: neighbour->waiting_in = note->waiting_in; break;
    case NOTE_FINDING: verdict_hear(monitor, neighbour, note); break;
    case NOTE_BACKSTORY: hear_backstory(neighbour, note->text); break;
    case NOTE_WALK: walk_hear(monitor, neighbour, note); break;
    case NOTE_RECEIPT: stall_hear_receipt(neighbour, &note->receipt); break;
    case NOTE_AUDIT: stall_hear_audit(monitor, neighbour, &note->audit); break;
    case NOTE_REPORT: report_save(monitor, note->report_reason, note->text); break;
    case NOTE_CLAIM:
      note_tell(&neighbour->line,
                &(struct note){.kind = NOTE_RECEIPT, .receipt.link_kind = LINK_KINDS});
      claim_hear(monitor, note);
      break;
    default: break;
  }
}

/* A monitor that has stopped cares only for departures. */
static void listen_to(struct monitor *monitor, struct neighbour *neighbour) {
  for (struct note *note; (note = note_receive(&neighbour->line));) {
    if (note->kind == NOTE_DEPARTURE && note->farewell.departure < DEPARTURE_COUNT)
      neighbour->farewell = note->farewell;
    if (!monitor->departure) hear(monitor, neighbour, note);
  }
  if (neighbour->farewell.departure) socket_acknowledge(neighbour->line.fd);
  if (!neighbour->line.has_closed) return;
  poller_remove(monitor->poller, neighbour->line.fd);
  if (!neighbour->farewell.departure) neighbour->farewell.departure = DEPARTURE_DIED;
}

static void look_for_cut(struct monitor *monitor, struct neighbour *neighbour) {
  if (neighbour->line.has_closed || !socket_is_cut_off(neighbour->line.fd)) return;
  neighbour->line.has_closed = true;
  neighbour->farewell.departure = DEPARTURE_CUT_OFF;
  listen_to(monitor, neighbour);
}

static void look_for_end(struct monitor *monitor, struct neighbour *neighbour,
                         struct link_watch *link) {
  if (!link->connection || word_load(link->gone)) return;
  const struct transport *transport = link->connection->transport;
  bool has_ended =
      transport->has_ended ? transport->has_ended(link->connection) : neighbour->line.has_closed;
  if (!has_ended && neighbour->farewell.departure != DEPARTURE_CUT_OFF) return;
  /* Whatever the peer said before the end is heard before it counts as gone. */
  listen_to(monitor, neighbour);
  link->gone_at = clock_now();
  word_store(link->gone, 1);
}

static void look_at_connections(struct monitor *monitor) {
  for (struct neighbour *ready; !monitor->stops && (ready = poller_next(monitor->poller, 0));)
    listen_to(monitor, ready);
  bool checks_paths = clock_now() - monitor->checked_paths_at > SECOND / 2;
  if (checks_paths) monitor->checked_paths_at = clock_now();
  EACH_NEIGHBOUR(each, monitor) {
    if (checks_paths) look_for_cut(monitor, each);
    for (int kind = 0; kind < LINK_KINDS; kind++) look_for_end(monitor, each, &each->links[kind]);
  }
}

/* An abort's COMMAND_LEAVE is never overruled. */
static void trap(const struct monitor *monitor) {
  uint32_t running = COMMAND_RUN;
  __atomic_compare_exchange_n(&monitor->setup.status->command, &running, COMMAND_TRAP, false,
                              __ATOMIC_RELEASE, __ATOMIC_RELAXED);
}

static void tick(struct monitor *monitor) {
  pthread_mutex_lock(&lock);
  waits_observe(monitor);
  look_at_connections(monitor);
  /* Each of several waits gets its turn, as the walks go by. */
  struct wait wait = waits_choose(monitor, monitor->walks);
  if (verdict_is_open(monitor)) faults_look(monitor, wait);
  if (verdict_is_open(monitor)) {
    if (!wait.neighbour) faults_settle_messages(monitor, DEPARTURE_NONE);
    stall_look_for_fault(monitor);
    stall_audit(monitor);
    retest_tick(monitor);
    walk_tick(monitor);
  }
  claim_pass_on();
  if (verdict_is_open(monitor)) stall_probe(monitor, wait, &lock);
  verdict_advance(monitor, false);
  if (monitor->setup.on_gpu && clock_now() >= monitor->trap_at) trap(monitor);
  pthread_mutex_unlock(&lock);
}

static void *watch(void *context) {
  struct monitor *monitor = context;
  while (!monitor->stops) {
    struct pollfd events[] = {{.fd = monitor->bell, .events = POLLIN},
                              {.fd = monitor->poller, .events = POLLIN}};
    poll(events, 2, TICK_MS);
    if (!monitor->stops) tick(monitor);
  }
  return NULL;
}

static uint64_t count_calls(const struct monitor *monitor) {
  const struct monitor_setup *setup = &monitor->setup;
  if (setup->on_gpu) return journal_mark(setup->journal);
  return (uint64_t)history_latest_collective(setup->status).call.call << 32 |
         waits_count_messages(monitor);
}

uint64_t monitor_calls_made(const struct monitor *monitor) {
  pthread_mutex_lock(&lock);
  uint64_t calls = count_calls(monitor);
  pthread_mutex_unlock(&lock);
  return calls;
}

void monitor_note_refusal(struct monitor *monitor) {
  pthread_mutex_lock(&lock);
  free(monitor->refusal);
  monitor->refusal = strdup(error_text());
  monitor->calls_at_refusal = count_calls(monitor);
  pthread_mutex_unlock(&lock);
}

static void tell_refusal(const struct monitor *monitor, struct neighbour *neighbour) {
  struct note note = {.kind = NOTE_BACKSTORY};
  struct text text = text_begin(note.text, sizeof note.text);
  text_add(&text, "the last call of ");
  words_add_rank(&text, &monitor->setup, monitor->setup.rank);
  text_add(&text, " was refused: %s", monitor->refusal);
  note_tell(&neighbour->line, &note);
}

static void say_farewell(const struct monitor *monitor, struct neighbour *neighbour,
                         enum departure departure) {
  if (monitor->refusal && monitor->calls_at_refusal == count_calls(monitor))
    tell_refusal(monitor, neighbour);
  note_tell(&neighbour->line, &(struct note){.kind = NOTE_DEPARTURE,
                                             .farewell = faults_farewell(neighbour, departure)});
}

/* Within a host a note arrives as it is sent. */
static bool has_farewell_under_way(struct monitor *monitor) {
  const struct profile *profiles = monitor->setup.profiles;
  EACH_NEIGHBOUR(each, monitor) {
    if (!each->pair || profiles[each->rank].host == profiles[monitor->setup.rank].host) continue;
    listen_to(monitor, each);
    if (!each->farewell.departure && !socket_is_acknowledged(each->line.fd)) return true;
  }
  return false;
}

/* After this rank's own have arrived, so that of two who leave at once, one hears the other. That
 * takes a round trip to the peer's kernel, and nothing of its program. */
static void hear_farewells(struct monitor *monitor, enum departure departure) {
  int64_t deadline = clock_now() + FAREWELL_PATIENCE;
  while (faults_is_orderly(departure) && verdict_is_open(monitor) &&
         has_farewell_under_way(monitor) && clock_now() < deadline) {
    pthread_mutex_unlock(&lock);
    clock_sleep(FAREWELL_NAP);
    pthread_mutex_lock(&lock);
  }
  EACH_NEIGHBOUR(each, monitor) listen_to(monitor, each);
  if (verdict_is_open(monitor)) faults_settle_messages(monitor, departure);
}

static void take_leave(const struct monitor *monitor, struct neighbour *neighbour) {
  say_farewell(monitor, neighbour, monitor->departure);
  shutdown(neighbour->line.fd, SHUT_WR);
}

/* One that comes after a failure or the end hears of it too. Gives NULL if it fails. */
static struct neighbour *find_or_add(struct monitor *monitor, uint32_t rank, int control) {
  EACH_NEIGHBOUR(each, monitor) {
    if (each->line.fd == control) return each;
  }
  struct neighbour *neighbour = malloc(sizeof *neighbour);
  if (!neighbour ||
      (!monitor->departure && poller_add(monitor->poller, control, neighbour) != ncclSuccess)) {
    free(neighbour);
    return NULL;
  }
  *neighbour = (struct neighbour){.next = monitor->neighbours, .rank = rank, .line.fd = control};
  if (!verdict_is_open(monitor)) note_tell(&neighbour->line, &monitor->finding);
  if (monitor->departure) take_leave(monitor, neighbour);
  return monitor->neighbours = neighbour;
}

ncclResult_t monitor_start(struct monitor **monitor, const struct monitor_setup *setup) {
  struct monitor *made = *monitor = malloc(sizeof *made);
  if (!made) return error_system("cannot allocate memory");
  *made = (struct monitor){.setup = *setup, .bell = -1, .poller = -1, .trap_at = NEVER};
  made->started_at = clock_now();
  desk_hold();
  TRY(bell_open(&made->bell));
  TRY(poller_open(&made->poller));
  for (uint32_t peer = 0; peer < setup->peers->count; peer++) {
    made->peers[peer] = find_or_add(made, setup->peers->ranks[peer], setup->controls[peer]);
    if (!made->peers[peer]) return error_system("cannot watch a peer");
    made->peers[peer]->links[FOR_COLLECTIVES] =
        (struct link_watch){.connection = &setup->connections[peer],
                            .gone = &setup->status->gone[peer],
                            .ages = &setup->status->ages[peer],
                            .lack = &setup->status->lacks[peer]};
  }
  stall_serve_probes(setup->porter);
  retest_serve(made);
  clerk_serve(setup->porter);
  pthread_mutex_lock(&lock);
  made->next = watch_monitors;
  watch_monitors = made;
  pthread_mutex_unlock(&lock);
  TRY(thread_start(&made->thread, "lockstep watch", watch, made));
  made->has_thread = true;
  return ncclSuccess;
}

ncclResult_t monitor_watch(struct monitor *monitor, uint32_t rank, int control,
                           struct connection *connection) {
  struct pair_status *pair = &status_pairs(monitor->setup.status)[rank];
  pthread_mutex_lock(&lock);
  struct neighbour *neighbour = find_or_add(monitor, rank, control);
  if (neighbour) {
    neighbour->pair = pair;
    neighbour->links[FOR_TRANSFERS] =
        (struct link_watch){.connection = connection, .gone = &pair->gone, .ages = &pair->ages};
  }
  pthread_mutex_unlock(&lock);
  return neighbour ? ncclSuccess : error_system("cannot watch a peer");
}

ncclResult_t monitor_result(const struct monitor *monitor) {
  return monitor->result;
}

bool monitor_is_probing(const struct monitor *monitor) {
  return monitor->retest.threads > 0;
}

ncclResult_t monitor_fail(struct monitor *monitor, ncclResult_t result) {
  struct note note = verdict_draft(monitor, PRECEDENCE_FAULT, result);
  struct text text = text_begin(note.text, sizeof note.text);
  words_add_rank(&text, &monitor->setup, monitor->setup.rank);
  text_add(&text, " failed in a call: %s", error_text());
  history_add(&text, &monitor->setup);
  /* A peer that could not be reached may have a better reason on its way. */
  if (result == ncclRemoteError) note.finding.precedence = PRECEDENCE_WITHDRAWAL;
  for (; monitor->result == ncclSuccess; clock_sleep(MILLISECOND)) {
    pthread_mutex_lock(&lock);
    verdict_propose(monitor, &note);
    verdict_advance(monitor, monitor->stops);
    pthread_mutex_unlock(&lock);
  }
  return monitor->result;
}

void monitor_note_abort(struct monitor *monitor) {
  pthread_mutex_lock(&lock);
  if (!monitor->departure) report_giving_up(monitor, "aborted");
  pthread_mutex_unlock(&lock);
}

void monitor_announce_exit(struct monitor *monitor) {
  pthread_mutex_lock(&lock);
  if (!monitor->departure) {
    report_giving_up(monitor, "exited");
    EACH_NEIGHBOUR(each, monitor) say_farewell(monitor, each, DEPARTURE_EXITED);
    hear_farewells(monitor, DEPARTURE_EXITED);
  }
  pthread_mutex_unlock(&lock);
}

static void unlist(const struct monitor *monitor) {
  struct monitor **link = &watch_monitors;
  while (*link && *link != monitor) link = &(*link)->next;
  if (*link) *link = monitor->next;
}

void monitor_stop(struct monitor *monitor, enum departure departure) {
  if (atomic_exchange(&monitor->stops, true)) return;
  if (monitor->has_thread) {
    bell_ring(monitor->bell);
    pthread_join(monitor->thread, NULL);
  }
  pthread_mutex_lock(&lock);
  verdict_advance(monitor, true);
  unlist(monitor);
  monitor->departure = departure;
  EACH_NEIGHBOUR(each, monitor) take_leave(monitor, each);
  hear_farewells(monitor, departure);
  descriptor_close(&monitor->poller);
  descriptor_close(&monitor->bell);
  pthread_mutex_unlock(&lock);
  desk_release();
}

void monitor_free(struct monitor *monitor) {
  while (monitor && monitor->neighbours) {
    struct neighbour *first = monitor->neighbours;
    monitor->neighbours = first->next;
    free(first->backstory);
    free(first);
  }
  if (monitor) free(monitor->refusal);
  free(monitor);
}

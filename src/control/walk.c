#include "control/walk.h"

#include "base/digest.h"
#include "control/claim.h"
#include "control/history.h"
#include "control/stall.h"
#include "control/story.h"
#include "control/verdict.h"
#include "os/thread.h"

#define SHORTEST_LAP_LIMIT (300 * MILLISECOND)
#define BETWEEN_WALKS (250 * MILLISECOND)
/* For the last poll of one wait to come after the start of any other. */
#define MARGIN (WAITS_FRESHNESS + 50 * MILLISECOND)

/* After the warning, one walk in so many still goes all the way, in case a link is at fault. */
enum { THOROUGH_EVERY = 32 };

static uint64_t identify(const struct monitor *monitor, uint32_t rank) {
  return digest_add(monitor->setup.job_id, &rank, sizeof rank);
}

static uint64_t own_id(const struct monitor *monitor) {
  return identify(monitor, monitor->setup.rank);
}

/* Where all take their lowest peer, a job in which everyone waits has a cycle that its members go
 * round. The other walks find cycles that a late rank would hide from those. */
static struct wait choose_wait(const struct monitor *monitor, uint32_t serial) {
  uint64_t scrambled = digest_add(own_id(monitor), &serial, sizeof serial) >> 20;
  return waits_choose(monitor, serial % 2 ? (uint32_t)scrambled : 0);
}

static bool has_use(const struct walk *walk) {
  return walk->is_proven || walk->wants_warning || walk->is_fatal;
}

static int64_t proof_duration(const struct walk *walk) {
  return clock_after(MARGIN, walk->lap_limit);
}

static void step(struct monitor *monitor, struct wait wait, struct note *note) {
  struct walk *walk = &note->walk;
  struct link_watch *link = &wait.neighbour->links[wait.kind];
  walk->is_proven &= waits_is_steady(wait, proof_duration(walk));
  walk->leaves_collectives |= wait.kind != FOR_COLLECTIVES;
  walk->link_kind = wait.kind;
  walk->call = waits_call(monitor, wait.neighbour, wait.kind);
  walk->traffic = link->traffic;
  walk->arrival = waits_arrival(monitor, wait.neighbour, wait.kind);
  if ((walk->hops & (walk->hops - 1)) == 0) walk->checkpoint = own_id(monitor);
  story_add_wait(note, monitor, wait);
  if (!jobs_add(&walk->jobs, monitor->setup.job_id)) {
    story_break_off(note, monitor);
  } else if (note_meets_silence(&wait.neighbour->line, wait.age)) {
    story_end_at_silence(note, monitor, wait);
  } else if (walk->hops++ == 0 || has_use(walk)) {
    /* The first hop's receipt shows whether the link has stalled, and whether that has ended. */
    bool is_stalled = stall_is_suspected(link);
    if (is_stalled) story_end_at_stall(note, monitor, wait);
    if (is_stalled) walk->is_proven = walk->wants_warning = walk->is_fatal = false;
    note_ask(&wait.neighbour->line, note,
             walk->is_old || walk->is_fatal ? URGENCY_WARNING : URGENCY_ROUTINE);
  }
}

void walk_tick(struct monitor *monitor) {
  struct wait wait = choose_wait(monitor, monitor->walks);
  int64_t timeout = monitor->setup.settings->timeout;
  int64_t now = clock_now();
  if (wait.age >= CLAIM_AGE) claim_redeem(monitor, own_id(monitor));
  if (!wait.neighbour || now - monitor->walked_at < BETWEEN_WALKS) return;
  monitor->walked_at = now;
  uint32_t serial = monitor->walks++;
  if (wait.age < clock_earlier(SHORTEST_LAP_LIMIT + MARGIN, timeout)) {
    monitor->lap = 0;
    return;
  }
  bool wants_warning = wait.age >= CLAIM_AGE && !claim_was_granted_since(now - wait.age);
  struct note note = {
      .kind = NOTE_WALK,
      .walk = {.origin = own_id(monitor),
               .started_at = now,
               .lap_limit = (int64_t)larger(SHORTEST_LAP_LIMIT, 2 * (uint64_t)monitor->lap),
               .serial = serial,
               .is_old = wait.age >= CLAIM_AGE && (wants_warning || serial % THOROUGH_EVERY == 0),
               .wants_warning = wants_warning,
               .is_fatal = wait.age >= timeout,
               .is_proven = true}};
  step(monitor, wait, &note);
}

static void finish_lap(struct monitor *monitor, struct wait wait, struct note *note) {
  const struct walk *walk = &note->walk;
  monitor->lap = clock_now() - walk->started_at;
  bool is_proven = walk->is_proven && monitor->lap <= walk->lap_limit;
  if (is_proven && walk->leaves_collectives) {
    if (!walk->is_outranked) story_end_in_deadlock(note, monitor);
  } else if (is_proven && walk->is_old) {
    story_end_in_lost_writes(note, monitor, wait.neighbour, walk->hops == 2);
  } else {
    story_end_in_cycle(note, monitor, true);
  }
}

static void go_on(struct monitor *monitor, struct wait wait, struct note *note) {
  if (own_id(monitor) == note->walk.origin) {
    finish_lap(monitor, wait, note);
  } else if (own_id(monitor) == note->walk.checkpoint) {
    story_end_in_cycle(note, monitor, false);
  } else {
    step(monitor, wait, note);
  }
}

/* Counting threads is slow, and many walks pass a rank near the root. A thread that was alone a
 * moment ago, in a wait that still goes on, has started no other. */
static bool program_has_one_thread(void) {
  static int64_t counted_at;
  static bool has_one;
  if (clock_now() - counted_at > WAITS_FRESHNESS) {
    counted_at = clock_now();
    has_one = thread_program_has_one();
  }
  return has_one;
}

/* Whether `idle` cannot start a call before the wait of `busy` ends. */
static bool is_behind(const struct monitor *idle, const struct monitor *busy) {
  if (!busy->setup.on_gpu) return !idle->setup.on_gpu && program_has_one_thread();
  return idle->setup.on_gpu && busy->running.ticket &&
         journal_is_behind(idle->setup.journal, word_load(&idle->setup.status->record.direct),
                           busy->setup.journal, busy->running.ticket);
}

/* Without proof, a communicator on the same device is the likely reason, unless it is another rank
 * of the same job, which has a thread of its own. */
static bool may_hold_up(const struct monitor *idle, const struct monitor *busy) {
  return idle->setup.job_id != busy->setup.job_id &&
         idle->setup.profiles[idle->setup.rank].gpu.id ==
             busy->setup.profiles[busy->setup.rank].gpu.id;
}

static void cross(struct monitor *monitor, const struct neighbour *sender, struct note *note) {
  struct monitor *reason = NULL;
  struct wait longest = {0};
  bool is_proven = false;
  EACH_MONITOR(other) {
    struct wait wait = choose_wait(other, note->walk.serial);
    if (other == monitor || !wait.neighbour || is_proven || !verdict_is_open(other)) continue;
    is_proven = is_behind(monitor, other);
    if (!is_proven && (!may_hold_up(monitor, other) || wait.age < longest.age)) continue;
    reason = other;
    longest = wait;
  }
  /* A group, a stream or a thread that has ended may just have delivered what the sender awaits. */
  note->walk.is_proven &= is_proven && waits_has_rested(monitor, proof_duration(&note->walk));
  note->walk.leaves_collectives = true;
  if (reason) {
    go_on(reason, longest, note);
  } else {
    story_end_at_late_rank(note, monitor, sender);
  }
}

/* Says whether the link is quiet. */
static bool acknowledge(const struct monitor *monitor, struct neighbour *sender,
                        const struct walk *walk) {
  struct note note = {.kind = NOTE_RECEIPT, .receipt.link_kind = LINK_KINDS};
  bool is_counted = walk->link_kind < LINK_KINDS &&
                    waits_count(monitor, &sender->links[walk->link_kind], &note.receipt.traffic);
  if (is_counted) note.receipt.link_kind = walk->link_kind;
  note_tell(&sender->line, &note);
  return is_counted && waits_is_quiet(walk->traffic, note.receipt.traffic);
}

/* One such walk may only have set out just before the data came. */
static bool is_long_overdue(struct link_watch *link, uint32_t call) {
  if (!link->overdue_since || link->overdue_call != call) link->overdue_since = clock_now();
  link->overdue_call = call;
  return clock_now() - link->overdue_since >= CLAIM_AGE;
}

/* An executor that keeps polling has sent all that it has room for. Only shared memory shows that
 * the message is not lying there, behind a Send that must first leave the same buffer. */
static bool has_lost_message(const struct neighbour *sender, const struct walk *walk,
                             struct wait wait) {
  return wait.neighbour && waits_is_steady(wait, proof_duration(walk)) &&
         stall_misses_message(sender, walk) && waits_can_count(&sender->links[FOR_TRANSFERS]);
}

void walk_hear(struct monitor *monitor, struct neighbour *sender, struct note *walk) {
  const struct status *status = monitor->setup.status;
  struct walk *way = &walk->walk;
  way->is_proven &= acknowledge(monitor, sender, way);
  if (!has_use(way) || !verdict_is_open(monitor)) return;

  struct wait wait = choose_wait(monitor, way->serial);
  bool is_collective = way->link_kind == FOR_COLLECTIVES;
  bool has_finished = is_collective && history_has_finished(status, way->call.call);
  bool is_in_call = is_collective && history_latest_collective(status).call.call == way->call.call;
  if (way->is_proven && (has_finished || has_lost_message(sender, way, wait))) {
    if (is_long_overdue(&sender->links[way->link_kind], way->call.call))
      story_end_in_lost_writes(walk, monitor, sender, true);
    if (!way->is_fatal) return;
    way->is_proven = has_finished;
  }
  if (way->is_old && stall_misses_message(sender, way) &&
      stall_needs_retest(&sender->links[FOR_TRANSFERS]))
    story_doubt_link(walk, monitor, sender);
  if (is_in_call) {
    /* Those who await a rank outside the call have walks of their own. */
    if (way->hops == 1 && !way->is_old && !way->is_fatal) return;
    story_abridge(walk);
  } else {
    way->is_outranked |= identify(monitor, sender->rank) < way->origin;
  }
  if (wait.neighbour) {
    go_on(monitor, wait, walk);
  } else if (is_in_call || has_finished) {
    story_end_at_late_rank(walk, monitor, sender);
  } else {
    cross(monitor, sender, walk);
  }
}

#include "control/story.h"

#include <inttypes.h>
#include <string.h>

#include "base/digest.h"
#include "control/claim.h"
#include "control/history.h"
#include "control/retest.h"
#include "control/shortfall.h"
#include "control/stall.h"
#include "control/stall_words.h"
#include "control/verdict.h"
#include "control/words.h"

/* The last lines are nearest to the root, so the omitted ones come before them. */
enum { SHORT_STORY_LINES = 3, MOST_LINES = 7 };

static void omit_second_line(struct note *note) {
  char *second = strchr(note->text + 1, '\n');
  const char *third = second ? strchr(second + 1, '\n') : NULL;
  if (!third) return;
  memmove(second, third, strlen(third) + 1);
  note->walk.lines--;
  note->walk.omitted++;
}

static void add_communicator(struct text *text, const struct monitor_setup *setup) {
  words_add_communicator(text, setup->settings->comm_name);
  if (!setup->settings->comm_name[0]) text_add(text, " on commId 0x%" PRIx64, setup->job_id);
}

void story_add_wait(struct note *walk, const struct monitor *monitor, struct wait wait) {
  if (walk->walk.lines >= MOST_LINES) omit_second_line(walk);
  struct text text = note_rest(walk);
  walk->walk.last_line_at = (uint32_t)text.length;
  walk->walk.lines++;
  text_add(&text, "\n  ");
  words_add_rank(&text, &monitor->setup, monitor->setup.rank);
  add_communicator(&text, &monitor->setup);
  text_add(&text, " waits for rank %u in ", wait.neighbour->rank);
  waits_add_call(&text, monitor, wait.neighbour, wait.kind);
}

void story_abridge(struct note *walk) {
  if (walk->walk.lines <= SHORT_STORY_LINES || walk->walk.last_line_at > strlen(walk->text)) return;
  walk->text[walk->walk.last_line_at] = '\0';
  walk->walk.lines--;
  walk->walk.omitted++;
}

static void add_waits(struct text *text, const struct note *walk) {
  text_add(text, "%s", walk->text);
  if (walk->walk.omitted) text_add(text, "\n  (%u more waits lie on the way)", walk->walk.omitted);
}

static void fail_all(const struct note *walk, struct monitor *monitor, struct note *finding) {
  finding->finding.jobs = walk->walk.jobs;
  verdict_propose(monitor, finding);
}

/* What a walk has found at its end. */
struct ending {
  char headline[512];
  char detail[1536];
  struct text head;
  struct text tail;
  uint64_t root;
};

static void begin_ending(struct ending *ending) {
  ending->head = text_begin(ending->headline, sizeof ending->headline);
  ending->tail = text_begin(ending->detail, sizeof ending->detail);
  ending->root = 0;
}

static void end(const struct note *walk, struct monitor *monitor, const struct ending *ending,
                uint64_t weight) {
  const struct walk *way = &walk->walk;
  if (!way->is_fatal && !way->wants_warning) return;
  uint64_t root = ending->root ? ending->root : way->origin + (uint64_t)way->started_at;
  struct note note = {.kind = NOTE_CLAIM, .claim = {way->origin, way->started_at, root, weight}};
  if (way->is_fatal) note = verdict_draft(monitor, PRECEDENCE_WAIT, ncclRemoteError);
  struct text text = text_begin(note.text, sizeof note.text);
  text_add(&text, "%s: %s",
           way->is_fatal ? "a call has waited longer than LOCKSTEP_TIMEOUT"
                         : "a call has waited 30 s, and goes on waiting",
           ending->headline);
  add_waits(&text, walk);
  text_add(&text, "%s", ending->detail);
  if (way->is_fatal) {
    fail_all(walk, monitor, &note);
  } else {
    claim_hear(monitor, &note);
  }
}

/* Stories that cross more communicators explain more. */
static uint64_t weight_of(const struct note *walk) {
  return walk->walk.jobs.count;
}

static uint64_t identify_process(const struct profile *profile) {
  return digest_add(profile->host, &profile->pid, sizeof profile->pid);
}

/* A call that was refused, or a communicator that has failed, may be why a rank does not come. */
static void add_earlier_failure(struct text *text) {
  char cause[ERROR_TEXT_BYTES];
  error_copy_last(cause);
  if (cause[0]) text_add(text, "\n  Its latest error: %.*s", (int)strcspn(cause, "\n"), cause);
}

/* A rank has made every call that another has finished, if that call draws on all. */
static void add_last_known_call(struct text *text, const struct status *status) {
  struct entry last = history_find(status, word_load(&status->finished));
  enum collective collective = signature_call(last.call).collective;
  if (!last.ticket || collective == COLLECTIVE_BROADCAST || collective == COLLECTIVE_REDUCE) return;
  text_add(text, "\n  The last that it is known to have made is call %u, ", last.call.call);
  words_add_collective(text, last.call);
}

/* The thread that sends may also be held in a debugger, so this proves nothing. */
static void add_missing_message(struct text *text, const struct monitor *monitor,
                                const struct neighbour *sender, const struct walk *walk) {
  if (!stall_misses_message(sender, walk)) return;
  text_add(text, "\n  But it has sent message %u, of %" PRIu64 " bytes, so it seems that ",
           walk->call.call, signature_call(walk->call).count);
  stall_add_link(text, monitor, sender, FOR_TRANSFERS);
  shortfall_add_sent(text, monitor, sender, walk);
  stall_add_lack_of_counts(text, &sender->links[FOR_TRANSFERS]);
}

void story_end_at_late_rank(struct note *walk, struct monitor *monitor,
                            const struct neighbour *sender) {
  const struct monitor_setup *setup = &monitor->setup;
  struct ending ending;
  begin_ending(&ending);
  ending.root = identify_process(&setup->profiles[setup->rank]);
  EACH_MONITOR(each) {
    struct entry latest[] = {history_latest_collective(each->setup.status),
                             history_latest_transfers(each->setup.status)};
    ending.root = digest_add(ending.root, latest, sizeof latest);
    ending.root = digest_add(ending.root, &each->message_count, sizeof each->message_count);
  }
  words_add_rank(&ending.head, setup, setup->rank);
  text_add(&ending.head, " is late");
  add_communicator(&ending.head, setup);
  history_add(&ending.tail, setup);
  add_earlier_failure(&ending.tail);
  text_add(&ending.tail,
           "\n  It is alive, and waits in no collective or transfer. Look at what it is doing.");
  add_missing_message(&ending.tail, monitor, sender, &walk->walk);
  end(walk, monitor, &ending, weight_of(walk));
}

void story_end_at_silence(struct note *walk, struct monitor *monitor, struct wait wait) {
  const struct monitor_setup *setup = &monitor->setup;
  struct ending ending;
  begin_ending(&ending);
  ending.root = identify_process(&setup->profiles[wait.neighbour->rank]);
  words_add_rank(&ending.head, setup, wait.neighbour->rank);
  add_communicator(&ending.head, setup);
  text_add(&ending.head, " does not answer");
  text_add(&ending.tail, "\n  Its host is up, so it is stopped or under a debugger.");
  add_last_known_call(&ending.tail, setup->status);
  history_add(&ending.tail, setup);
  end(walk, monitor, &ending, weight_of(walk));
}

void story_end_at_stall(struct note *walk, struct monitor *monitor, struct wait wait) {
  struct ending ending;
  begin_ending(&ending);
  stall_add_link(&ending.head, monitor, wait.neighbour, wait.kind);
  stall_add_counts(&ending.tail, monitor, wait.neighbour, wait.kind);
  end(walk, monitor, &ending, MOST_JOBS + weight_of(walk));
}

static const char SAME_ORDER[] =
    "Ranks must make their calls in the same order, across communicators too, and put a Send and a "
    "Recv that wait for each other in one group.";

/* One that only leads into the cycle tells it worse than one that is part of it. */
void story_end_in_cycle(struct note *walk, struct monitor *monitor, bool has_origin) {
  struct ending ending;
  begin_ending(&ending);
  text_add(&ending.head, "ranks wait for each other in a cycle");
  text_add(&ending.tail, "\n  Only another thread or stream could end it. %s", SAME_ORDER);
  end(walk, monitor, &ending, has_origin ? weight_of(walk) : 0);
}

void story_break_off(struct note *walk, struct monitor *monitor) {
  struct ending ending;
  begin_ending(&ending);
  text_add(&ending.head, "the waits lead through more than %d communicators", MOST_JOBS);
  end(walk, monitor, &ending, 0);
}

void story_end_in_deadlock(const struct note *walk, struct monitor *monitor) {
  struct note note = verdict_draft(monitor, PRECEDENCE_WAIT, ncclInvalidUsage);
  struct text text = text_begin(note.text, sizeof note.text);
  text_add(&text, "deadlock: ranks wait for each other in a cycle");
  add_waits(&text, walk);
  text_add(&text, "\n  %s", SAME_ORDER);
  fail_all(walk, monitor, &note);
}

void story_end_in_lost_writes(const struct note *walk, struct monitor *monitor,
                              struct neighbour *neighbour, bool is_sure) {
  enum link_kind kind = walk->walk.link_kind;
  if (kind >= LINK_KINDS || !neighbour->links[kind].connection) return;
  const struct link_watch *link = &neighbour->links[kind];
  struct note note =
      verdict_draft(monitor, is_sure ? PRECEDENCE_FAULT : PRECEDENCE_WAIT, ncclRemoteError);
  struct text text = text_begin(note.text, sizeof note.text);
  if (is_sure) {
    stall_add_link(&text, monitor, neighbour, kind);
  } else {
    text_add(&text, "a link via %s has stalled, between ranks that wait for each other in one call",
             link->connection->transport->name);
  }
  add_waits(&text, walk);
  text_add(&text, "\n  The calls match, and what was written has not arrived in 30 s.");
  if (is_sure) shortfall_add_sent(&text, monitor, neighbour, &walk->walk);
  shortfall_add_awaited(&text, monitor, neighbour, &walk->walk);
  if (!waits_can_count(link)) {
    retest_begin(monitor, neighbour, kind, &note, false);
    return;
  }
  stall_add_lack_of_counts(&text, link);
  history_add(&text, &monitor->setup);
  verdict_propose(monitor, &note);
}

void story_doubt_link(const struct note *walk, struct monitor *monitor,
                      struct neighbour *receiver) {
  struct note note = verdict_draft(monitor, PRECEDENCE_FAULT, ncclRemoteError);
  struct text text = text_begin(note.text, sizeof note.text);
  stall_add_link(&text, monitor, receiver, FOR_TRANSFERS);
  add_waits(&text, walk);
  text_add(&text, "\n  Rank %u has sent that message, and it has not arrived.",
           monitor->setup.rank);
  shortfall_add_sent(&text, monitor, receiver, &walk->walk);
  retest_begin(monitor, receiver, FOR_TRANSFERS, &note, true);
}

#include "control/verdict.h"

#include <string.h>

#include "control/blame.h"
#include "control/history.h"
#include "control/report.h"

/* For a neighbour that is stopped. A limit on all rounds together would split a job whose hosts are
 * only slow: ranks would conclude before the news from its far side had come. */
#define LONGEST_ROUND (600 * MILLISECOND)
/* A mistake in the program will not mend, but programs recover from lost peers on long timers. */
#define GRACE_AFTER_MISTAKE (10 * SECOND)
#define GRACE_AFTER_LOSS (900 * SECOND)
/* When two contexts trap on one GPU at the same time, the driver may tell only one of them. */
#define BETWEEN_TRAPS (1500 * MILLISECOND)
#define FINAL_ROUND UINT32_MAX

struct note verdict_draft(const struct monitor *monitor, enum precedence precedence,
                          ncclResult_t result) {
  struct note note = {.kind = NOTE_FINDING,
                      .finding = {.result = result, .precedence = precedence}};
  text_copy_name(note.finding.name, sizeof note.finding.name, monitor->setup.settings->comm_name,
                 SETTING_TEXT_BYTES);
  return note;
}

static void tell_all(struct monitor *monitor) {
  EACH_NEIGHBOUR(each, monitor) note_tell(&each->line, &monitor->finding);
}

/* A rank that has reached a disputed call says what it takes it for. */
static void take_side(struct monitor *monitor) {
  struct tally *tally = &monitor->finding.finding.tally;
  struct entry ours = history_find(monitor->setup.status, tally->call);
  if (tally->count > 0 && ours.ticket) tally_add(tally, ours.call, monitor->setup.rank);
}

static bool is_same_dispute(const struct finding *one, const struct finding *other) {
  return one->tally.count > 0 && other->tally.count > 0 && one->tally.call == other->tally.call;
}

/* Any order would do, as long as all ranks have the same. */
static bool is_better(const struct note *one, const struct note *other) {
  const struct finding *a = &one->finding;
  const struct finding *b = &other->finding;
  if (a->precedence != b->precedence) return a->precedence < b->precedence;
  if (a->tally.call != b->tally.call) return a->tally.call < b->tally.call;
  return strcmp(one->text, other->text) < 0;
}

/* Says whether our finding has changed. */
static bool merge(struct monitor *monitor, const struct note *theirs, bool is_final) {
  struct finding *ours = &monitor->finding.finding;
  struct finding before = *ours;
  bool is_first = verdict_is_open(monitor);
  bool adds_up = !is_first && !is_final && is_same_dispute(ours, &theirs->finding);
  bool replaces = is_first || is_final || is_better(theirs, &monitor->finding);
  if (replaces) {
    monitor->finding = *theirs;
    text_copy_name(ours->name, sizeof ours->name, ours->name, sizeof ours->name);
    ours->round = is_first ? 1 : before.round;
    ours->tally = adds_up ? before.tally : (struct tally){0};
  }
  if (replaces || adds_up) tally_merge(&ours->tally, &theirs->finding.tally, monitor->setup.ranks);
  if (is_first && !is_final) take_side(monitor);
  if (is_first) monitor->round_began_at = clock_now();
  return replaces || memcmp(&before.tally, &ours->tally, sizeof before.tally) != 0;
}

/* Within one round's reach all ranks hear each other, so passing news on would add nothing. */
static void consider(struct monitor *monitor, const struct note *finding) {
  bool is_first = verdict_is_open(monitor);
  if (merge(monitor, finding, false) && (is_first || monitor->setup.rounds > 1)) tell_all(monitor);
}

static void spread(const struct monitor *monitor) {
  EACH_MONITOR(other) {
    if (jobs_have(&monitor->finding.finding.jobs, other->setup.job_id) && verdict_is_open(other))
      consider(other, &monitor->finding);
  }
}

void verdict_propose(struct monitor *monitor, struct note *finding) {
  if (!verdict_is_open(monitor)) return;
  consider(monitor, finding);
  spread(monitor);
}

/* If this process now ends its other communicators, their ranks will know why. */
static void tell_backstory(const struct monitor *monitor, const char *cause) {
  struct note note = {.kind = NOTE_BACKSTORY};
  uint32_t root_bytes = monitor->finding.finding.root_bytes;
  text_copy_lines(note.text, sizeof note.text, cause, root_bytes ? root_bytes : sizeof note.text);
  EACH_MONITOR(other) {
    if (other->setup.job_id == monitor->setup.job_id || !verdict_is_open(other)) continue;
    EACH_NEIGHBOUR(each, other) note_tell(&each->line, &note);
  }
}

static int64_t find_grace(const struct monitor *monitor, ncclResult_t result) {
  if (monitor->setup.settings->grace >= 0) return monitor->setup.settings->grace;
  return result == ncclInvalidUsage ? GRACE_AFTER_MISTAKE : GRACE_AFTER_LOSS;
}

/* For another rank of this job, or another communicator that the same cause has failed. */
static bool is_published(const struct monitor *monitor) {
  EACH_MONITOR(other) {
    uint64_t id = other->setup.job_id;
    bool shares = id == monitor->setup.job_id || jobs_have(&monitor->finding.finding.jobs, id);
    if (shares && other->result != ncclSuccess &&
        strcmp(other->finding.text, monitor->finding.text) == 0)
      return true;
  }
  return false;
}

/* The peers hear first: once this rank's program sees the failure, it may exit. */
static void conclude(struct monitor *monitor) {
  struct finding *finding = &monitor->finding.finding;
  finding->round = FINAL_ROUND;
  tell_all(monitor);
  char *cause = monitor->cause;
  struct text text = text_begin(cause, sizeof monitor->cause);
  if (finding->tally.count > 0)
    blame_dispute(&text, &monitor->setup, finding->name, &finding->tally);
  text_add(&text, "%s", monitor->finding.text);
  tell_backstory(monitor, cause);
  bool follows_abort = finding->precedence == PRECEDENCE_WITHDRAWAL;
  if (!monitor->departure) report_save(monitor, follows_abort ? REPORT_ABORT : REPORT_FAULT, cause);
  ncclResult_t result = (ncclResult_t)finding->result;
  monitor->trap_at = clock_after(clock_now() + monitor->setup.gpu_turn * BETWEEN_TRAPS,
                                 find_grace(monitor, result));
  if (!is_published(monitor)) error_publish(error_set(result, "%s", cause));
  monitor->result = result;
}

/* Only a mistake in the program is every rank's. Any other failure is remote to those who hear. */
void verdict_hear(struct monitor *monitor, struct neighbour *neighbour, struct note *finding) {
  neighbour->round = finding->finding.round;
  if (monitor->result != ncclSuccess) return;
  bool is_ours = !verdict_is_open(monitor) && strcmp(finding->text, monitor->finding.text) == 0;
  if (finding->finding.result != ncclInvalidUsage)
    finding->finding.result = is_ours ? monitor->finding.finding.result : ncclRemoteError;
  if (neighbour->round == FINAL_ROUND) {
    merge(monitor, finding, true);
  } else {
    consider(monitor, finding);
  }
  spread(monitor);
  if (neighbour->round == FINAL_ROUND) conclude(monitor);
}

static bool is_round_over(const struct monitor *monitor) {
  EACH_NEIGHBOUR(each, monitor) {
    if (!each->line.has_closed && each->round < monitor->finding.finding.round) return false;
  }
  return true;
}

/* A rank that has gone cuts a ring open, which doubles the way between its neighbours. */
static uint32_t last_round(const struct monitor *monitor) {
  return monitor->setup.rounds > 1 ? 2 * monitor->setup.rounds : 1;
}

void verdict_advance(struct monitor *monitor, bool at_once) {
  uint32_t *round = &monitor->finding.finding.round;
  if (verdict_is_open(monitor) || monitor->result != ncclSuccess) return;
  while (!at_once && is_round_over(monitor)) {
    at_once = ++*round > last_round(monitor);
    monitor->round_began_at = clock_now();
    if (!at_once) tell_all(monitor);
  }
  if (at_once || clock_now() - monitor->round_began_at > LONGEST_ROUND) conclude(monitor);
}

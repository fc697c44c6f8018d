#include "status/verdict.h"

#include <inttypes.h>
#include <string.h>

#include "status/waits.h"
#include "stored.h"

#define WAIT_BEFORE_FAULT 5.0

struct text *verdict_begin(struct verdict *verdict, const char *kind, const struct seat *culprit) {
  verdict->kind = kind;
  verdict->is_trouble = true;
  verdict->culprit = culprit;
  verdict->text = text_begin(verdict->buffer, sizeof verdict->buffer);
  if (culprit) seat_add_name(&verdict->text, culprit);
  return &verdict->text;
}

void verdict_add_communicator(struct text *text, const struct seat *seat) {
  text_add(text, " on ");
  stored_add_communicator(text, seat->communicator->name, seat->communicator->id);
}

void verdict_add_recent_call(struct text *text, json_t *entry) {
  const json_t *finished = json_object_get(entry, "finished");
  if (finished) text_add(text, "call %" PRId64 ", ", stored_number(entry, "number"));
  text_add(text, "%s", stored_name(entry, "call"));
  if (finished) text_add(text, json_is_true(finished) ? ", finished" : ", started");
}

struct text *verdict_begin_absence(struct verdict *verdict, const struct seat *absent) {
  struct text *text = verdict_begin(verdict, SEAT_STATE_NAMES[absent->state], absent);
  verdict_add_communicator(text, absent);
  text_add(text, " %s",
           absent->state == SEAT_GONE     ? stored_name(absent->data, "why")
           : absent->state == SEAT_SILENT ? "does not answer"
                                          : "is awaited, and nothing is known of it");
  return text;
}

static bool has_same_state(const struct seat *one, const struct seat *other) {
  return one->state == other->state;
}

void verdict_end_absence(struct verdict *verdict) {
  const struct seat *absent = verdict->culprit;
  struct text *text = &verdict->text;
  const char *why = json_text_at(absent->data, "why");
  if (absent->state == SEAT_GONE) {
    text_add(text, "\n  Its own output should say why.");
  } else if (absent->state == SEAT_UNKNOWN) {
    text_add(text,
             "\n  Was it stopped or killed? If its host saves reports in another folder, copy "
             "them beside this one.");
  } else if (why[0]) {
    text_add(text, "\n  It could not be asked: %s", why);
  } else {
    text_add(text, "\n  It is stopped, under a debugger or starved, or its host is cut off.");
  }
  int alike = 0;
  for (int rank = 0; rank < absent->communicator->size; rank++)
    alike += has_same_state(absent, &absent->communicator->seats[rank]);
  if (alike < 2) return;
  text_add(text, "\n  In all, ");
  seat_add_alike(text, absent, has_same_state);
  text_add(text, " are %s.", SEAT_STATE_NAMES[absent->state]);
}

void verdict_on_mute(struct verdict *verdict, int pid) {
  text_add(verdict_begin(verdict, "silent", NULL),
           "pid %d on this host has a communicator, and does not answer\n"
           "  It is stopped, under a debugger or starved.",
           pid);
}

static bool tell_cause(struct verdict *verdict, const char *cause) {
  if (cause[0]) text_add(verdict_begin(verdict, "failed", NULL), "%s", cause);
  return cause[0];
}

/* A failure that only follows a peer's abort tells less than the wait that it gave up on. */
static bool judge_failures(struct verdict *verdict, const struct job_view *job,
                           bool follows_abort) {
  EACH_SEAT(seat, job) {
    if (json_is_true(json_object_get(seat->data, "follows_abort")) == follows_abort &&
        tell_cause(verdict, json_text_at(seat->data, "cause")))
      return true;
  }
  return false;
}

static bool judge_silence(struct verdict *verdict, const struct job_view *job) {
  EACH_SEAT(seat, job) {
    if (seat->state != SEAT_SILENT) continue;
    verdict_begin_absence(verdict, seat);
    verdict_end_absence(verdict);
    return true;
  }
  return false;
}

static bool is_unseen(const struct seat *, const struct seat *other) {
  return !seat_has_snapshot(other);
}

static bool judge_init(struct verdict *verdict, const struct job_view *job, double seconds) {
  EACH_SEAT(seat, job) {
    double waited = (double)stored_number(seat->data, "init_ms") / 1e3;
    if (!seat->communicator->is_forming || !seat_has_snapshot(seat) || waited < seconds) continue;
    struct text *text = verdict_begin(verdict, "init", NULL);
    seat_add_name(text, seat);
    text_add(text, " has been in init for ");
    stored_add_duration(text, waited);
    verdict_add_communicator(text, seat);
    if (seat->state == SEAT_MEETING) {
      text_add(text, "\n  Not all of its %d ranks have come. Not seen in this init: ",
               seat->communicator->size);
      seat_add_alike(text, seat, is_unseen);
      text_add(text, "\n  Those on other hosts may have come.");
    } else {
      text_add(text, "\n  All ranks have come, and are loading kernels or connecting.");
    }
    text_add(text, " After 30 s the job's own output names the ranks that hold it up.");
    return true;
  }
  return false;
}

/* A rank that dies fails only the calls that need it, and there may have been none yet. */
static bool judge_deaths(struct verdict *verdict, const struct job_view *job) {
  EACH_SEAT(seat, job) {
    const char *why = json_text_at(seat->data, "why");
    if (seat->state != SEAT_GONE || (strcmp(why, "died") != 0 && strcmp(why, "was cut off") != 0))
      continue;
    verdict_begin_absence(verdict, seat);
    verdict_end_absence(verdict);
    return true;
  }
  return false;
}

/* A rank may have died only because its program gave up on a late one. */
static void add_earlier_wait(struct verdict *verdict, const struct job_view *job) {
  struct verdict earlier;
  if (!waits_judge(&earlier, job, WAIT_BEFORE_FAULT, true) || strcmp(earlier.kind, "late") != 0 ||
      strstr(verdict->buffer, " is late"))
    return;
  text_add(&verdict->text, "\nBefore that: %s", earlier.buffer);
  verdict->culprit = earlier.culprit;
}

static bool is_same_place(const json_t *one, const json_t *other) {
  return json_equal(json_object_get(one, "pid"), json_object_get(other, "pid")) &&
         json_equal(json_object_get(one, "host"), json_object_get(other, "host")) &&
         stored_number(one, "gpu") == stored_number(other, "gpu");
}

/* People know a process by its rank in the whole job. */
static void add_rank_in_largest(struct verdict *verdict, const struct job_view *job) {
  const struct communicator *largest = job->communicators[0];
  const struct seat *culprit = verdict->culprit;
  if (!culprit || culprit->communicator->size == largest->size) return;
  for (const struct seat *each = largest->seats; each < largest->seats + largest->size; each++) {
    if (!is_same_place(each->data, culprit->data)) continue;
    text_add(&verdict->text, "\n  It is rank %d of %d", seat_rank(each), largest->size);
    verdict_add_communicator(&verdict->text, each);
    return;
  }
}

static void tell_of_peace(struct verdict *verdict, const struct job_view *job, double seconds) {
  double quiet = -1;
  EACH_SEAT(seat, job) {
    bool is_busy = seat->state == SEAT_RUNNING || seat->communicator->is_forming;
    if (!is_busy && !json_object_get(seat->data, "quiet_ms")) continue;
    double own = is_busy ? 0 : (double)stored_number(seat->data, "quiet_ms") / 1e3;
    if (quiet < 0 || own < quiet) quiet = own;
  }
  bool is_idle = quiet < 0 || quiet >= seconds;
  struct text *text = verdict_begin(verdict, is_idle ? "idle" : "running", NULL);
  verdict->is_trouble = false;
  if (!is_idle) {
    text_add(text, "the job is running, and no rank has waited long");
    return;
  }
  text_add(text, "no rank is in a call, and %s",
           quiet < 0 ? "none has made one" : "the latest was ");
  if (quiet >= 0) stored_add_duration(text, quiet);
  text_add(text, "%s\n  If the job hangs, it is not in a collective or a transfer.",
           quiet < 0 ? "" : " ago");
}

static bool judge_trouble(struct verdict *verdict, const struct job_view *job, const json_t *origin,
                          double seconds) {
  const char *event = json_text_at(origin, "event");
  const char *reason = json_text_at(origin, "reason");
  bool is_of_fault = strcmp(reason, "fault") == 0;
  if ((is_of_fault && tell_cause(verdict, event)) || judge_failures(verdict, job, false)) {
    add_earlier_wait(verdict, job);
    return true;
  }
  if (waits_judge(verdict, job, event[0] ? 0 : seconds, false)) {
    /* The job's own warning has seen the ranks whose files are elsewhere. */
    if (strcmp(verdict->kind, "unknown") == 0 && strcmp(reason, "wait") == 0) {
      text_add(&verdict->text, "\nThe job's warning was: %s", event);
    }
    return true;
  }
  return judge_failures(verdict, job, true) || tell_cause(verdict, event) ||
         judge_silence(verdict, job) || judge_init(verdict, job, seconds) ||
         judge_deaths(verdict, job);
}

void verdict_reach(struct verdict *verdict, const struct job_view *job, const json_t *origin,
                   double seconds) {
  if (judge_trouble(verdict, job, origin, seconds)) {
    add_rank_in_largest(verdict, job);
    return;
  }
  tell_of_peace(verdict, job, seconds);
  size_t unknown = 0;
  EACH_SEAT(seat, job) unknown += seat->state == SEAT_UNKNOWN && !seat->communicator->is_forming;
  if (unknown) text_add(&verdict->text, "\n  Ranks that could not be asked: %zu", unknown);
}

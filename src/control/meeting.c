#include "control/meeting.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "control/agreement.h"
#include "control/meeting_answer.h"
#include "control/meeting_round.h"
#include "os/descriptor.h"
#include "os/gate.h"
#include "os/poller.h"
#include "os/random.h"
#include "os/thread.h"

/* A failed meeting waits this long for ranks that have not come: so that a verdict on a
 * disagreement can count them in, and so that they hear the cause before this process, which has
 * failed too, exits. */
#define STRAGGLER_WAIT SECOND
#define LINGER (60 * SECOND)

struct meeting {
  struct gate *gate; /* NULL once all ranks have met */
  int bell;
  const char *excuse;
  int spare; /* given up when descriptors run out, so that a rank can come and hear of it */
  bool fixed;
  struct roster roster;
  struct meeting_round round;
  struct meeting_answer answer;
  struct meeting_process holder;
  struct meeting_welcome welcome;
  const struct guest *first;

  int64_t failed_at;  /* NEVER while all is well */
  struct cause cause; /* of a disagreement: unset until the verdict */
  bool judged;
  bool is_abandoned;
  bool over;
};

static bool has_failed(const struct meeting *meeting) {
  return meeting->failed_at != NEVER;
}

static void mark_failed(struct meeting *meeting) {
  if (!has_failed(meeting)) meeting->failed_at = clock_now();
}

/* Keeps the thread's error text as the cause, unless there is an earlier one. */
static void fail(struct meeting *meeting, ncclResult_t result) {
  mark_failed(meeting);
  if (meeting->cause.result == ncclSuccess) error_save(&meeting->cause, result);
}

static void fail_here(struct meeting *meeting, ncclResult_t result) {
  fail(meeting, error_set(result, "the meeting point of init (host %s, pid %d) failed: %s",
                          meeting->holder.host, meeting->holder.pid, error_text()));
}

static void fail_as_told(struct meeting *meeting, struct cause *cause) {
  meeting_clean_cause(cause);
  fail(meeting, error_restore(cause));
}

/* Under NCCL_COMM_ID seat 0 may be taken by a second rank 0, before the true one has greeted. */
static bool all_have_come(const struct meeting *meeting) {
  const struct roster *roster = &meeting->roster;
  return roster->seat_count > 0 && roster->seats_taken == roster->seat_count &&
         (!meeting->fixed || meeting->holder.rank >= 0);
}

/* Comes before any last word, so that a rank that hears it finds the address free for reuse. */
static void close_gate(struct meeting *meeting) {
  if (!meeting->gate) return;
  poller_remove(meeting->roster.poller, gate_descriptor(meeting->gate));
  gate_close(meeting->gate);
  meeting->gate = NULL;
  roster_dismiss_unseated(&meeting->roster);
}

static void give_verdict(struct meeting *meeting) {
  if (meeting->cause.result == ncclSuccess) {
    fail(meeting, agreement_explain(&meeting->roster, &meeting->holder));
  }
  meeting->judged = true;
  if (all_have_come(meeting) && !meeting->answer.message) meeting->over = true;
  if (meeting->over) close_gate(meeting);
  for (struct guest *guest = meeting->roster.guests; guest; guest = guest->next) {
    if (!guest->seated || guest->fd < 0 || guest->owed > 0) continue;
    meeting_send(guest->fd, MEETING_VERDICT, &meeting->cause, sizeof meeting->cause);
    roster_dismiss(&meeting->roster, guest);
  }
}

/* Under NCCL_COMM_ID a process that has heard of the failure and dials again wants the next
 * meeting at this address. Sent away, it keeps dialling. */
static bool wants_next_meeting(const struct meeting *meeting, const struct guest *guest) {
  const struct guest *rival = roster_rival(&meeting->roster, guest);
  if (!meeting->fixed || !rival || rival->fd >= 0) return false;
  const struct meeting_process *before = &rival->greeting.introduction.process;
  const struct meeting_process *now = &guest->greeting.introduction.process;
  return before->pid == now->pid && strcmp(before->host, now->host) == 0;
}

/* Ranks learn who holds the meeting point, so that they can name it if it dies. */
static void acknowledge(struct meeting *meeting, const struct guest *newcomer) {
  const struct meeting_introduction *introduction = &newcomer->greeting.introduction;
  bool is_news = introduction->holds_meeting && meeting->holder.rank < 0;
  if (!is_news) {
    meeting_send(newcomer->fd, MEETING_SEATED, &meeting->holder, sizeof meeting->holder);
    return;
  }
  meeting->holder.rank = introduction->process.rank;
  for (const struct guest *guest = meeting->roster.guests; guest; guest = guest->next) {
    if (guest->seated)
      meeting_send(guest->fd, MEETING_SEATED, &meeting->holder, sizeof meeting->holder);
  }
}

static void greet(struct meeting *meeting, struct guest *guest) {
  if (!roster_introduce(guest) || wants_next_meeting(meeting, guest)) {
    roster_dismiss(&meeting->roster, guest);
    return;
  }
  ncclResult_t result = roster_seat(&meeting->roster, guest);
  if (result != ncclSuccess) fail_here(meeting, result);
  acknowledge(meeting, guest);
  if (guest->header.kind == MEETING_TROUBLE) {
    fail_as_told(meeting, &((struct meeting_trouble *)guest->request)->cause);
    roster_dismiss(&meeting->roster, guest);
    return;
  }
  if (!meeting->first) meeting->first = guest;
  if (!agreement_holds(&meeting->roster, meeting->first, guest)) mark_failed(meeting);
  if (has_failed(meeting)) return;

  meeting_round_join(&meeting->round, &meeting->roster, guest);
  if (!all_have_come(meeting)) return;
  close_gate(meeting);
  for (int rank = 0; rank < meeting->roster.seat_count; rank++) {
    meeting_send(meeting->roster.seats[rank]->fd, MEETING_WELCOME, &meeting->welcome,
                 sizeof meeting->welcome);
  }
  meeting_round_end(&meeting->round, &meeting->roster);
}

static void lose(struct meeting *meeting, struct guest *guest, const char *how) {
  if (guest->seated && !has_failed(meeting)) {
    char who[2 * LOG_HOST_BYTES];
    struct text text = text_begin(who, sizeof who);
    meeting_add_process(&text, &guest->greeting.introduction.process);
    fail(meeting,
         error_set(ncclRemoteError, "%s %s during init\n  Its own output may say why.", who, how));
  }
  roster_dismiss(&meeting->roster, guest);
}

static void take_request(struct meeting *meeting, struct guest *guest) {
  if (guest->header.kind == MEETING_FAILURE && guest->header.bytes == sizeof(struct cause)) {
    fail_as_told(meeting, guest->request);
    return;
  }
  if (meeting->gate || !meeting_round_accepts(&meeting->round, guest)) {
    lose(meeting, guest, "fell out of step with the others");
    return;
  }
  if (guest->header.kind == MEETING_CONNECTING) {
    meeting_round_excuse(&meeting->round, &meeting->roster, guest);
    return;
  }
  meeting_round_join(&meeting->round, &meeting->roster, guest);
  if (meeting->round.waiting < meeting->roster.seat_count) return;
  meeting->over = guest->header.kind == MEETING_FINISH;
  ncclResult_t result = meeting_answer_begin(&meeting->answer, &meeting->roster, guest->header);
  if (result != ncclSuccess) fail_here(meeting, result);
  meeting_round_end(&meeting->round, &meeting->roster);
}

static void hear(struct meeting *meeting, struct guest *guest) {
  enum roster_news news = roster_read(guest);
  if (news == ROSTER_GONE) lose(meeting, guest, "exited or lost its connection");
  if (news == ROSTER_NO_MEMORY) {
    fail_here(meeting, error_system("cannot allocate a request"));
    if (!guest->seated) roster_dismiss(&meeting->roster, guest);
  }
  if (news != ROSTER_REQUEST) return;
  if (guest->seated) {
    take_request(meeting, guest);
  } else {
    greet(meeting, guest);
  }
}

static void admit(struct meeting *meeting) {
  int fd;
  uint32_t caller;
  ncclResult_t result = gate_admit(meeting->gate, &fd, &caller);
  meeting->roster.refusals = gate_refusals(meeting->gate);
  if (result == ncclSuccess && fd >= 0) result = roster_add(&meeting->roster, fd);
  if (result == ncclSuccess) return;
  /* The gate stays ready for as long as it cannot accept. */
  if (meeting->judged) clock_sleep(MILLISECOND);
  fail_here(meeting, result);
  descriptor_close(&meeting->spare);
}

static void give_up(struct meeting *meeting) {
  bell_clear(meeting->bell);
  if (!meeting->gate && !meeting->judged) return;
  fail_here(meeting, error_set(ncclSystemError, "a rank in its own process could not reach it: %s",
                               meeting->excuse));
  meeting->is_abandoned = true;
}

static void serve_one(struct meeting *meeting, int64_t deadline) {
  deadline = clock_earlier(deadline, meeting_answer_deadline(&meeting->answer));
  void *ready = poller_next(meeting->roster.poller, deadline);
  if (ready == &meeting->bell) {
    give_up(meeting);
  } else if (ready == &meeting->gate) {
    admit(meeting);
  } else if (ready) {
    hear(meeting, ready);
  }
  meeting_answer_send(&meeting->answer, &meeting->roster);
  if (!has_failed(meeting)) return;
  bool waited = clock_now() >= meeting->failed_at + STRAGGLER_WAIT;
  bool knows_cause = meeting->cause.result != ncclSuccess;
  if (waited || knows_cause || all_have_come(meeting)) give_verdict(meeting);
}

void meeting_conduct(struct meeting *meeting) {
  while (!meeting->over && !has_failed(meeting)) {
    serve_one(meeting, meeting_round_deadline(&meeting->round));
    if (has_failed(meeting)) break;
    ncclResult_t result = meeting_round_check_time(&meeting->round, &meeting->roster);
    if (result == ncclSuccess) continue;
    fail(meeting, result);
    give_verdict(meeting);
    return;
  }
  int64_t deadline = clock_after(meeting->failed_at, STRAGGLER_WAIT);
  while (!meeting->over && (!meeting->judged || clock_now() < deadline))
    serve_one(meeting, deadline);
}

bool meeting_has_absentees(const struct meeting *meeting) {
  return !meeting->over && !meeting->is_abandoned;
}

void meeting_linger(struct meeting *meeting) {
  int64_t deadline = clock_now() + LINGER;
  while (meeting_has_absentees(meeting) && clock_now() < deadline) serve_one(meeting, deadline);
}

static ncclResult_t prepare(struct meeting *meeting, struct unique_id *id,
                            struct port_range ports) {
  struct roster *roster = &meeting->roster;
  TRY(random_fill(&meeting->welcome, sizeof meeting->welcome));
  TRY(gate_open(&meeting->gate, &id->contact, ports, &id->token));
  TRY(bell_open(&meeting->spare));
  TRY(poller_open(&roster->poller));
  TRY(poller_add(roster->poller, meeting->bell, &meeting->bell));
  return poller_add(roster->poller, gate_descriptor(meeting->gate), &meeting->gate);
}

ncclResult_t meeting_open(struct meeting **meeting, struct unique_id *id, struct port_range ports,
                          int bell, const char *excuse) {
  *meeting = malloc(sizeof **meeting);
  if (!*meeting) return error_system("cannot allocate the meeting point");
  **meeting = (struct meeting){.bell = bell,
                               .excuse = excuse,
                               .spare = -1,
                               .fixed = id->fixed,
                               .roster.poller = -1,
                               .holder = meeting_this_process(-1),
                               .failed_at = NEVER};
  ncclResult_t result = prepare(*meeting, id, ports);
  if (result == ncclSuccess) return result;
  meeting_close(*meeting);
  *meeting = NULL;
  return result;
}

void meeting_close(struct meeting *meeting) {
  if (!meeting) return;
  gate_close(meeting->gate);
  meeting_answer_free(&meeting->answer);
  roster_free(&meeting->roster);
  descriptor_close(&meeting->spare);
  free(meeting);
}

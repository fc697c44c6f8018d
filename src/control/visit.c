#include "control/visit.h"

#include <poll.h>
#include <string.h>

#include "base/clock.h"
#include "control/version.h"
#include "control/visit_listen.h"
#include "os/descriptor.h"
#include "os/dial.h"

/* For a rank that will fail whatever it hears. */
#define BRIEF_WAIT (1500 * MILLISECOND)

/* The meeting point knows who is late, so a rank gives it this long to speak first. */
#define HEAD_START (2 * SECOND)

/* A rank's peers may see it die a moment before the meeting point does, which can say more. */
#define CAUSE_DELAY (500 * MILLISECOND)

#define LONGEST_PAUSE (50 * MILLISECOND)

/* A gate that is flooded by strangers may drop a rightful caller, but hardly this many times. */
enum { MAX_DROPS = 3 };

/* The first message of a visit. It starts with the introduction. */
struct opening {
  enum meeting_kind kind;
  struct meeting_introduction *message;
  size_t bytes;
};

struct approach {
  struct visit *visit;
  const struct visit_term *term;
};

static ncclResult_t keep_term(void *context) {
  const struct approach *approach = context;
  return visit_check_term(approach->visit, approach->term);
}

static ncclResult_t dial_meeting(struct visit *visit, bool is_last_words,
                                 const struct visit_term *term) {
  /* A rank in trouble may have no settings, or ones that select no interface. */
  if (visit->network.count == 0) visit_survey(visit, &(struct settings){.timeout = NEVER});
  struct approach approach = {visit, term};
  struct dial dial = {.contact = &visit->id.contact,
                      .network = &visit->network,
                      .token = visit->id.token,
                      .patience = visit_patience(visit, term->deadline),
                      .is_given = visit->id.fixed,
                      .is_last_words = is_last_words,
                      .on_wait = keep_term,
                      .context = &approach,
                      .watched = -1};
  return dial_contact(&dial, &visit->fd);
}

/* One attempt to be seated. ncclRemoteError means that another might succeed. */
static ncclResult_t knock(struct visit *visit, struct opening opening,
                          const struct visit_term *term) {
  TRY(dial_meeting(visit, opening.kind == MEETING_TROUBLE, term));
  visit->venue = venue_enter(&visit->id);
  *opening.message = visit->introduction;
  opening.message->holds_meeting = visit->venue != NULL;
  meeting_send(visit->fd, opening.kind, opening.message, opening.bytes);
  ncclResult_t result = visit_listen(visit, MEETING_SEATED, NULL, sizeof visit->holder, term);
  if (result == ncclSuccess) return result;
  descriptor_close(&visit->fd);
  venue_leave(visit->venue);
  visit->venue = NULL;
  return result;
}

/* For a rank that lacks the means even to dial, and that the others would await for ever. */
static void abandon_own_meeting(struct visit *visit) {
  visit->venue = venue_enter(&visit->id);
  if (visit->venue) venue_abandon(visit->venue, error_text());
}

static void keep_rebuff(struct visit *visit, const struct visit_term *term) {
  if (clock_now() < term->deadline)
    text_copy_lines(visit->rebuff, sizeof visit->rebuff, error_text(), ERROR_TEXT_BYTES);
}

/* The meeting point of a minted id listened before the id existed, so its absence is final. */
static ncclResult_t reach_maker(struct visit *visit, struct opening opening,
                                const struct visit_term *term) {
  for (int attempt = 0; attempt < MAX_DROPS; attempt++) {
    ncclResult_t result = knock(visit, opening, term);
    if (result == ncclSystemError) abandon_own_meeting(visit);
    if (result != ncclRemoteError) return result;
    keep_rebuff(visit, term);
    TRY(visit_check_cancel(visit));
    if (clock_now() >= term->deadline) return visit_check_term(visit, term);
  }
  if (visit->id.version != version_wire()) {
    return error_set(
        ncclInvalidUsage,
        "the unique id was made with Lockstep's wire version %u, and this rank has version %u\n"
        "  Make every process load the same release of libnccl.so.2.",
        visit->id.version, version_wire());
  }
  return error_set(ncclRemoteError,
                   "rank %d cannot reach the meeting point that the unique id names: %s\n"
                   "  The id has already been used, or the process that made it has exited, or "
                   "cannot be reached from here (see NCCL_SOCKET_IFNAME).\n"
                   "  An id serves one communicator, and its maker must live until init ends.",
                   visit->introduction.process.rank, error_text());
}

static ncclResult_t reach_rank_zero(struct visit *visit, struct opening opening,
                                    const struct visit_term *term) {
  for (int64_t pause = 100 * MICROSECOND;; pause = clock_earlier(2 * pause, LONGEST_PAUSE)) {
    ncclResult_t result = knock(visit, opening, term);
    if (result != ncclRemoteError) return result;
    keep_rebuff(visit, term);
    TRY(visit_check_term(visit, term));
    clock_sleep(pause);
  }
}

/* If the address is taken, it may be by another rank 0, whose meeting can then name both. */
static ncclResult_t be_rank_zero(struct visit *visit, struct opening opening,
                                 const struct visit_term *term) {
  struct visit_term brief = visit_term_from(clock_now(), BRIEF_WAIT);
  brief.deadline = clock_earlier(brief.deadline, term->deadline);
  struct cause refusal;
  do {
    ncclResult_t result = venue_open(&visit->id, visit->network.ports);
    if (result == ncclSuccess) return reach_maker(visit, opening, term);
    error_save(&refusal, result);
    if (knock(visit, opening, &brief) == ncclSuccess) return ncclSuccess;
    TRY(visit_check_cancel(visit));
    clock_sleep(LONGEST_PAUSE);
  } while (clock_now() < brief.deadline);
  return error_set(
      refusal.result,
      "rank 0 cannot open the meeting point of NCCL_COMM_ID: %s\n"
      "  It needs a free port on rank 0's own host. Is there a duplicate rank 0, or another job?",
      refusal.text);
}

static ncclResult_t begin(struct visit *visit, struct opening opening, int64_t timeout) {
  struct visit_term term = visit_term_from(clock_now(), timeout);
  if (!visit->id.fixed) return reach_maker(visit, opening, &term);
  if (visit->introduction.process.rank == 0) return be_rank_zero(visit, opening, &term);
  return reach_rank_zero(visit, opening, &term);
}

void visit_prepare(struct visit *visit, const struct unique_id *id, int rank, int rank_count,
                   int64_t timeout, struct lookout lookout) {
  *visit = (struct visit){.id = *id, .timeout = timeout, .lookout = lookout, .fd = -1};
  visit->introduction = (struct meeting_introduction){
      .version = version_wire(), .rank_count = rank_count, .process = meeting_this_process(rank)};
}

ncclResult_t visit_survey(struct visit *visit, const struct settings *settings) {
  union address meeting[CONTACT_MAX_ADDRESSES];
  contact_list(&visit->id.contact, meeting);
  return interface_survey(&visit->network, settings, visit->id.fixed ? meeting : NULL);
}

ncclResult_t visit_greet(struct visit *visit, const struct settings *settings) {
  struct meeting_greeting greeting = {.timeout = visit->timeout};
  memcpy(greeting.terms, settings->terms, sizeof greeting.terms);
  struct opening opening = {MEETING_GREETING, &greeting.introduction, sizeof greeting};
  return begin(visit, opening, visit->timeout);
}

void visit_hurry(struct visit *visit) {
  visit->lookout.cancel = -1;
  visit->hurries = true;
}

ncclResult_t visit_bring_trouble(struct visit *visit, const struct cause *cause) {
  visit->lookout.check = NULL;
  struct meeting_trouble trouble = {.cause = *cause};
  struct opening opening = {MEETING_TROUBLE, &trouble.introduction, sizeof trouble};
  if (!visit->hurries && visit_check_cancel(visit) == ncclSuccess) {
    ncclResult_t result = begin(visit, opening, BRIEF_WAIT);
    if (result == ncclSuccess || visit_check_cancel(visit) == ncclSuccess) return result;
  }
  visit_hurry(visit);
  return begin(visit, opening, LOOKOUT_FAREWELL);
}

ncclResult_t visit_await(struct visit *visit, enum meeting_kind kind, void *answer, size_t bytes) {
  if (visit->ending.result != ncclSuccess) return error_restore(&visit->ending);
  struct visit_term term = visit_term_from(clock_now() + HEAD_START, visit->timeout);
  visit->warned = false;
  ncclResult_t result = visit_listen(visit, kind, answer, bytes, &term);
  if (result == ncclSuccess || visit->lookout_failed) return result;
  TRY(visit_check_cancel(visit));
  error_save(&visit->ending, result);
  return result;
}

ncclResult_t visit_note_wait(struct visit *visit) {
  TRY(visit_check_cancel(visit));
  meeting_send(visit->fd, MEETING_CONNECTING, NULL, 0);
  return visit_await(visit, MEETING_CONNECTING, NULL, 0);
}

ncclResult_t visit_report(struct visit *visit, const struct cause *cause) {
  if (visit->ending.result != ncclSuccess) return error_restore(&visit->ending);
  if (cause->result == ncclRemoteError && !visit->lookout_failed)
    socket_wait(visit->fd, POLLIN, visit_patience(visit, clock_now() + CAUSE_DELAY));
  /* A meeting point that is gone before it could hear of this failure is the earlier cause. */
  bool alarmed = visit_has_input(visit);
  meeting_send(visit->fd, MEETING_FAILURE, cause, sizeof *cause);
  struct visit_term term = visit_term_from(clock_now(), BRIEF_WAIT);
  ncclResult_t result = visit_listen(visit, MEETING_VERDICT, NULL, sizeof *cause, &term);
  return alarmed || visit->ending.result != ncclSuccess ? result : error_restore(cause);
}

void visit_end(struct visit *visit) {
  descriptor_close(&visit->fd);
  if (!visit->venue) return;
  struct cause kept;
  error_save(&kept, ncclSuccess);
  if (visit->hurries || venue_await(visit->venue, visit_patience(visit, NEVER)) != ncclSuccess)
    venue_await(visit->venue, (struct patience){-1, clock_now() + LOOKOUT_FAREWELL});
  venue_leave(visit->venue);
  visit->venue = NULL;
  error_restore(&kept);
}

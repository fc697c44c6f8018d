#include "control/visit_listen.h"

#include <poll.h>
#include <string.h>

#include "base/clock.h"
#include "os/gate.h"

#define LOOKOUT_INTERVAL (500 * MILLISECOND)

struct visit_term visit_term_from(int64_t start, int64_t timeout) {
  return (struct visit_term){start + MEETING_LATE_SECONDS * SECOND, clock_after(start, timeout)};
}

struct patience visit_patience(const struct visit *visit, int64_t deadline) {
  return (struct patience){.cancel = visit->lookout.cancel, .deadline = deadline};
}

ncclResult_t visit_check_cancel(const struct visit *visit) {
  if (socket_check_patience(visit_patience(visit, NEVER)) == ncclSuccess) return ncclSuccess;
  return error_set(ncclRemoteError, "its program called ncclCommAbort");
}

/* Describes the silence as the thread's error. */
static ncclResult_t describe_silence(const struct visit *visit) {
  char address[ADDRESS_TEXT_BYTES];
  contact_text(&visit->id.contact, address);
  if (visit->holder.pid) {
    return error_set(ncclRemoteError,
                     "the meeting point (host %s, pid %d)\n  Is that process stopped?",
                     visit->holder.host, visit->holder.pid);
  }
  if (visit->id.fixed) {
    return error_set(ncclRemoteError,
                     "rank 0 at %s (NCCL_COMM_ID): %s\n"
                     "  Has it started, with the same NCCL_COMM_ID, LOCKSTEP_SECRET and library?",
                     address, visit->rebuff[0] ? visit->rebuff : "no answer");
  }
  return error_set(ncclRemoteError,
                   "the process that made the unique id, at %s: %s\n"
                   "  Is it stopped, or behind a firewall?",
                   address, visit->rebuff[0] ? visit->rebuff : "no answer");
}

ncclResult_t visit_check_term(struct visit *visit, const struct visit_term *term) {
  TRY(visit_check_cancel(visit));
  int64_t now = clock_now();
  int rank = visit->introduction.process.rank;
  if (now >= term->deadline) {
    describe_silence(visit);
    return error_set(ncclRemoteError,
                     "init timed out (LOCKSTEP_TIMEOUT) on rank %d, waiting for %s", rank,
                     error_text());
  }
  if (now >= term->warning && !visit->warned) {
    visit->warned = true;
    describe_silence(visit);
    log_warn("rank %d has waited %d s in init, and goes on waiting, for %s", rank,
             MEETING_LATE_SECONDS, error_text());
  }
  return ncclSuccess;
}

bool visit_has_input(const struct visit *visit) {
  return poll(&(struct pollfd){.fd = visit->fd, .events = POLLIN}, 1, 0) > 0;
}

/* What the meeting point has said meanwhile may be the cause of what the lookout sees. */
static ncclResult_t look_out(struct visit *visit) {
  ncclResult_t result = visit->lookout.check(visit->lookout.context);
  if (result == ncclSuccess || visit_has_input(visit)) return ncclSuccess;
  visit->lookout_failed = true;
  return result;
}

static ncclResult_t wait_for_input(struct visit *visit, const struct visit_term *term) {
  for (;;) {
    bool looks_out = visit->lookout.check && visit->holder.pid;
    int64_t next = clock_earlier(visit->warned ? NEVER : term->warning, term->deadline);
    if (looks_out) next = clock_earlier(next, clock_now() + LOOKOUT_INTERVAL);
    ncclResult_t result = socket_wait(visit->fd, POLLIN, visit_patience(visit, next));
    if (result != ncclRemoteError) return result;
    TRY(visit_check_term(visit, term));
    if (looks_out) TRY(look_out(visit));
  }
}

static ncclResult_t report_holder_lost(const struct visit *visit) {
  char who[4 * LOG_HOST_BYTES];
  struct text text = text_begin(who, sizeof who);
  if (visit->holder.rank >= 0) {
    meeting_add_process(&text, &visit->holder);
  } else {
    text_add(&text, "the process that opened the meeting point (host %s, pid %d)",
             visit->holder.host, visit->holder.pid);
  }
  return error_set(ncclRemoteError,
                   "%s exited or lost its connection during init\n"
                   "  It holds the meeting point, and must live until all ranks have left init.",
                   who);
}

static ncclResult_t receive(struct visit *visit, void *data, size_t bytes,
                            const struct visit_term *term) {
  ncclResult_t result =
      socket_receive(visit->fd, data, bytes, NULL, visit_patience(visit, term->deadline));
  return result == ncclRemoteError && visit->holder.pid ? report_holder_lost(visit) : result;
}

static ncclResult_t take_verdict(struct visit *visit, const struct visit_term *term) {
  struct cause verdict;
  TRY(receive(visit, &verdict, sizeof verdict, term));
  meeting_clean_cause(&verdict);
  visit->ending = verdict;
  return error_restore(&verdict);
}

static ncclResult_t take_holder(struct visit *visit, const struct visit_term *term) {
  struct meeting_process holder;
  TRY(receive(visit, &holder, sizeof holder, term));
  meeting_clean_process(&holder);
  visit->holder = holder;
  return ncclSuccess;
}

static ncclResult_t take_warning(struct visit *visit, size_t bytes, const struct visit_term *term) {
  char warning[ERROR_TEXT_BYTES];
  TRY(receive(visit, warning, bytes, term));
  text_copy_lines(warning, sizeof warning, warning, bytes);
  if (warning[0]) log_warn("%s", warning);
  visit->warned = true;
  return ncclSuccess;
}

static ncclResult_t discard(struct visit *visit, size_t bytes, const struct visit_term *term) {
  char bin[1024];
  for (; bytes > sizeof bin; bytes -= sizeof bin) TRY(receive(visit, bin, sizeof bin, term));
  return receive(visit, bin, bytes, term);
}

/* A minted id's port may have passed to another job, which reach_maker explains. */
static ncclResult_t report_refusal(const struct visit *visit) {
  char address[ADDRESS_TEXT_BYTES];
  contact_text(&visit->id.contact, address);
  if (!visit->id.fixed) return error_set(ncclRemoteError, "%s now serves another id", address);
  return error_set(ncclInvalidUsage,
                   "rank %d was refused at %s (NCCL_COMM_ID), which has another LOCKSTEP_SECRET\n"
                   "  Set it alike on every rank, and give each job a port of its own.",
                   visit->introduction.process.rank, address);
}

static bool is(struct meeting_header header, enum meeting_kind kind, size_t bytes) {
  return header.kind == kind && header.bytes == bytes;
}

ncclResult_t visit_listen(struct visit *visit, enum meeting_kind kind, void *answer, size_t bytes,
                          const struct visit_term *term) {
  for (;;) {
    struct meeting_header header;
    TRY(wait_for_input(visit, term));
    TRY(receive(visit, &header, sizeof header, term));
    if (memcmp(&header, GATE_REFUSAL, sizeof header) == 0) return report_refusal(visit);
    if (is(header, MEETING_VERDICT, sizeof(struct cause))) return take_verdict(visit, term);
    if (is(header, MEETING_SEATED, sizeof visit->holder)) {
      TRY(take_holder(visit, term));
      if (kind == MEETING_SEATED) return ncclSuccess;
    } else if (header.kind == MEETING_LATE && header.bytes < ERROR_TEXT_BYTES) {
      TRY(take_warning(visit, header.bytes, term));
    } else if (is(header, kind, bytes)) {
      return receive(visit, answer, bytes, term);
    } else if (kind == MEETING_VERDICT) {
      /* It answers what this rank asked before it failed. */
      TRY(discard(visit, header.bytes, term));
    } else {
      return error_set(ncclRemoteError, "what answers is not a meeting point of Lockstep's");
    }
  }
}

#include "comm/ending.h"

#include "base/clock.h"
#include "comm/announce.h"
#include "comm/build.h"
#include "comm/group.h"
#include "comm/late.h"
#include "comm/life.h"
#include "comm/standing.h"
#include "control/porter.h"
#include "host/backoff.h"
#include "os/thread.h"

/* A kernel leaves within milliseconds, unless it is queued behind other work. */
#define HALT_PATIENCE (500 * MILLISECOND)
#define EXIT_PATIENCE (2 * SECOND)

static void await(const struct ncclComm *comm, bool (*condition)(const struct ncclComm *),
                  int64_t deadline) {
  struct backoff backoff = {0};
  while (!condition(comm) && clock_now() < deadline) backoff_pause(&backoff, true);
}

static bool is_broken(const struct ncclComm *comm) {
  return comm->is_halted || monitor_result(comm->monitor) != ncclSuccess;
}

static bool is_done_delivering(const struct ncclComm *comm) {
  if (!comm->proxy || is_broken(comm)) return true;
  proxy_turn(comm->proxy);
  return proxy_is_flushed(comm->proxy, true);
}

/* No executor shows a wait for the proxy alone, so this does. */
static void await_work(const struct ncclComm *comm) {
  struct backoff backoff = {0};
  struct vigil vigil = {0};
  while (!is_broken(comm)) {
    bool is_idle = life_is_idle(comm);
    if (is_idle && is_done_delivering(comm)) return;
    if (backoff_pause(&backoff, true) && is_idle)
      vigil_show(&vigil, &comm_status(comm)->flushing, false);
  }
}

static bool is_unoccupied(const struct ncclComm *comm) {
  return !life_is_occupied(comm);
}

void ending_await_chores(const struct ncclComm *comm) {
  await(comm, is_unoccupied, NEVER);
}

ncclResult_t ending_drain(const struct ncclComm *comm) {
  if (comm->is_halted) return ncclSuccess;
  await_work(comm);
  TRY(monitor_result(comm->monitor));
  if (!comm->is_halted) return ncclSuccess;
  return error_publish(
      error_set(ncclInvalidUsage, "the communicator was aborted before its calls had finished"));
}

static void tell_calls_to_leave(struct ncclComm *comm) {
  if (!comm->is_halted) monitor_note_abort(comm->monitor);
  comm->is_halted = true;
  word_store(&comm_status(comm)->command, COMMAND_LEAVE);
  porter_cancel(comm->porter);
}

static void halt(struct ncclComm *comm) {
  tell_calls_to_leave(comm);
  await(comm, life_is_idle, clock_now() + HALT_PATIENCE);
}

static void hang_up(struct ncclComm *comm, enum departure departure) {
  comm->departure = departure;
  build_hang_up(comm);
}

void ending_halt(struct ncclComm *comm) {
  halt(comm);
  hang_up(comm, DEPARTURE_REVOKED);
}

/* Asked when the call is made, and again when it runs, since a group may hold two. */
static ncclResult_t check_not_closed(const struct chore *chore) {
  enum standing standing = chore->comm->standing;
  if (standing == STANDING_OPEN) return ncclSuccess;
  return error_set(ncclInvalidArgument, "%s: the communicator has already been %s", chore->function,
                   standing == STANDING_REVOKED ? "revoked" : "finalized");
}

static ncclResult_t submit_closing(const struct chore *chore) {
  ncclResult_t result = check_not_closed(chore);
  return result == ncclSuccess ? group_chore(chore) : group_refuse(result);
}

static ncclResult_t finalize(const struct chore *chore) {
  TRY(error_publish(check_not_closed(chore)));
  TRY(ending_drain(chore->comm));
  hang_up(chore->comm, DEPARTURE_FINALIZED);
  chore->comm->standing = STANDING_FINALIZED;
  return ncclSuccess;
}

ncclResult_t ending_finalize(struct ncclComm *comm) {
  ncclResult_t result = error_within("ncclCommFinalize", standing_check_verdict(comm));
  if (result != ncclSuccess) return group_refuse(result);
  return submit_closing(&(struct chore){.function = "ncclCommFinalize",
                                        .comm = comm,
                                        .run = finalize,
                                        .follows_calls = true,
                                        .may_go_on = true});
}

static ncclResult_t revoke_comm(const struct chore *chore) {
  struct ncclComm *comm = chore->comm;
  TRY(error_publish(check_not_closed(chore)));
  ending_halt(comm);
  standing_forgive(comm);
  comm->standing = STANDING_REVOKED;
  life_log(comm, chore->function, "Revoke COMPLETE");
  return ncclSuccess;
}

ncclResult_t ending_revoke(struct ncclComm *comm) {
  return submit_closing(
      &(struct chore){.function = "ncclCommRevoke", .comm = comm, .run = revoke_comm});
}

static ncclResult_t destroy(const struct chore *chore) {
  struct ncclComm *comm = chore->comm;
  ending_await_chores(comm);
  if (comm->magic != COMM_MAGIC) return ncclSuccess;
  announce_destroy(&comm->settings);
  TRY(error_publish(error_within(chore->function, standing_check_verdict(comm))));
  TRY(ending_drain(comm));
  if (!life_disown(comm)) return ncclSuccess;
  life_log(comm, chore->function, "Destroy COMPLETE");
  comm->departure = DEPARTURE_DESTROYED;
  life_release(comm);
  return ncclSuccess;
}

ncclResult_t ending_destroy(struct ncclComm *comm) {
  return group_chore(&(struct chore){.function = "ncclCommDestroy",
                                     .comm = comm,
                                     .run = destroy,
                                     .follows_calls = true,
                                     .frees = true});
}

/* An init that blocks another thread may still be using the communicator, which it holds. */
static void free_aborted(const struct chore *chore) {
  struct ncclComm *comm = chore->comm;
  ending_await_chores(comm);
  if (comm->standing != STANDING_FORMING) {
    halt(comm);
    life_log(comm, chore->function, "Abort COMPLETE");
  }
  life_release(comm);
}

static ncclResult_t finish_abort(const struct chore *chore) {
  free_aborted(chore);
  return ncclSuccess;
}

ncclResult_t ending_abort(struct ncclComm *comm) {
  if (!life_disown(comm)) return ncclSuccess;
  bell_ring(comm->alarm);
  if (comm->standing != STANDING_FORMING) tell_calls_to_leave(comm);
  return group_chore(&(struct chore){.function = "ncclCommAbort",
                                     .comm = comm,
                                     .run = finish_abort,
                                     .drop = free_aborted,
                                     .follows_calls = true,
                                     .frees = true});
}

static void deliver(const struct ncclComm *comm, void *deadline) {
  await(comm, is_done_delivering, *(const int64_t *)deadline);
  await(comm, late_is_idle, *(const int64_t *)deadline);
  monitor_announce_exit(comm->monitor);
}

/* Programs often exit without a Destroy, when their last call's data may still be with the proxy.
 */
__attribute__((destructor)) static void deliver_at_exit(void) {
  int64_t deadline = clock_now() + EXIT_PATIENCE;
  life_visit_all(deliver, &deadline);
}

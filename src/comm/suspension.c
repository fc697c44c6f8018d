#include "comm/suspension.h"

#include "comm/ending.h"
#include "comm/group.h"
#include "comm/mail.h"
#include "comm/reunion.h"
#include "comm/standing.h"
#include "control/porter.h"
#include "device/executor.h"
#include "os/descriptor.h"

enum { PAIR_CONNECTIONS = 2 };

/* Finds the connections with `rank`, for collectives and for transfers, that are in GPU memory. */
static int find_connections(struct ncclComm *comm, uint32_t rank,
                            struct connection *found[PAIR_CONNECTIONS]) {
  if (!mail_is_near(comm, rank)) return 0;
  int count = 0;
  for (uint32_t peer = 0; peer < comm->peers.count; peer++) {
    struct connection *connection = &comm->connections[peer];
    if (comm->peers.ranks[peer] == rank && connection->transport->suspend)
      found[count++] = connection;
  }
  struct connection *connection = &comm->mail->pairs[rank].connection;
  if (connection->transport && connection->transport->suspend) found[count++] = connection;
  return count;
}

uint64_t suspension_released_bytes(struct ncclComm *comm) {
  uint64_t bytes = 0;
  struct connection *found[PAIR_CONNECTIONS];
  for (uint32_t rank = 0; rank < comm->ranks; rank++) {
    int count = find_connections(comm, rank, found);
    for (int i = 0; i < count; i++) bytes += found[i]->transport->gpu_bytes(found[i]);
  }
  return bytes;
}

uint64_t suspension_kept_bytes(const struct ncclComm *comm) {
  return ON_GPU(comm->gpu) ? device_gpu_bytes(comm->device) + mail_gpu_bytes(comm) : 0;
}

typedef ncclResult_t pair_step(struct ncclComm *comm, uint32_t rank, int cancel);

static ncclResult_t suspend_pair(struct ncclComm *comm, uint32_t rank, int) {
  struct connection *found[PAIR_CONNECTIONS];
  int count = find_connections(comm, rank, found);
  for (int i = 0; i < count; i++) TRY(found[i]->transport->suspend(found[i]));
  return ncclSuccess;
}

static ncclResult_t resume_pair(struct ncclComm *comm, uint32_t rank, int cancel) {
  struct connection *found[PAIR_CONNECTIONS];
  int count = find_connections(comm, rank, found);
  if (count == 0) return ncclSuccess;
  struct handshake handshake;
  TRY(porter_meet(comm->porter, rank, ERRAND_RESUME, cancel, &handshake));
  ncclResult_t result = ncclSuccess;
  for (int i = 0; i < count && result == ncclSuccess; i++)
    result = handshake_agree(&handshake, found[i]->transport->resume(found[i], &handshake));
  descriptor_close(&handshake.control);
  return result;
}

/* All ranks take their pairs in the same order, so the lowest unfinished pair can always go on. */
static ncclResult_t step_all_pairs(struct ncclComm *comm, pair_step *step, int cancel) {
  if (!ON_GPU(comm->gpu)) return ncclSuccess;
  struct gpu_visit visit;
  TRY(gpu_enter(comm->gpu, &visit));
  ncclResult_t result = ncclSuccess;
  for (uint32_t rank = 0; rank < comm->ranks && result == ncclSuccess; rank++)
    result = step(comm, rank, cancel);
  gpu_leave(visit);
  return result;
}

/* The meeting shows that no rank still writes to a link, and its end that all links are done. After
 * a failure between the two, links may lack their memory, so nothing may be launched again. */
static ncclResult_t change(const struct chore *chore, pair_step *step, bool suspends) {
  struct ncclComm *comm = chore->comm;
  struct bootstrap *bootstrap = NULL;
  TRY(error_publish(reunion_meet_all(comm, chore->function, NULL, comm->alarm, &bootstrap)));
  comm->is_suspended = true;
  ncclResult_t result =
      bootstrap_finish(bootstrap, step_all_pairs(comm, step, bootstrap_alarm(bootstrap)));
  if (result == ncclSuccess) {
    comm->is_suspended = suspends;
  } else {
    monitor_fail(comm->monitor, error_within(chore->function, result));
  }
  return result;
}

static ncclResult_t check_open(const char *function, const struct ncclComm *comm) {
  return error_within(function, standing_check_open(comm));
}

static ncclResult_t check_suspended(const char *function, const struct ncclComm *comm) {
  if (comm->is_suspended && !comm->is_halted && comm->standing == STANDING_OPEN) return ncclSuccess;
  TRY(check_open(function, comm));
  return error_set(ncclInvalidUsage, "%s: the communicator is not suspended", function);
}

/* Both check again, since a group may hold more than one. */
static ncclResult_t suspend(const struct chore *chore) {
  TRY(error_publish(check_open(chore->function, chore->comm)));
  TRY(ending_drain(chore->comm));
  return change(chore, suspend_pair, true);
}

static ncclResult_t resume(const struct chore *chore) {
  TRY(error_publish(check_suspended(chore->function, chore->comm)));
  TRY(monitor_result(chore->comm->monitor));
  return change(chore, resume_pair, false);
}

ncclResult_t suspension_begin(struct ncclComm *comm) {
  struct chore chore = {
      .function = "ncclCommSuspend", .comm = comm, .run = suspend, .follows_calls = true};
  ncclResult_t result = check_open(chore.function, comm);
  return result == ncclSuccess ? group_chore(&chore) : group_refuse(result);
}

ncclResult_t suspension_end(struct ncclComm *comm) {
  struct chore chore = {.function = "ncclCommResume", .comm = comm, .run = resume};
  ncclResult_t result = check_suspended(chore.function, comm);
  return result == ncclSuccess ? group_chore(&chore) : group_refuse(result);
}

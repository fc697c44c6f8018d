#include "comm/late.h"

#include "base/clock.h"
#include "base/error.h"
#include "comm/connect.h"
#include "control/porter.h"
#include "os/descriptor.h"

enum answer { ANSWER_YES, ANSWER_WAIT_FOR_MY_CALL, ANSWER_BROKEN };

static bool change_state(struct pair *pair, enum pair_state from, enum pair_state to) {
  return atomic_compare_exchange_strong(&pair->state, &from, to);
}

static ncclResult_t connect_on_device(struct ncclComm *comm, struct handshake *handshake) {
  struct gpu_visit visit;
  TRY(gpu_enter(comm->gpu, &visit));
  ncclResult_t result = connect_late(comm, handshake);
  gpu_leave(visit);
  return result;
}

/* A link that failed keeps its memory until the end, since freeing that may wait for the GPU. */
static ncclResult_t link_pair(struct ncclComm *comm, struct handshake *handshake) {
  struct pair *pair = &comm->mail->pairs[handshake->peer];
  ncclResult_t result = connect_on_device(comm, handshake);
  if (result == ncclSuccess) result = connect_watch_pair(comm, handshake->peer, handshake->control);
  if (result == ncclSuccess) {
    pair->control = handshake->control;
    handshake->control = -1;
  } else if (pair->connection.state && pair->connection.transport->hang_up) {
    pair->connection.transport->hang_up(&pair->connection);
  }
  pair->state = result == ncclSuccess ? PAIR_LINKED : PAIR_BROKEN;
  return result;
}

/* If both ranks call at once, the lower one's call wins. */
void late_serve(void *context, struct handshake *handshake) {
  struct ncclComm *comm = context;
  struct pair *pair = &comm->mail->pairs[handshake->peer];
  bool accepts = false;
  for (enum pair_state state = pair->state;
       !accepts &&
       (state == PAIR_APART || (state == PAIR_DIALLING && handshake->peer < comm->rank));
       state = pair->state) {
    accepts = change_state(pair, state, PAIR_SERVING);
  }
  uint32_t answer = pair->state == PAIR_BROKEN ? ANSWER_BROKEN : ANSWER_WAIT_FOR_MY_CALL;
  if (accepts) answer = ANSWER_YES;
  /* A caller that has gone fails the handshake too, and one that is still there reports it. */
  socket_send(handshake->control, &answer, sizeof answer, -1, handshake_patience(handshake));
  if (accepts) link_pair(comm, handshake);
}

static ncclResult_t report_broken(const struct ncclComm *comm, uint32_t rank) {
  const struct profile *profile = &comm->profiles[rank];
  return error_set(ncclRemoteError,
                   "its link with rank %u (host %s, pid %d) could not be made. That rank's output "
                   "should say why.",
                   rank, profile->host_name, profile->pid);
}

static ncclResult_t dial(struct ncclComm *comm, uint32_t rank) {
  int alarm = porter_alarm(comm->porter);
  struct handshake handshake;
  uint32_t answer = ANSWER_BROKEN;
  TRY(porter_call(comm->porter, rank, ERRAND_LINK, alarm, &handshake));
  socket_receive(handshake.control, &answer, sizeof answer, NULL, (struct patience){alarm, NEVER});
  ncclResult_t result = ncclSuccess;
  if (answer == ANSWER_YES) {
    result = link_pair(comm, &handshake);
  } else if (answer != ANSWER_WAIT_FOR_MY_CALL) {
    result = report_broken(comm, rank);
  }
  descriptor_close(&handshake.control);
  return result;
}

/* A rank that was told to wait dials again, so that it notices if the peer goes meanwhile. A call
 * may also fail because the peer has linked, sent and left in the meantime, which is no fault. */
static ncclResult_t reach(struct ncclComm *comm, uint32_t rank) {
  struct pair *pair = &comm->mail->pairs[rank];
  while (pair->state != PAIR_LINKED) {
    if (pair->state == PAIR_BROKEN) return report_broken(comm, rank);
    if (change_state(pair, PAIR_APART, PAIR_DIALLING)) {
      ncclResult_t result = dial(comm, rank);
      change_state(pair, PAIR_DIALLING, result == ncclSuccess ? PAIR_APART : PAIR_BROKEN);
      if (result != ncclSuccess && pair->state == PAIR_BROKEN) return result;
    }
    if (pair->state == PAIR_LINKED) break;
    TRY(socket_check_patience((struct patience){porter_alarm(comm->porter), NEVER}));
    clock_sleep(MILLISECOND);
  }
  return ncclSuccess;
}

bool late_is_idle(const struct ncclComm *comm) {
  for (uint32_t rank = 0; rank < comm->ranks; rank++) {
    if (comm->mail->pairs[rank].state == PAIR_SERVING) return false;
  }
  return true;
}

ncclResult_t late_link(struct ncclComm *comm, const struct manifest *manifest) {
  for (uint32_t i = 0; i < manifest->route_count; i++) TRY(reach(comm, manifest->routes[i].rank));
  return ncclSuccess;
}

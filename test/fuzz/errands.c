/* A porter, whose callers show any card and ask anything: about a child communicator, for a test
 * of a link, or for `lockstep status`, which the desk hands to the same clerk. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "comm/family.h"
#include "control/bootstrap.h"
#include "control/desk.h"
#include "control/porter.h"
#include "os/descriptor.h"
#include "os/thread.h"
#include "stage.h"

enum { RANKS = 3, JOB = 1 };

static const uint32_t MEMBERS[RANKS] = {0, 1, 2};
static const struct reunion REUNIONS[] = {{"ncclCommSplit", MEMBERS, RANKS, 0},
                                          {"ncclCommShrink", MEMBERS, RANKS - 1, 0}};

static struct ncclComm comm;
static void *(*keep_gate)(void *);
static int caller = -1;
static enum errand errand;

static void ask_about_child(void) {
  struct family_question question = family_question(&REUNIONS[stage_pick(2)], stage_pick(2));
  question.place = stage_pick(RANKS);
  stage_send(caller, &question, sizeof question);
}

static void ask_for_status(void) {
  struct desk_request request = {DESK_MAGIC, 1000, stage_pick(3), {{JOB, stage_pick(RANKS + 1)}}};
  stage_send(caller, &request, sizeof request);
}

static void hear_answer(void) {
  char welcome;
  union {
    struct family_answer child;
    char status[4096];
  } answer = {.status = ""};
  recv(caller, &welcome, 1, 0);
  recv(caller, &answer, sizeof answer - 1, 0);
  if (errand == ERRAND_STATUS) stage_check_text(answer.status);
  if (errand == ERRAND_CHILD) stage_check_text(answer.child.trouble.text);
  close(caller);
  caller = -1;
}

static void act_as_program(void) {
  const struct reunion *reunion = &REUNIONS[stage_pick(2)];
  bool was_kept;
  switch (stage_pick(8)) {
    case 1: family_await(comm.family, reunion); break;
    case 2: stage_check_result(family_check(comm.family)); break;
    case 3:
      family_keep_refusal(comm.family, reunion->function, error_set(ncclInvalidArgument, "no"));
      break;
    case 4: family_drop_refusal(comm.family, reunion, &was_kept); break;
    default: break;
  }
}

/* The porter waits only for the rest of a request. */
static void turn(void) {
  if (stage_pick(2)) {
    stage_pass_time();
  } else {
    shutdown(caller, SHUT_WR);
  }
}

#pragma GCC diagnostic ignored "-Wunused-parameter"

/* The gate has a target of its own. */
WRAP(ncclResult_t, gate_accept, struct gate *gate, struct patience patience, int *fd,
     uint32_t *card) {
  if (caller >= 0) hear_answer();
  if (stage_is_spent()) {
    bell_ring(patience.cancel);
    return ncclRemoteError;
  }
  act_as_program();
  *card = stage_pick(RANKS * ERRAND_COUNT);
  stage_spoil(card, sizeof *card);
  errand = *card % ERRAND_COUNT;
  stage_pair(fd, &caller);
  *fd = descriptor_own(*fd);
  switch (errand) {
    case ERRAND_CHILD: ask_about_child(); break;
    case ERRAND_STATUS: ask_for_status(); break;
    default: stage_send(caller, (char[64]){0}, 64);
  }
  return ncclSuccess;
}

/* An errand's thread does its work at once, and the monitor none. */
WRAP(ncclResult_t, thread_start, pthread_t *thread, const char *name, void *(*body)(void *),
     void *context) {
  *thread = 0;
  if (strcmp(name, "lockstep porter") == 0) {
    keep_gate = body;
  } else if (strcmp(name, "lockstep watch") != 0) {
    body(context);
  }
  return ncclSuccess;
}

WRAP(int, pthread_join, pthread_t thread, void **result) {
  return thread ? __real_pthread_join(thread, result) : 0;
}

WRAP(int, pthread_detach, pthread_t thread) {
  return thread ? __real_pthread_detach(thread) : 0;
}

WRAP(void, desk_hold, void) {}

WRAP(ncclResult_t, bootstrap_create_id_on, const struct network *network, ncclUniqueId *id) {
  return stage_pick(8) < 7 ? ncclSuccess : error_set(ncclSystemError, "no port is free");
}

static void open_rank(struct profile *profiles, struct status *status) {
  comm = (struct ncclComm){.ranks = RANKS, .profiles = profiles};
  journal_open(&comm.journal, false);
  struct porter_setup porter = {.ranks = RANKS, .profiles = profiles, .timeout = NEVER};
  REQUIRE(porter_open(&comm.porter, NULL, &porter) == ncclSuccess);
  struct monitor_setup monitor = {.settings = &comm.settings,
                                  .job_id = JOB,
                                  .status = status,
                                  .journal = &comm.journal,
                                  .porter = comm.porter,
                                  .ranks = RANKS,
                                  .profiles = profiles,
                                  .peers = &comm.peers};
  REQUIRE(monitor_start(&comm.monitor, &monitor) == ncclSuccess);
  REQUIRE(family_open(&comm, &porter.network) == ncclSuccess);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  stage_begin(data, size, turn);
  struct profile profiles[RANKS] = {0};
  struct status *status = aligned_alloc(LINK_ALIGNMENT, status_bytes(RANKS));
  open_rank(profiles, memset(status, 0, status_bytes(RANKS)));
  keep_gate(comm.porter);
  monitor_stop(comm.monitor, DEPARTURE_DESTROYED);
  porter_close(comm.porter);
  family_close(&comm);
  monitor_free(comm.monitor);
  free(status);
  return 0;
}

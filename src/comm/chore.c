#include "comm/chore.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "comm/life.h"
#include "comm/standing.h"
#include "os/thread.h"

/* One communicator's chores, and the thread that runs them. */
struct lane {
  struct lane *next;
  bool goes_on; /* in the background: it then frees itself */
  pthread_t thread;
  pthread_mutex_t start; /* locked until all lanes have their threads, or one cannot */
  bool is_called_off;
  ncclResult_t result;
  size_t count;
  struct chore chores[];
};

ncclResult_t chore_combine(ncclResult_t earlier, ncclResult_t later) {
  if (earlier != ncclSuccess && earlier != ncclInProgress) return earlier;
  return later != ncclSuccess ? later : earlier;
}

ncclResult_t chore_keep(struct chore *kept, const struct chore *chore) {
  *kept = *chore;
  if (chore->context_bytes > 0) {
    kept->context = malloc(chore->context_bytes);
    if (!kept->context) return error_system("cannot allocate memory");
    memcpy(kept->context, chore->context, chore->context_bytes);
  }
  life_hold(chore->comm);
  if (chore->child) life_hold(chore->child);
  return ncclSuccess;
}

static void let_go(const struct chore *chore, bool went_on) {
  if (chore->context_bytes > 0) free(chore->context);
  if (went_on) {
    life_settle(chore->comm, chore->child);
    return;
  }
  if (chore->child) life_release(chore->child);
  life_release(chore->comm);
}

void chore_call_off(const struct chore *chore, ncclResult_t failure) {
  if (failure != ncclSuccess && chore->withdraw) chore->withdraw(chore, failure);
  if (chore->drop) chore->drop(chore);
}

void chore_drop(const struct chore *chores, size_t count, ncclResult_t failure) {
  for (const struct chore *chore = chores; chore < chores + count; chore++) {
    chore_call_off(chore, failure);
    let_go(chore, false);
  }
}

static void run_lane(struct lane *lane) {
  for (const struct chore *chore = lane->chores; chore < lane->chores + lane->count; chore++) {
    ncclResult_t result = chore->run(chore);
    if (lane->goes_on && result != ncclSuccess) standing_fail(chore->comm, result);
    lane->result = chore_combine(lane->result, result);
    let_go(chore, lane->goes_on);
  }
}

static void *run_thread(void *context) {
  struct lane *lane = context;
  pthread_mutex_lock(&lane->start);
  pthread_mutex_unlock(&lane->start);
  if (lane->is_called_off) return NULL;
  run_lane(lane);
  if (lane->goes_on) free(lane);
  return NULL;
}

static struct lane *make_lane(struct ncclComm *comm, const struct chore *chores, size_t count,
                              bool may_go_on) {
  size_t own = 0;
  for (size_t i = 0; i < count; i++) own += chores[i].comm == comm;
  struct lane *lane = malloc(sizeof *lane + own * sizeof *chores);
  if (!lane) return NULL;
  *lane = (struct lane){.goes_on = may_go_on && !comm->settings.blocking,
                        .start = PTHREAD_MUTEX_INITIALIZER};
  for (size_t i = 0; i < count; i++) {
    if (chores[i].comm != comm) continue;
    lane->chores[lane->count++] = chores[i];
    lane->goes_on &= chores[i].may_go_on;
  }
  return lane;
}

static ncclResult_t make_lanes(struct lane **lanes, const struct chore *chores, size_t count,
                               bool may_go_on) {
  for (size_t i = 0; i < count; i++) {
    struct lane **link = lanes;
    while (*link && (*link)->chores[0].comm != chores[i].comm) link = &(*link)->next;
    if (!*link) *link = make_lane(chores[i].comm, &chores[i], count - i, may_go_on);
    if (!*link) return error_system("cannot allocate memory");
  }
  return ncclSuccess;
}

/* All or none, because a lane may wait for one that has no thread. They wait at their start. */
static ncclResult_t start_threads(struct lane *lanes) {
  for (struct lane *lane = lanes; lane; lane = lane->next) {
    pthread_mutex_lock(&lane->start);
    ncclResult_t result = thread_start(&lane->thread, "lockstep chore", run_thread, lane);
    if (result == ncclSuccess) continue;
    pthread_mutex_unlock(&lane->start);
    for (struct lane *started = lanes; started != lane; started = started->next) {
      started->is_called_off = true;
      pthread_mutex_unlock(&started->start);
      pthread_join(started->thread, NULL);
    }
    return result;
  }
  return ncclSuccess;
}

static void send_to_background(struct lane *lane) {
  standing_forgive(lane->chores[0].comm);
  for (size_t i = 0; i < lane->count; i++) life_occupy(lane->chores[i].comm, lane->chores[i].child);
  pthread_detach(lane->thread);
}

/* Leaves in `lanes` those that have ended, for the caller to free. */
static ncclResult_t run_threads(struct lane **lanes) {
  ncclResult_t result = ncclSuccess;
  for (struct lane **link = lanes; *link;) {
    struct lane *lane = *link;
    if (lane->goes_on) {
      *link = lane->next;
      send_to_background(lane);
      result = ncclInProgress;
    } else {
      link = &lane->next;
    }
    pthread_mutex_unlock(&lane->start);
  }
  for (const struct lane *lane = *lanes; lane; lane = lane->next) {
    pthread_join(lane->thread, NULL);
    result = chore_combine(result, lane->result);
  }
  return result;
}

ncclResult_t chore_run(const struct chore *chores, size_t count, bool may_go_on) {
  if (count == 0) return ncclSuccess;
  struct lane *lanes = NULL;
  ncclResult_t result = make_lanes(&lanes, chores, count, may_go_on);
  bool runs_here = result == ncclSuccess && !lanes->next && !lanes->goes_on;
  if (result == ncclSuccess && !runs_here) result = start_threads(lanes);
  if (runs_here) {
    run_lane(lanes);
    result = lanes->result;
  } else if (result == ncclSuccess) {
    result = run_threads(&lanes);
  } else {
    error_publish(result);
    chore_drop(chores, count, result);
  }
  for (struct lane *next; lanes; lanes = next) {
    next = lanes->next;
    free(lanes);
  }
  return result;
}

#include "comm/life.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/log.h"
#include "comm/build.h"
#include "comm/family.h"
#include "comm/launch.h"
#include "comm/operators.h"
#include "device/executor.h"
#include "os/descriptor.h"
#include "os/gpu_index.h"

/* Freeing GPU or pinned memory waits for every kernel in the context, and one of those may be
 * waiting for the very thread that frees. So a communicator that has ended stays `retired` until
 * an init or an ending finds that the process has no such kernel. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct ncclComm *living;
static struct ncclComm *retired;

/* Keeps launches out of the time between that finding and the freeing. */
static pthread_rwlock_t sweeping = PTHREAD_RWLOCK_INITIALIZER;

static void take_lock(void) {
  pthread_mutex_lock(&lock);
}

static void release_lock(void) {
  pthread_mutex_unlock(&lock);
}

/* A forked child has neither the threads nor the memory of its parent's communicators. */
static void disown_in_child(void) {
  for (struct ncclComm *comm = living; comm; comm = comm->next) comm->magic = 0;
  living = retired = NULL;
  pthread_rwlock_init(&sweeping, NULL);
  release_lock();
}

__attribute__((constructor)) static void watch_forks(void) {
  pthread_atfork(take_lock, release_lock, disown_in_child);
}

ncclResult_t life_begin(struct ncclComm **comm) {
  struct ncclComm *made = calloc(1, sizeof *made);
  if (!made) return error_system("cannot allocate memory");
  made->magic = COMM_MAGIC;
  made->alarm = -1;
  made->holds = 1;
  made->departure = DEPARTURE_ABORTED;
  for (int peer = 0; peer < MAX_PEERS; peer++) made->controls[peer] = -1;
  take_lock();
  made->next = living;
  living = made;
  release_lock();
  *comm = made;
  return ncclSuccess;
}

void life_visit_all(void (*visit)(const struct ncclComm *comm, void *context), void *context) {
  take_lock();
  for (const struct ncclComm *comm = living; comm; comm = comm->next) {
    if (comm->standing != STANDING_FORMING) visit(comm, context);
  }
  release_lock();
}

void life_log(const struct ncclComm *comm, const char *function, const char *event) {
  if (!log_enabled(LOG_INIT)) return;
  log_info(LOG_INIT,
           "%s comm %p rank %u nranks %u cudaDev %d nvmlDev %d busId %" PRIx64 " commId 0x%" PRIx64
           " - %s",
           function, (const void *)comm, comm->rank, comm->ranks, comm_device(comm),
           ON_GPU(comm->gpu) ? gpu_index(comm->gpu) : -1,
           ON_GPU(comm->gpu) ? gpu_bus_id(comm->gpu) : 0, comm->job_id, event);
}

static bool is_probing(const struct ncclComm *comm) {
  return comm->monitor && monitor_is_probing(comm->monitor);
}

bool life_is_idle(const struct ncclComm *comm) {
  if (is_probing(comm)) return false;
  if (!ON_GPU(comm->gpu) || !comm->device || gpu_was_reset(comm->gpu)) return true;
  struct gpu_visit visit;
  if (gpu_enter(comm->gpu, &visit) != ncclSuccess) return true;
  bool idle = device_is_idle(comm->device);
  gpu_leave(visit);
  return idle;
}

static void free_memory(struct ncclComm *comm) {
  build_free(comm);
  operators_free(comm->operators);
  if (ON_GPU(comm->gpu)) gpu_close(comm->gpu);
  free(comm);
}

static bool are_idle(const struct ncclComm *list) {
  for (const struct ncclComm *comm = list; comm; comm = comm->next) {
    if (comm->standing != STANDING_FORMING && !life_is_idle(comm)) return false;
  }
  return true;
}

/* Leaves on the list those that a graph could still replay, and for good those whose context has
 * gone. */
static struct ncclComm *take_freeable(void) {
  struct ncclComm *freeable = NULL;
  for (struct ncclComm **link = &retired; *link;) {
    struct ncclComm *comm = *link;
    if (ON_GPU(comm->gpu) && (launch_has_graphs(comm) || gpu_was_reset(comm->gpu))) {
      link = &comm->next;
      continue;
    }
    *link = comm->next;
    comm->next = freeable;
    freeable = comm;
  }
  return freeable;
}

void life_begin_launches(void) {
  pthread_rwlock_rdlock(&sweeping);
}

void life_end_launches(void) {
  pthread_rwlock_unlock(&sweeping);
}

/* A thread that holds the lock is about to have a kernel, or is sweeping already. */
void life_sweep(void) {
  if (pthread_rwlock_trywrlock(&sweeping) != 0) return;
  take_lock();
  bool may_free = retired && are_idle(living) && are_idle(retired);
  struct ncclComm *freeable = may_free ? take_freeable() : NULL;
  release_lock();
  while (freeable) {
    struct ncclComm *next = freeable->next;
    free_memory(freeable);
    freeable = next;
  }
  pthread_rwlock_unlock(&sweeping);
}

static void retire(struct ncclComm *comm) {
  take_lock();
  comm->next = retired;
  retired = comm;
  release_lock();
  life_sweep();
}

static void unlist(const struct ncclComm *comm) {
  take_lock();
  struct ncclComm **link = &living;
  while (*link && *link != comm) link = &(*link)->next;
  if (*link) *link = comm->next;
  release_lock();
}

static void end(struct ncclComm *comm) {
  unlist(comm);
  build_stop(comm);
  family_close(comm);
  descriptor_close(&comm->alarm);
  if (comm->gpu || is_probing(comm)) {
    retire(comm);
  } else {
    free_memory(comm);
  }
}

void life_hold(struct ncclComm *comm) {
  comm->holds++;
}

void life_release(struct ncclComm *comm) {
  if (--comm->holds == 0) end(comm);
}

bool life_disown(struct ncclComm *comm) {
  return atomic_exchange(&comm->magic, 0) == COMM_MAGIC;
}

void life_occupy(struct ncclComm *comm, struct ncclComm *child) {
  comm->chores++;
  if (!child) return;
  child->chores++;
  child->is_unborn = true;
}

/* The hold goes first: one who waits for the chore then does the freeing, on its own thread. */
static bool settle_is_last(struct ncclComm *comm) {
  bool is_last = --comm->holds == 0;
  comm->chores--;
  return is_last;
}

void life_settle(struct ncclComm *comm, struct ncclComm *child) {
  take_lock();
  bool ends_child = child && settle_is_last(child);
  bool ends_comm = settle_is_last(comm);
  release_lock();
  if (ends_child) end(child);
  if (ends_comm) end(comm);
}

bool life_is_occupied(const struct ncclComm *comm) {
  if (comm->chores == 0) return false;
  take_lock();
  bool is_occupied = comm->chores > 0;
  release_lock();
  return is_occupied;
}

#include "team.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "fail.h"

enum { ABORT_SECONDS = 5 };

double team_clock(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

/* The extra second lets team_wait, which can abort in good order, notice first. */
static void restart_timeout(const Team *team) {
  if (team->job->options.timeout) fail_after(team->job->options.timeout + 1);
}

/* A process that exits with kernels still waiting can take down the other clients of MPS. */
[[noreturn]] static void abort_and_fail(const Team *team, int library) {
  fail_after(ABORT_SECONDS);
  FOR_EACH_RANK(rank, team) team->job->libraries[library].ncclCommAbort(*rank->comms[library]);
  fail_exit();
}

void team_check(const Team *team, int library, ncclResult_t result, const char *what) {
  if (result == ncclSuccess) return;
  library_explain(&team->job->libraries[library], result, what);
  abort_and_fail(team, library);
}

void team_join(const Team *team, int library, const ncclUniqueId *id) {
  const Library *api = &team->job->libraries[library];
  int count = team->job->options.communicators;
  restart_timeout(team);
  library_check(api, api->ncclGroupStart(), "ncclGroupStart");
  FOR_EACH_RANK(rank, team) {
    device_select(rank->local_number);
    ncclComm_t *comm = rank->comms[library] = calloc_or_fail((size_t)count, sizeof(ncclComm_t));
    library_check(api, api->ncclCommInitRank(comm, team->job->ranks, *id, rank->number), "init");
  }
  library_check(api, api->ncclGroupEnd(), "init");
  for (int child = 1; child < count; child++) {
    team_begin_group(team, library, 1);
    FOR_EACH_RANK(rank, team) {
      ncclComm_t *comms = rank->comms[library];
      team_check(team, library, api->ncclCommSplit(*comms, 0, rank->number, &comms[child], NULL),
                 "ncclCommSplit");
    }
    team_end_group(team, library, 1);
  }
}

void team_open(const Team *team) {
  const Options *options = &team->job->options;
  int input_blocks = collectives_input_blocks(team->job->collective, team->job->ranks);
  FOR_EACH_RANK(rank, team) {
    int number;
    ncclResult_t result = ncclCommCuDevice(*rank->comms[LIBRARY_LINKED], &number);
    team_check(team, LIBRARY_LINKED, result, "ncclCommCuDevice");
    for (const Rank *other = team->ranks; options->null_stream && other < rank; other++) {
      if (number != DEVICE_HOST && number == other->device.number) {
        FAIL("-y: ranks that share a GPU would wait for each other on its one NULL stream");
      }
    }
    rank->device = device_open(number, options->null_stream);
    const Device *device = &rank->device;
    rank->mailbox = device->ops->allocate(device, (size_t)team->job->ranks * TEAM_RECORD_BYTES);
    rank->input_periods = calloc_or_fail((size_t)input_blocks, PATTERN_MAX_BYTES);
  }
}

void team_close(const Team *team) {
  restart_timeout(team);
  FOR_EACH_RANK(rank, team) {
    Device *device = &rank->device;
    free(rank->input_periods);
    device->ops->release(device, rank->mailbox);
    device->ops->close(device);
  }
}

void team_leave(const Team *team, int library) {
  const Library *api = &team->job->libraries[library];
  FOR_EACH_RANK(rank, team) {
    for (int i = team->job->options.communicators; i-- > 0;) {
      library_check(api, api->ncclCommDestroy(rank->comms[library][i]), "ncclCommDestroy");
    }
    free(rank->comms[library]);
  }
}

/* A lone call is timed as programs issue it, without a group. */
static bool needs_group(const Team *team, int calls) {
  return team->size > 1 || calls > 1;
}

void team_begin_group(const Team *team, int library, int calls) {
  if (!needs_group(team, calls)) return;
  team_check(team, library, team->job->libraries[library].ncclGroupStart(), "ncclGroupStart");
}

void team_end_group(const Team *team, int library, int calls) {
  if (!needs_group(team, calls)) return;
  team_check(team, library, team->job->libraries[library].ncclGroupEnd(), "ncclGroupEnd");
}

static bool poll_ranks(const Team *team, int library) {
  bool idle = true;
  FOR_EACH_RANK(rank, team) {
    if (rank->device.ops->is_idle(&rank->device)) continue;
    idle = false;
    ncclResult_t state = ncclSuccess;
    const Library *api = &team->job->libraries[library];
    ncclResult_t result = api->ncclCommGetAsyncError(*rank->comms[library], &state);
    team_check(team, library, result == ncclSuccess ? state : result, "a pending call");
  }
  return idle;
}

void team_wait(const Team *team, int library) {
  int timeout = team->job->options.timeout;
  double deadline = team_clock() + timeout;
  while (!poll_ranks(team, library)) {
    if (timeout && team_clock() > deadline) {
      fail_print("rank %d timed out after %d s in %s", team->ranks->number, timeout,
                 team->job->libraries[library].name);
      abort_and_fail(team, library);
    }
    sched_yield();
  }
}

static void sum_mailboxes(const Team *team, size_t bytes) {
  restart_timeout(team);
  pthread_barrier_wait(&team->job->threads);
  team_begin_group(team, LIBRARY_LINKED, 1);
  FOR_EACH_RANK(rank, team) {
    ncclResult_t result = ncclAllReduce(rank->mailbox, rank->mailbox, bytes, ncclUint8, ncclSum,
                                        *rank->comms[LIBRARY_LINKED], rank->device.stream);
    team_check(team, LIBRARY_LINKED, result, "ncclAllReduce");
  }
  team_end_group(team, LIBRARY_LINKED, 1);
  team_wait(team, LIBRARY_LINKED);
}

void team_barrier(const Team *team) {
  sum_mailboxes(team, 1);
}

/* Each byte is zero on all ranks but one, so a sum is a gather. */
void *team_gather(const Team *team, const void *record, size_t bytes) {
  size_t total = (size_t)team->job->teams * bytes;
  char *all = calloc_or_fail(1, total);
  FOR_EACH_RANK(rank, team) rank->device.ops->copy(&rank->device, rank->mailbox, all, total);
  const Device *device = &team->ranks->device;
  char *mailbox = team->ranks->mailbox;
  device->ops->copy(device, mailbox + (size_t)team->number * bytes, record, bytes);
  sum_mailboxes(team, total);
  for (size_t done = 0; done < total; done += DEVICE_VIEW_BYTES) {
    size_t piece = total - done < DEVICE_VIEW_BYTES ? total - done : DEVICE_VIEW_BYTES;
    memcpy(all + done, device->ops->view(device, mailbox + done, piece), piece);
  }
  return all;
}

ncclUniqueId team_share_id(const Team *team, int library) {
  const Library *api = &team->job->libraries[library];
  ncclUniqueId id = {{0}};
  if (team->number == 0) library_check(api, api->ncclGetUniqueId(&id), "ncclGetUniqueId");
  ncclUniqueId *ids = team_gather(team, &id, sizeof id);
  id = ids[0];
  free(ids);
  return id;
}

/* A team is the ranks that one thread drives. Teams talk through the linked library's all-reduce.
 */
#pragma once

#include <pthread.h>

#include "collectives.h"
#include "device.h"
#include "options.h"

/* The most that team_gather takes from a team, for each of its ranks. */
enum { TEAM_RECORD_BYTES = 256 };

/* What the threads of a process share. */
typedef struct {
  Options options;
  const Collective *collective;
  Library libraries[LIBRARY_COUNT];
  int library_count;
  int ranks, teams; /* in all processes */
  pthread_barrier_t threads;
} Job;

enum { SIDE_INPUT, SIDE_OUTPUT, SIDE_COUNT };

typedef struct {
  char *memory; /* on the device */
  void *handle;
  ncclWindow_t window;
} Buffer;

typedef struct {
  int number, local_number;
  ncclComm_t *comms[LIBRARY_COUNT]; /* --comms of them: one from init, then its children */
  Device device;
  Call call; /* the next to be timed */
  Buffer buffers[LIBRARY_COUNT][SIDE_COUNT];
  char *mailbox;       /* on the device */
  char *input_periods; /* on the host: PATTERN_MAX_BYTES for each block */
} Rank;

typedef struct {
  Job *job;
  int number;
  Rank *ranks;
  int size;
} Team;

/* NOLINTBEGIN(bugprone-macro-parentheses): `rank` is being declared. */
#define FOR_EACH_RANK(rank, team) \
  for (Rank *rank = (team)->ranks; rank < (team)->ranks + (team)->size; rank++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Creates the ranks' communicators in one library. */
void team_join(const Team *team, int library, const ncclUniqueId *id);

/* These open and close the ranks' devices. They may synchronise a GPU, so no thread may have a call
 * pending. */
void team_open(const Team *team);
void team_close(const Team *team);

/* Destroys the ranks' communicators in one library. */
void team_leave(const Team *team, int library);

/* Unless `result` is success: explains it, aborts the team's communicators and fails. */
void team_check(const Team *team, int library, ncclResult_t result, const char *what);

/* Bracket calls that must be issued together; `calls` is their number for each rank. */
void team_begin_group(const Team *team, int library, int calls);
void team_end_group(const Team *team, int library, int calls);

/* Returns when the ranks' streams are idle. Fails on an asynchronous error or at the timeout. */
void team_wait(const Team *team, int library);

/* Returns every team's record, in order, for the caller to free. */
void *team_gather(const Team *team, const void *record, size_t bytes);

/* Team 0 makes an id in one library, and all get it. */
ncclUniqueId team_share_id(const Team *team, int library);

/* Every run of calls starts with this or with a gather. So no kernel waits for a thread that is
 * still in a CUDA call that may itself wait for that kernel, such as building a graph. */
void team_barrier(const Team *team);

/* Seconds on the monotonic clock. */
double team_clock(void);

/* The files of LOCKSTEP_TRACE, in memory. Times are nanoseconds since 1970. */
#pragma once

#include "control/sampler.h"
#include "kin.h"

struct traced_call {
  int64_t start; /* these two by its own host's clock */
  int64_t end;   /* zero if it was not seen to end */
  int64_t within;
  int64_t late_by;
  uint32_t number; /* or how many were missed */
  uint32_t text;
  enum event_kind kind; /* never EVENT_END */
};

/* One rank of one communicator. */
struct lane {
  json_t *heading;
  char *path;
  const char *id;
  int rank;
  int size;
  size_t clock;
  size_t worker;
  struct traced_call *calls;
  size_t count;
};

/* The ranks that one process has on one device, in all of its communicators. */
struct worker {
  const struct lane *lane; /* of the largest, which gives it its name */
  uint64_t late_calls;
  int64_t late_by; /* in all */
};

struct timeline {
  struct lane *lanes; /* by communicator, and then by rank */
  size_t lane_count;
  struct worker *workers;
  size_t worker_count;
  int64_t *shifts; /* what to add to each clock */
  size_t clock_count;
  const char **texts;
  size_t text_count;
  size_t other_jobs; /* in the folder, and left out */
  uint64_t call_count;
  uint64_t missed;
  uint64_t compared; /* collectives that all their ranks were seen to start */
};

/* The folder's latest job, or all. Exits if it cannot. It lasts as long as the program. */
void timeline_read(struct timeline *timeline, const char *folder, bool takes_all);

/* How many lanes, from `first`, are of one communicator. */
size_t timeline_siblings(const struct timeline *timeline, const struct lane *first);

/* Adds "rank 3 (host node7, pid 4411)". */
void timeline_add_worker(struct text *text, const struct worker *worker);

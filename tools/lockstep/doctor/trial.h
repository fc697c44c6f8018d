/* A trial is a child process that does something which may hang or crash: it asks the CUDA driver,
 * or it runs the benchmark's checked all-reduce between two ranks. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "json.h"
#include "nccl.h"

enum { TRIAL_MOST_VARIABLES = 4 };

enum trial_kind {
  TRIAL_SURVEY,
  TRIAL_BOTH_RANKS, /* as threads */
  TRIAL_FIRST_RANK,
  TRIAL_SECOND_RANK,
};

struct trial {
  enum trial_kind kind;
  bool on_gpu;
  int timeout;                                 /* seconds */
  ncclUniqueId id;                             /* for one rank */
  const char *variables[TRIAL_MOST_VARIABLES]; /* "NAME=value", or NULL */

  /* Set by trial_start. */
  pid_t pid;
  int64_t deadline;
  int log, errors, results;
};

void trial_start(struct trial *trial);

/* Gives {error} after a failure. Otherwise a survey gives {driver, gpus}, a second rank {}, and the
 * others {via, route, latency_us, bandwidth_gb_s}. */
json_t *trial_finish(struct trial *trial);

/* An empty file in memory. */
int trial_scratch_file(void);

/* Closes such a file, and gives its text, for the caller to free. */
char *trial_take_text(int fd);

/* The child's side. */
#define TRIAL_NAME "trial"
enum { TRIAL_RESULTS_FD = 3, TRIAL_WRONG_DATA = 4 };

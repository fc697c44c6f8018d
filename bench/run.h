/* One run of a benchmark, from starting its processes to ending its communicators. */
#pragma once

#include "collectives.h"
#include "launch.h"
#include "options.h"

typedef struct {
  bool passed;
  bool has_reported; /* this is the process that printed the table and wrote the JSON */
} Verdict;

/* Returns in every process that has ranks. With --ranks those are children of the caller, which
 * itself exits when they have. */
Verdict run_benchmark(const Collective *collective, const Options *options);

/* The same in a process whose place in the job is known. */
Verdict run_launched(const Collective *collective, const Options *options, const Launch *launch);

/* Timing and checking one case, in one library, out of place or in place. */
#pragma once

#include "team.h"

typedef enum { OUT_OF_PLACE, IN_PLACE, PLACEMENT_COUNT } Placement;

typedef struct {
  double seconds; /* for one call */
  uint64_t wrong; /* elements, on all ranks */
} Measurement;

/* Whether results are checked in this placement. */
bool measure_checks(const Job *job, Placement placement);

/* Sorts the values. */
double measure_median(double *values, int count);

/* All teams call this together, and get the same answer. */
Measurement measure(const Team *team, const Case *test, int library, Placement placement,
                    bool use_graph);

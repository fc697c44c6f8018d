/* Follows a job's long waits to their root. Unlike a monitor's walk it sees all ranks, but at
 * slightly different times, so it proves nothing and ends nothing. */
#pragma once

#include "status/verdict.h"

/* Says whether any rank has waited `seconds`, and then gives the verdict. With `looks_back`, a rank
 * that is late counts for more than one that has gone since. */
bool waits_judge(struct verdict *verdict, const struct job_view *job, double seconds,
                 bool looks_back);

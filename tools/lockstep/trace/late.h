/* Compares the ranks of each collective. */
#pragma once

#include "trace/read.h"

/* Hosts' clocks differ by more than a call takes. But a collective without a root ends at about the
 * same time on all its ranks, so each clock is shifted by the median of the differences. */
void late_align_clocks(struct timeline *timeline);

/* The last rank to start a collective is late, if that was at least `least` after the first,
 * however the sampling erred. */
void late_count(struct timeline *timeline, int64_t least);

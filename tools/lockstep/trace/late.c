#include "trace/late.h"

#include <stdlib.h>
#include <string.h>

#include "command.h"

/* One collective, on each rank that has a trace. */
struct collective_seen {
  const struct lane *lanes;
  size_t count;
  size_t *at; /* in each lane's calls */
};

typedef void collective_visitor(struct timeline *timeline, const struct collective_seen *seen,
                                void *context);

static struct traced_call *call_on(const struct collective_seen *seen, size_t lane) {
  return &seen->lanes[lane].calls[seen->at[lane]];
}

/* Moves on to the first that all have, from the number `wanted`. */
static bool find_common(struct collective_seen *seen, uint64_t *wanted) {
  for (size_t lane = 0, agreeing = 0; agreeing < seen->count; lane = (lane + 1) % seen->count) {
    for (;; seen->at[lane]++) {
      if (seen->at[lane] == seen->lanes[lane].count) return false;
      if (call_on(seen, lane)->kind == EVENT_CALL && call_on(seen, lane)->number >= *wanted) break;
    }
    agreeing = call_on(seen, lane)->number == *wanted ? agreeing + 1 : 1;
    *wanted = call_on(seen, lane)->number;
  }
  return true;
}

static void visit_collectives(struct timeline *timeline, collective_visitor *visit, void *context) {
  for (size_t first = 0, count; first < timeline->lane_count; first += count) {
    count = timeline_siblings(timeline, &timeline->lanes[first]);
    struct collective_seen seen = {&timeline->lanes[first], count,
                                   command_allocate(count, sizeof(size_t))};
    for (uint64_t number = 0; count > 1 && find_common(&seen, &number); number++)
      visit(timeline, &seen, context);
    free(seen.at);
  }
}

struct clock_fit {
  bool is_aligned;
  int64_t *differences;
  size_t count;
};

static void compare_ends(struct timeline *timeline, const struct collective_seen *seen,
                         void *context) {
  struct clock_fit *fits = context;
  if (strstr(timeline->texts[call_on(seen, 0)->text], "root=")) return;
  int64_t end = 0;
  for (size_t lane = 0; lane < seen->count && !end; lane++) {
    size_t clock = seen->lanes[lane].clock;
    if (fits[clock].is_aligned && call_on(seen, lane)->end)
      end = call_on(seen, lane)->end + timeline->shifts[clock];
  }
  for (size_t lane = 0; lane < seen->count && end; lane++) {
    struct clock_fit *fit = &fits[seen->lanes[lane].clock];
    if (fit->is_aligned || !call_on(seen, lane)->end) continue;
    fit->differences = command_grow(fit->differences, fit->count, sizeof *fit->differences);
    fit->differences[fit->count++] = end - call_on(seen, lane)->end;
  }
}

static int compare_times(const void *one, const void *other) {
  int64_t a = *(const int64_t *)one;
  int64_t b = *(const int64_t *)other;
  return (a > b) - (a < b);
}

void late_align_clocks(struct timeline *timeline) {
  struct clock_fit *fits = command_allocate(timeline->clock_count, sizeof *fits);
  fits[0].is_aligned = true;
  for (bool has_news = timeline->clock_count > 1; has_news;) {
    has_news = false;
    visit_collectives(timeline, compare_ends, fits);
    for (struct clock_fit *fit = fits; fit < fits + timeline->clock_count; fit++) {
      if (fit->count == 0) continue;
      qsort(fit->differences, fit->count, sizeof *fit->differences, compare_times);
      timeline->shifts[fit - fits] = fit->differences[fit->count / 2];
      free(fit->differences);
      *fit = (struct clock_fit){.is_aligned = true};
      has_news = true;
    }
  }
  free(fits);
}

static void compare_starts(struct timeline *timeline, const struct collective_seen *seen,
                           void *least) {
  int64_t first = INT64_MAX;
  int64_t last = INT64_MIN;
  size_t late = 0;
  for (size_t lane = 0; lane < seen->count; lane++) {
    const struct traced_call *call = call_on(seen, lane);
    int64_t start = call->start + timeline->shifts[seen->lanes[lane].clock];
    if (start < first) first = start;
    if (start - call->within <= last) continue;
    last = start - call->within;
    late = lane;
  }
  timeline->compared++;
  if (last - first < *(const int64_t *)least) return;
  struct worker *worker = &timeline->workers[seen->lanes[late].worker];
  call_on(seen, late)->late_by = last - first;
  worker->late_calls++;
  worker->late_by = clock_after(worker->late_by, last - first);
}

void late_count(struct timeline *timeline, int64_t least) {
  visit_collectives(timeline, compare_starts, &least);
}

/* The links between every two of some members, which are hosts or GPUs. A matrix is
 * {transport, members: [name], links: [{a, b, state, ...}]}; a link also holds its trial's outcome,
 * and its state is "ok", "slow", "broken" or "skipped". */
#pragma once

#include "json.h"

struct links_tester {
  /* Tries links that have no member in common, side by side. Gives an outcome for each. */
  json_t *(*try_links)(void *context, const json_t *links);
  void *context;
};

/* Takes over `members`. Whoever gets the same outcomes asks for the same links in the same order.
 * Only links whose outcomes have the same `via` and `medium` are compared for speed. */
json_t *links_measure(const char *transport, json_t *members, struct links_tester tester);

/* Names what is slow or broken, and the member where it has nothing but bad links. */
void links_judge(const json_t *matrix, json_t *findings, const char *topic, const char *slow_fix);

void links_print(const json_t *matrix);

/* "a" or "b". */
size_t links_end(const json_t *link, const char *end);
bool links_state_is(const json_t *link, const char *state);

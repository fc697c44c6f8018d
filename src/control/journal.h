/* What a GPU rank's program has enqueued. Beside the record of what has started, it shows whether
 * a communicator's next call stands behind another's launch. */
#pragma once

#include <pthread.h>

#include "protocol/record.h"

enum { JOURNAL_RUNS = 16 };

/* Launches on one line run in turn. A line is a stream, or a stream within one capture. */
struct run {
  uint64_t line;
  ticket_number first;
  ticket_number last; /* may change without the lock, so it is accessed as a word */
};

struct journal {
  bool mixes_graphs;               /* a direct launch waits for replays that were made before it */
  struct flagged_signature latest; /* direct call, with its ticket for a flag */
  pthread_mutex_t lock;            /* for all below, but the newest run's `last` */
  uint32_t run_count;
  struct run runs[JOURNAL_RUNS]; /* the newest stretches of direct launches on one line */
  struct run captured;
  bool has_other_captures;
};

void journal_open(struct journal *journal, bool mixes_graphs);

/* For the thread that makes calls. */
ticket_number journal_add(struct journal *journal, uint64_t line, struct signature call);
ticket_number journal_add_captured(struct journal *journal, uint64_t line);

/* Changes with each launch that is added. */
uint64_t journal_mark(struct journal *journal);

/* Whether no further launch of `journal` can start before `blocker`, a launch of `other`, ends.
 * `started` is its record's latest direct launch. False where that cannot be proved. */
bool journal_is_behind(struct journal *journal, ticket_number started, struct journal *other,
                       ticket_number blocker);

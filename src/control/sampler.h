/* Turns looks at a rank's record into the starts and ends of its calls. That is how a GPU rank is
 * traced: its kernels write the record anyway, in replays too, but no times. */
#pragma once

#include "control/history.h"

enum event_kind {
  EVENT_CALL,      /* a collective starts */
  EVENT_TRANSFERS, /* a group of transfers starts */
  EVENT_END,       /* of either */
  EVENT_MARK,      /* a group of transfers starts, whose end will not be seen */
  EVENT_MISSED,    /* `call.count` calls went by unseen */
  EVENT_KINDS,
};

struct event {
  int64_t at;
  int64_t within; /* it happened at most this much earlier */
  enum event_kind kind;
  struct signature call;
};

/* Zeroed at first, but for `looked_at`. */
struct sampler {
  int64_t looked_at;
  uint32_t seen; /* the latest collective's number */
  bool is_in_call;
  struct entry transfers;
};

enum { SAMPLER_MOST_EVENTS = 3 * RECORD_CALLS + 8 };

/* Returns how many events there have been since the last look. */
int sampler_look(struct sampler *sampler, const struct status *status,
                 struct event events[SAMPLER_MOST_EVENTS]);

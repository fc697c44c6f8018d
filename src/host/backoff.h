/* How a thread waits for its peers: it spins briefly, then yields, then sleeps. */
#pragma once

#include <stdint.h>

/* Zeroed at the start of each wait. */
struct backoff {
  uint32_t polls;
  int64_t since;
};

/* One pause between polls. `is_crowded` skips the spinning, which would only keep the awaited rank
 * off the core. Says whether the wait has grown long. */
bool backoff_pause(struct backoff *backoff, bool is_crowded);

/* What a rank's executor is waiting for, as its monitor can tell from the status. */
#pragma once

#include "base/text.h"
#include "control/watch.h"

struct wait {
  struct neighbour *neighbour; /* NULL if the rank is not waiting */
  enum link_kind kind;
  int64_t age;
  const struct sighting *proof; /* NULL for a wait that proves nothing */
};

/* Looks at the status. All else here tells what the latest look found. */
void waits_observe(struct monitor *monitor);

/* One of the rank's long waits. `pick` chooses among them, and zero takes the lowest rank. */
struct wait waits_choose(const struct monitor *monitor, uint32_t pick);

/* For how long the rank has awaited `neighbour` on links of this kind. Zero if it does not. */
int64_t waits_age(const struct monitor *monitor, const struct neighbour *neighbour,
                  enum link_kind kind);

/* Whether the first channel has polled in vain for `duration` without a break, with nothing moving
 * on its links, and has done so within the last WAITS_FRESHNESS. */
bool waits_is_steady(struct wait wait, int64_t duration);

/* Whether the rank has neither started a call nor waited in one for `duration`. */
bool waits_has_rested(const struct monitor *monitor, int64_t duration);

#define WAITS_FRESHNESS (200 * MILLISECOND)

/* Links between GPUs lie in memory that only a CUDA call could read. */
bool waits_can_count(const struct link_watch *link);

/* What has passed over the links: nothing, if it cannot be counted. False while the proxy moves
 * them. */
bool waits_count(const struct monitor *monitor, struct link_watch *link, struct traffic *traffic);

/* All that the executor has begun so far, whatever the latest look found. */
struct messages waits_messages(const struct neighbour *neighbour);
uint32_t waits_count_messages(const struct monitor *monitor);

/* Whether each end has all that the other has to send. */
bool waits_is_quiet(struct traffic one, struct traffic other);

/* The collective, or the message to or from `neighbour`, in which the rank waits. */
struct signature waits_call(const struct monitor *monitor, const struct neighbour *neighbour,
                            enum link_kind kind);

/* How far it has got. */
struct arrival waits_arrival(const struct monitor *monitor, const struct neighbour *neighbour,
                             enum link_kind kind);

/* The call in words: "call 18, AllReduce count=8192 float32 sum". */
void waits_add_call(struct text *text, const struct monitor *monitor,
                    const struct neighbour *neighbour, enum link_kind kind);

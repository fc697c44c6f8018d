/* A fresh probe of a link in GPU memory, which only a kernel can reach. Such a kernel may be queued
 * behind the one that is stuck, so each end leaves it to a thread for which nobody waits:
 *
 *   asker:   write a pattern --> call the peer's porter                     read the peer's
 *   peer:                          '--> read it, write another, and answer --^
 */
#pragma once

#include "control/watch.h"

/* Before init's last barrier. */
void retest_serve(struct monitor *monitor);

/* Holds `finding` back while the link is probed, and then proposes it with what came of that. With
 * `needs_failure` it is dropped unless a pattern was lost. Does nothing while one is held. */
void retest_begin(struct monitor *monitor, struct neighbour *neighbour, enum link_kind kind,
                  const struct note *finding, bool needs_failure);

void retest_tick(struct monitor *monitor);

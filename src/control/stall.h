/* Links on which bytes have stopped arriving though both ranks are well. A path can mend, so a
 * stall is an error only if a fresh probe fails too, or if what was lost is never sent again. */
#pragma once

#include "control/waits.h"

/* Before init's last barrier. */
void stall_serve_probes(struct porter *porter);

void stall_hear_receipt(struct neighbour *neighbour, const struct receipt *receipt);

/* Whether the counts of the two ends have stood apart for nearly as long as a warning takes. */
bool stall_is_suspected(const struct link_watch *link);

/* Whether a walk from `receiver` awaits a message that this rank has begun to send, and of which no
 * count shows anything on its way. */
bool stall_misses_message(const struct neighbour *receiver, const struct walk *walk);

/* Whether the link is in GPU memory, and has not been probed of late. */
bool stall_needs_retest(const struct link_watch *link);

/* Probes the links in shared memory that are due. The answers come later. */
void stall_audit(struct monitor *monitor);
void stall_hear_audit(struct monitor *monitor, struct neighbour *neighbour,
                      const struct audit *audit);

/* Probes the link of `wait`, if proxies move it and it is due, and releases `lock` meanwhile. */
void stall_probe(struct monitor *monitor, struct wait wait, pthread_mutex_t *lock);

/* Fails the communicator if a transport has found one of its links broken. */
void stall_look_for_fault(struct monitor *monitor);

/* What a warning or an error says of a link that has stalled or failed. */
#pragma once

#include "base/text.h"
#include "control/waits.h"

/* "the link between rank 0 (host a, pid 1) on GPU 0 and rank 1 ... via SHM/direct has stalled" */
void stall_add_link(struct text *text, const struct monitor *monitor,
                    const struct neighbour *neighbour, enum link_kind kind);

/* Lines with the bytes at both ends, and with what to check. */
void stall_add_counts(struct text *text, const struct monitor *monitor,
                      const struct neighbour *neighbour, enum link_kind kind);

/* What to check, for a link that has lost writes although no counts stand apart. */
void stall_add_lack_of_counts(struct text *text, const struct link_watch *link);

/* The link, what its transport has found, and the route. */
void stall_add_fault(struct text *text, const struct monitor *monitor,
                     const struct neighbour *neighbour, enum link_kind kind, const char *fault);

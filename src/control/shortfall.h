/* The bytes sent and received on a link that has lost writes, without a look at its memory. The
 * waiting executor shows how far its first channel has got, and the schedule gives the rest. Each
 * function adds a line, if there are figures. */
#pragma once

#include "control/waits.h"

/* For what this rank sends to `receiver`, from whom `walk` has just come. */
void shortfall_add_sent(struct text *text, const struct monitor *monitor,
                        const struct neighbour *receiver, const struct walk *walk);

/* For what this rank awaits from `sender`, if it is in the same collective as `walk`. */
void shortfall_add_awaited(struct text *text, const struct monitor *monitor,
                           const struct neighbour *sender, const struct walk *walk);

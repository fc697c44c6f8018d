/* What a walk has to tell: a line for each wait on its way, and then how it ended. */
#pragma once

#include "control/waits.h"

void story_add_wait(struct note *walk, const struct monitor *monitor, struct wait wait);

/* For a wait that only led to another rank in the same call, in a story that is getting long. */
void story_abridge(struct note *walk);

/* Each of these ends the walk with a warning, or with an error if it has outlasted
 * LOCKSTEP_TIMEOUT. `monitor` is where it has come to. */
void story_end_at_late_rank(struct note *walk, struct monitor *monitor,
                            const struct neighbour *sender);
void story_end_at_silence(struct note *walk, struct monitor *monitor, struct wait wait);
void story_end_at_stall(struct note *walk, struct monitor *monitor, struct wait wait);
void story_end_in_cycle(struct note *walk, struct monitor *monitor, bool has_origin);
void story_break_off(struct note *walk, struct monitor *monitor);

/* And these with an error. The writes were lost on the link with `neighbour` or, unless `is_sure`,
 * on another of the walk. */
void story_end_in_deadlock(const struct note *walk, struct monitor *monitor);
void story_end_in_lost_writes(const struct note *walk, struct monitor *monitor,
                              struct neighbour *neighbour, bool is_sure);

/* For a message that this rank has sent into GPU memory, and that `receiver` still awaits. The walk
 * goes on, and an error follows only if a probe of the link fails. */
void story_doubt_link(const struct note *walk, struct monitor *monitor, struct neighbour *receiver);

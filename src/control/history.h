/* Reads a rank's record of calls, while its executor may be writing it. */
#pragma once

#include "base/text.h"
#include "control/monitor.h"

/* A call that has started. Zeroed if there is none. */
struct entry {
  struct signature call;
  ticket_number ticket;
};

struct entry history_latest_collective(const struct status *status);
struct entry history_latest_transfers(const struct status *status);

/* Whether the latest call of all is a group of transfers. */
bool history_ends_in_transfers(const struct status *status);

/* The collective with this number or, if that was empty, the next that was not. */
struct entry history_find(const struct status *status, uint32_t number);

/* The latest collectives, newest first. Returns how many there are. */
int history_list(const struct status *status, struct entry *entries, int most);

/* Whether the collective with this number is known to be over here. */
bool history_has_finished(const struct status *status, uint32_t number);

/* The last call that the program has enqueued on a GPU, unless it has started. */
struct entry history_enqueued(const struct monitor_setup *setup);

/* Adds a line with the latest calls that have started, and one for what is enqueued behind them. */
void history_add(struct text *text, const struct monitor_setup *setup);

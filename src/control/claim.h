/* One warning for the job, however many ranks wait. A rank that would warn first claims the right,
 * with a note that floods every communicator of every process. It prints a second later unless it
 * has heard a weightier claim, and says so, which silences all waits that had begun by then.
 * All who hear that save a report, since a job that is killed has no time to. */
#pragma once

#include "control/watch.h"

/* A claim is made this long before its warning is due. */
#define CLAIM_LEAD SECOND
#define CLAIM_AGE (30 * SECOND - CLAIM_LEAD)

/* For a claim from this process or another. */
void claim_hear(const struct monitor *monitor, struct note *claim);

/* Once for all the claims of a tick, so that the flood thins where processors are crowded. */
void claim_pass_on(void);

/* Whether a warning has been given since `time`. */
bool claim_was_granted_since(int64_t time);

/* Prints the warning of `origin`, which still waits, if its time has come. */
void claim_redeem(const struct monitor *monitor, uint64_t origin);

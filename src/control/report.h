/* Saved reports. When something goes wrong, each process of the job writes its own snapshot to a
 * file, and `lockstep status FILE` joins them. Nobody gathers, so nobody waits for a rank that is
 * stopped. All of this runs under watch_lock. */
#pragma once

#include <limits.h>

#include "control/watch.h"

/* Within one incident, a later one of these replaces a report for an earlier one. */
enum report_reason { REPORT_WAIT, REPORT_ABORT, REPORT_FAULT, REPORT_REASONS };

/* A file is named by the time in UTC, the reason, the host and the process. */
#define REPORT_TIME "%Y-%m-%dT%H%M%SZ"
#define REPORT_SUFFIX ".lockstep.json"

/* False if reports are off, or there is no home for them. */
bool report_folder(const struct settings *settings, char folder[PATH_MAX]);

/* The time in a report's name, in seconds, or -1 for a file that is none. */
int64_t report_time_of(const char *name);

/* Saves one, and asks the rest of the job to, unless this incident has one already. A disk that
 * does not answer holds it up for a moment only. */
void report_save(const struct monitor *monitor, enum report_reason reason, const char *event);

/* For a rank that is about to leave: programs abort as they shut down too, so this saves only if it
 * is in a long wait. `deed` is like "aborted". */
void report_giving_up(const struct monitor *monitor, const char *deed);

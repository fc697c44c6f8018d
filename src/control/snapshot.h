/* What this process knows of its own ranks, as JSON. docs/status.md gives the format. Saved
 * snapshots must open in all later releases, so a field may be added, but never changed. */
#pragma once

#include "base/text.h"
#include "transport/transport.h"

enum { SNAPSHOT_FORMAT = 1, SNAPSHOT_BYTES = 1 << 20 };

/* Under watch_lock, into an empty text. Communicators that do not fit are counted. The reason for
 * saving it, and the event in words, are NULL for a snapshot that is not saved. */
void snapshot_take(struct text *text, const char *reason, const char *event);

/* Adds "host" and "pid". */
void snapshot_add_process(struct text *text, const struct profile *profile);

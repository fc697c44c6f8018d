/* Reads what the library has written as JSON. A damaged file, or a peer, may hold anything. */
#pragma once

#include <stdint.h>

#include "base/text.h"
#include "json.h"

/* Changes `text`, so that names that are not UTF-8 do not spoil the rest. NULL if it is no JSON. */
json_t *stored_parse(char *text);

/* With all 64 bits, or 0 for a member that is missing or of another type. */
int64_t stored_number(const json_t *object, const char *key);

/* Like json_text_at for a name, which it also changes so that it stays on its line. */
const char *stored_name(json_t *object, const char *key);

/* Adds "rank 3 (host node7, pid 4411)", as far as `process` tells, which may be NULL. */
void stored_add_rank(struct text *text, int rank, json_t *process);

/* Adds "communicator "dp"", or its id if it has no name. */
void stored_add_communicator(struct text *text, const char *name, const char *id);

/* Adds "850 us", "12.5 s" or "2 h 5 min". */
void stored_add_duration(struct text *text, double seconds);

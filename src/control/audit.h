/* Links in shared host memory. No proxy counts their bytes, and an executor must not have to, but
 * the flags and credits tell what has passed. Each monitor reads them through its own mappings, and
 * the two readings of a sound link are the same whenever it is at rest. */
#pragma once

#include "control/note.h"

bool audit_can_read(const struct connection *connection);

/* Counts slots and credits in place of bytes. */
struct traffic audit_count(const struct connection *connection);

/* On the first channel, which takes part in every message. */
bool audit_is_outbox_empty(const struct connection *connection);

/* A probe's pattern, which is never zero, where it goes in a link, and the form that it has there.
 */
uint64_t audit_draw_pattern(int64_t time);
struct word_pair *audit_place_in(char *box, enum audit_turn turn);
struct word_pair audit_pair_of(uint64_t pattern);
bool audit_is_pattern(struct word_pair found, uint64_t pattern);

/* Reads this end for a probe's question or answer, and writes `pattern` to the peer's memory. */
void audit_begin(struct audit *ours, const struct connection *connection, enum audit_turn turn,
                 uint64_t pattern);

/* What has become of this end's slots, by the other end's reading. */
struct delivery audit_compare(const struct connection *connection, const struct audit *theirs);

/* Whether the pattern of the other end's audit_begin has arrived on every channel. */
bool audit_finds_pattern(const struct connection *connection, enum audit_turn turn,
                         uint64_t pattern);

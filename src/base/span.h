/* A piece of someone else's string, for taking text apart without copying it. */
#pragma once

#include <stddef.h>

struct span {
  const char *start;
  size_t length;
};

/* The arguments for "%.*s". */
#define SPAN_ARGUMENTS(span) (int)(span).length, (span).start

struct span span_of(const char *string);

/* Without white space at either end. */
struct span span_trim(struct span span);

/* Without one pair of enclosing quotes. */
struct span span_unquote(struct span span);

bool span_equals(struct span span, const char *string);

/* Whether it is `word`, in any letter case. */
bool span_is(struct span span, const char *word);

bool span_contains(struct span span, char wanted);

/* Removes `prefix` if the span starts with it. */
bool span_skip(struct span *span, const char *prefix);

/* Removes everything up to and including the first `separator`, or all if there is none, and
 * returns what stood before the separator. */
struct span span_split(struct span *span, char separator);

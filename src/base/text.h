/* Builds messages in a fixed buffer. What does not fit is cut off. */
#pragma once

#include <stdarg.h>
#include <stddef.h>

struct text {
  char *buffer;
  size_t capacity;
  size_t length;
};

struct text text_begin(char *buffer, size_t capacity);
void text_add(struct text *text, const char *format, ...) __attribute__((format(printf, 2, 3)));
void text_add_list(struct text *text, const char *format, va_list arguments)
    __attribute__((format(printf, 2, 0)));

/* Adds "rank 3" or "ranks 0-2, 5" for the ranks whose entry is set. */
void text_add_ranks(struct text *text, const bool *chosen, int rank_count);

/* Copies a name that came from a user or a peer, and may lack its terminator within
 * `source_capacity`. Control characters become '?'. */
void text_copy_name(char *target, size_t capacity, const char *source, size_t source_capacity);

/* The same for a message of several lines. */
void text_copy_lines(char *target, size_t capacity, const char *source, size_t source_capacity);

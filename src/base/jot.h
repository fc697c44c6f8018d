/* Writes JSON into a text. `key` is NULL within an array, and for the outermost value. */
#pragma once

#include <stdint.h>

#include "base/text.h"

/* `bracket` is '{' or '[', and then '}' or ']'. */
void jot_open(struct text *text, const char *key, char bracket);
void jot_close(struct text *text, char bracket);

/* Bytes above ASCII pass as they are, whether or not they are UTF-8. */
void jot_string(struct text *text, const char *key, const char *value);
void jot_number(struct text *text, const char *key, int64_t value);
void jot_flag(struct text *text, const char *key, bool value);

/* As a string in hexadecimal, since many readers keep only 53 bits of a number. */
void jot_id(struct text *text, const char *key, uint64_t id);

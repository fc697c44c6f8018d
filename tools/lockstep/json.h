/* JSON for scripts. Values are built with jansson. */
#pragma once

#include <jansson.h>

enum { JSON_LAYOUT = JSON_INDENT(2) | JSON_REAL_PRECISION(9) };

/* A string for any bytes, through terminal_clean: json_string refuses those that are not UTF-8.
 * NULL gives null. In json_pack, pass it as "o". */
json_t *json_text(const char *text);

/* An object's member: "" or 0 if it is missing or of another type. */
const char *json_text_at(const json_t *object, const char *key);
double json_number_at(const json_t *object, const char *key);

/* Declares `item`, and its place as ITEM_index. It is two loops, so `break` does not leave it. */
#define FOR_EACH_ITEM(item, array)                                                     \
  for (size_t item##_index = 0; item##_index < json_array_size(array); item##_index++) \
    for (json_t *item = json_array_get(array, item##_index); item; item = NULL)

/* Writes a value and a line end to stdout, and releases it. Exits with EXIT_UNABLE if it cannot. */
void json_print(json_t *value);

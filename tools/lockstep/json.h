/* JSON for scripts. Values are built with jansson. */
#pragma once

#include <jansson.h>

enum { JSON_LAYOUT = JSON_INDENT(2) | JSON_REAL_PRECISION(9) };

/* A string for any bytes, through terminal_clean: json_string refuses those that are not UTF-8.
 * NULL gives null. In json_pack, pass it as "o". */
json_t *json_text(const char *text);

/* Writes a value and a line end to stdout, and releases it. Exits with EXIT_UNABLE if it cannot. */
void json_print(json_t *value);

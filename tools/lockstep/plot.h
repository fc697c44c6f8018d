/* A benchmark's JSON as a picture that needs no other file, no script and no network. */
#pragma once

#include <jansson.h>

enum plot_format { PLOT_UNKNOWN, PLOT_SVG, PLOT_HTML };

/* By the name's ending. */
enum plot_format plot_format_of(const char *path);

/* HTML has the numbers as a table too. Exits if `results` is no benchmark's, or `path` cannot be
 * written. */
void plot_write(const char *path, json_t *results);

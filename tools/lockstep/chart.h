/* One chart in SVG: curves against size. */
#pragma once

#include <stdio.h>

enum { CHART_WIDTH = 520, CHART_HEIGHT = 360 };

enum quantity { QUANTITY_TIME, QUANTITY_BANDWIDTH, QUANTITY_COUNT };

struct point {
  double bytes;                  /* above 0 */
  double values[QUANTITY_COUNT]; /* microseconds, above 0, and GB/s */
  bool is_wrong;
};

struct curve {
  const char *name;
  const char *colour;
  bool is_dashed;
  struct point *points; /* by size; at least one */
  size_t count;
};

/* Time gets a logarithmic axis. */
void chart_draw(FILE *file, int left, int top, enum quantity quantity, const struct curve *curves,
                int count);

/* A sample of the curve's line, and its name. Returns about how wide they are. */
int chart_draw_key(FILE *file, int left, int top, const struct curve *curve);

/* Writes text so that it stays text in SVG and HTML. */
void chart_write_text(FILE *file, const char *text);

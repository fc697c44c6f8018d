/* A benchmark's JSON as the curves and the words of a plot. */
#pragma once

#include <jansson.h>

#include "chart.h"

enum { MOST_CURVES = 4, MOST_SECTIONS = 128, LABEL_BYTES = 40 };

/* The rows of one type and operator, which get a pair of charts. */
struct section {
  const char *type, *op;
  struct curve curves[MOST_CURVES];
};

struct plot {
  char title[128], subtitle[256];
  char names[MOST_CURVES][LABEL_BYTES + 16];
  int curve_count, section_count;
  struct section sections[MOST_SECTIONS];
};

/* Exits if `results` is no benchmark's. They must outlive the plot. */
struct plot *plot_read(json_t *results);
void plot_free(struct plot *plot);

/* A line on stderr that says how far a long sweep has come. Only a terminal gets it. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct {
  uint64_t rows; /* 0 if there is no end */
  double start;
  int width; /* of the line that shows now */
} Progress;

Progress progress_begin(uint64_t rows);

/* Bracket the timing of one row, so that the line never mixes with the table. */
void progress_show(Progress *progress, uint64_t rows_done, size_t bytes);
void progress_hide(Progress *progress);

#include "progress.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "team.h"

Progress progress_begin(uint64_t rows) {
  return (Progress){.rows = rows, .start = team_clock()};
}

void progress_show(Progress *progress, uint64_t rows_done, size_t bytes) {
  if (!isatty(STDERR_FILENO)) return;
  char total[32] = "";
  if (progress->rows) snprintf(total, sizeof total, " of %" PRIu64, progress->rows);
  progress->width = fprintf(stderr, "# row %" PRIu64 "%s: %zu bytes, after %.0f s\r", rows_done + 1,
                            total, bytes, team_clock() - progress->start);
}

void progress_hide(Progress *progress) {
  if (progress->width > 0) fprintf(stderr, "%*s\r", progress->width, "");
  progress->width = 0;
}

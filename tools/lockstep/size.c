#include "size.h"

#include <stdio.h>

struct size_text size_in_words(double bytes) {
  static const char *const UNITS[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  size_t unit = 0;
  for (; bytes >= 1024 && unit + 1 < sizeof UNITS / sizeof *UNITS; unit++) bytes /= 1024;
  struct size_text size;
  snprintf(size.text, sizeof size.text, "%.4g %s", bytes, UNITS[unit]);
  return size;
}

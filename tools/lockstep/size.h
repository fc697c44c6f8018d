/* A number of bytes, for people. */
#pragma once

struct size_text {
  char text[32];
};

/* "8 B", "1.5 MiB". */
struct size_text size_in_words(double bytes);

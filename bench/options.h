/* The command line. The table in options.c says what each member means. */
#pragma once

#include <stddef.h>

enum { OPTIONS_ALL = -1, OPTIONS_MAX_REPEATS = 1000 };
enum { AVERAGE_FIRST, AVERAGE_MEAN, AVERAGE_MIN, AVERAGE_MAX };
enum { REGISTRATION_NONE, REGISTRATION_LOCAL, REGISTRATION_WINDOW };

typedef struct {
  size_t min_bytes, max_bytes, step_bytes, volume;
  int step_factor, parts;
  int type, op; /* or OPTIONS_ALL */
  int root, moves_root, misalignment, registration;
  int communicators, costs;
  int processes, threads, ranks_per_thread, parallel_init;
  int iterations, group_size, warmups, repeats, cycles, checks;
  int replays, blocking, null_stream, cpu_time, average, timeout;
  const char *other_library, *json_path;
} Options;

/* Does not return after bad input or --help. */
Options options_parse(int argc, char **argv);

void options_print_flags(void);

/* Reads a whole number from `least` to `most`, or fails, calling it `what`. */
int options_integer(const char *what, const char *text, int least, int most);

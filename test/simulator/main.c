/* Walks the library's schedules with no data and no links, for any number of ranks. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "commands.h"

/* A proof takes time and memory that grow with the square of the ranks. */
enum { MOST_PROVED = 4096 };

static const char USAGE[] =
    "usage: simulate prove LEAST_RANKS MOST_RANKS\n"
    "       simulate mutate\n"
    "       simulate report RANKS RANKS_PER_HOST BYTES\n";

[[noreturn]] static void refuse(void) {
  fputs(USAGE, stderr);
  exit(2);
}

static uint64_t number_of(const char *text, uint64_t least, uint64_t most) {
  char *end = NULL;
  uint64_t number = strtoull(text, &end, 10);
  if (!*end && number >= least && number <= most) return number;
  fprintf(stderr, "simulate: \"%s\" is not a number from %ju to %ju\n", text, (uintmax_t)least,
          (uintmax_t)most);
  refuse();
}

static uint32_t ranks_of(const char *text) {
  return (uint32_t)number_of(text, 1, MAX_RANKS);
}

static ncclResult_t run(int count, char **words) {
  if (count == 3 && strcmp(words[0], "prove") == 0) {
    uint32_t least = (uint32_t)number_of(words[1], 1, MOST_PROVED);
    return prove(least, (uint32_t)number_of(words[2], least, MOST_PROVED));
  }
  if (count == 1 && strcmp(words[0], "mutate") == 0) return mutate();
  if (count == 4 && strcmp(words[0], "report") == 0) {
    return report(ranks_of(words[1]), ranks_of(words[2]),
                  number_of(words[3], 1, CALL_BYTES_LIMIT - 1));
  }
  refuse();
}

int main(int argc, char **argv) {
  if (run(argc - 1, argv + 1) == ncclSuccess) return EXIT_SUCCESS;
  fprintf(stderr, "simulate: %s\n", error_text());
  return EXIT_FAILURE;
}

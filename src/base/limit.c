#include "base/limit.h"

#include <errno.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/resource.h>

static const struct {
  int resource;
  char option; /* of the shell's ulimit */
  const char *name;
  const char *unit;
  const char *need;
} LIMITS[] = {
    [LIMIT_DESCRIPTORS] = {RLIMIT_NOFILE, 'n', "descriptors (RLIMIT_NOFILE)", "",
                           "up to 32, 1 for each network address and 6 for each peer, and the id's "
                           "maker 1 more for each rank"},
    [LIMIT_ADDRESS_SPACE] = {RLIMIT_AS, 'v', "address space (RLIMIT_AS)", " bytes",
                             "about 100 MiB, and a stack for each of up to 8 threads"},
    [LIMIT_LOCKED_MEMORY] = {RLIMIT_MEMLOCK, 'l', "locked memory (RLIMIT_MEMLOCK)", " bytes",
                             "about 100 MiB where its memory is locked"},
    [LIMIT_FILE_SIZE] = {RLIMIT_FSIZE, 'f', "a file's size (RLIMIT_FSIZE)", " bytes",
                         "up to 48 MiB, since shared memory counts as a file"},
    [LIMIT_THREADS] = {RLIMIT_NPROC, 'u', "the user's threads (RLIMIT_NPROC)", "", "up to 8"},
};

size_t limit_value(enum limit limit) {
  struct rlimit bounds;
  bool is_set = getrlimit(LIMITS[limit].resource, &bounds) == 0 && bounds.rlim_cur != RLIM_INFINITY;
  return is_set ? bounds.rlim_cur : SIZE_MAX;
}

void limit_describe(struct text *text, enum limit limit) {
  size_t value = limit_value(limit);
  if (value == SIZE_MAX) return;
  text_add(text, ". The limit on %s is %zu%s. A communicator needs %s. Raise it with `ulimit -%c`",
           LIMITS[limit].name, value, LIMITS[limit].unit, LIMITS[limit].need, LIMITS[limit].option);
}

bool limit_locks_all_memory(void) {
  size_t limit = limit_value(LIMIT_LOCKED_MEMORY);
  if (limit == SIZE_MAX) return false;
  void *trial = mmap(NULL, limit + 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (trial != MAP_FAILED) munmap(trial, limit + 1);
  return trial == MAP_FAILED && errno == EAGAIN;
}

void limit_raise(enum limit limit) {
  struct rlimit bounds;
  if (getrlimit(LIMITS[limit].resource, &bounds) != 0) return;
  bounds.rlim_cur = bounds.rlim_max;
  setrlimit(LIMITS[limit].resource, &bounds);
}

#include "host/filler.h"

#include "base/clock.h"
#include "host/cache.h"

enum { PIECES_IN_A_TRIAL = 128, MOST_TIMED_BYTES = 16 << 10 };

/* The writer does not see what its reader pays for a piece that is in no cache. */
static constexpr float LEAST_GAIN = 2.5F;

static void copy(enum filler_way way, char *slot, const char *source, size_t bytes) {
  if (way == FILLER_PAST) {
    cache_bypass(slot, source, bytes);
  } else {
    memcpy(slot, source, bytes);
  }
}

/* The source is read first, so that the time is that of the writes. */
static float copy_and_time(enum filler_way way, char *slot, const char *source, size_t bytes) {
  for (size_t at = 0; at < bytes; at += CACHE_LINE) (void)*(const volatile char *)(source + at);
  int64_t start = clock_now();
  copy(way, slot, source, bytes);
  return (float)(clock_now() - start) / (float)bytes;
}

void filler_choose_and_copy(struct filler *filler, char *slot, const char *source, size_t bytes) {
  bool gains = filler->cost[FILLER_THROUGH] > LEAST_GAIN * filler->cost[FILLER_PAST];
  uint32_t turn = filler->pieces++ % PIECES_IN_A_TRIAL;
  size_t timed = 0;
  if (turn < FILLER_WAYS) {
    timed = smaller(bytes, MOST_TIMED_BYTES);
    filler->cost[turn] = copy_and_time(turn, slot, source, timed);
  }
  copy(gains ? FILLER_PAST : FILLER_THROUGH, slot + timed, source + timed, bytes - timed);
}

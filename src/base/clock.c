#include "base/clock.h"

#include <errno.h>
#include <limits.h>
#include <time.h>

static int64_t read_clock(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return now.tv_sec * SECOND + now.tv_nsec;
}

int64_t clock_now(void) {
  return read_clock(CLOCK_MONOTONIC);
}

int64_t clock_wall(void) {
  return read_clock(CLOCK_REALTIME);
}

struct timespec clock_timespec(int64_t time) {
  return (struct timespec){time / SECOND, time % SECOND};
}

void clock_sleep(int64_t duration) {
  struct timespec left = clock_timespec(duration);
  while (nanosleep(&left, &left) != 0 && errno == EINTR) continue;
}

int clock_poll_timeout(int64_t deadline) {
  if (deadline == NEVER) return -1;
  int64_t now = clock_now();
  if (deadline <= now) return 0;
  int64_t milliseconds = (deadline - now - 1) / MILLISECOND + 1;
  return milliseconds < INT_MAX ? (int)milliseconds : INT_MAX;
}

int64_t clock_after(int64_t start, int64_t duration) {
  return duration > NEVER - start ? NEVER : start + duration;
}

int64_t clock_earlier(int64_t one, int64_t other) {
  return one < other ? one : other;
}

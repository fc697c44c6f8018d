/* Monotonic time, in nanoseconds. */
#pragma once

#include <stdint.h>
#include <time.h>

#define MICROSECOND INT64_C(1000)
#define MILLISECOND INT64_C(1000000)
#define SECOND INT64_C(1000000000)
#define NEVER INT64_MAX

int64_t clock_now(void);

/* Since 1970, for files and for people. It may jump. */
int64_t clock_wall(void);

struct timespec clock_timespec(int64_t time);

void clock_sleep(int64_t duration);

/* The time left until `deadline` as poll() takes it: rounded up, and -1 for NEVER. */
int clock_poll_timeout(int64_t deadline);

/* `start + duration`, where a duration of NEVER gives NEVER. */
int64_t clock_after(int64_t start, int64_t duration);

int64_t clock_earlier(int64_t one, int64_t other);

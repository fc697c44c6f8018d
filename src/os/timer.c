#include "os/timer.h"

#include <sys/timerfd.h>

#include "base/clock.h"
#include "base/error.h"
#include "os/descriptor.h"

ncclResult_t timer_open(int *timer) {
  *timer = DESCRIPTOR_OPEN(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK));
  return *timer >= 0 ? ncclSuccess : error_system("cannot open a timer");
}

void timer_set(int timer, int64_t deadline) {
  struct itimerspec setting = {0};
  if (deadline != NEVER) setting.it_value = clock_timespec(deadline);
  timerfd_settime(timer, TFD_TIMER_ABSTIME, &setting, NULL);
}

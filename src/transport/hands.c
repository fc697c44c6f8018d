#include "transport/hands.h"

#include <sched.h>

#include "base/clock.h"
#include "os/thread.h"

/* Several times what it takes to wake a thread. */
#define LONG_TURN (50 * MICROSECOND)
#define SPIN_AFTER_NEED MILLISECOND

static bool are_needed(const struct hands *hands) {
  return clock_now() - hands->needed_at < SPIN_AFTER_NEED;
}

static bool note_need(struct hands *hands, int64_t began) {
  int64_t now = clock_now();
  if (now - began < LONG_TURN) return false;
  hands->needed_at = now;
  return true;
}

/* Says whether to go on. */
static bool await_need(struct hands *hands) {
  if (are_needed(hands)) return !hands->stop;
  pthread_mutex_lock(&hands->lock);
  while (!hands->stop && !are_needed(hands)) pthread_cond_wait(&hands->call, &hands->lock);
  pthread_mutex_unlock(&hands->lock);
  return !hands->stop;
}

static void *work(void *context) {
  struct hands *hands = context;
  while (await_need(hands)) {
    int64_t began = clock_now();
    if (hands->turn(hands->context)) {
      note_need(hands, began);
    } else {
      sched_yield();
    }
  }
  return NULL;
}

static void call_all(struct hands *hands) {
  pthread_mutex_lock(&hands->lock);
  pthread_cond_broadcast(&hands->call);
  pthread_mutex_unlock(&hands->lock);
}

void hands_note_turn(struct hands *hands, int64_t began, uint32_t wanted) {
  if (!note_need(hands, began)) return;
  if (hands->count < wanted &&
      thread_start(&hands->threads[hands->count], "lockstep hand", work, hands) == ncclSuccess)
    hands->count++;
  call_all(hands);
}

void hands_stop(struct hands *hands) {
  hands->stop = true;
  call_all(hands);
  for (uint32_t i = 0; i < hands->count; i++) pthread_join(hands->threads[i], NULL);
}

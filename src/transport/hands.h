/* Hands: threads that join in the proxy's work while it has more than one core can do. The proxy
 * never depends on them. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>

enum { MOST_HANDS = 3 };

struct hands {
  bool (*turn)(void *context); /* says whether anything moved */
  void *context;
  _Atomic int64_t needed_at;
  atomic_bool stop;
  pthread_mutex_t lock;
  pthread_cond_t call;
  uint32_t count;
  pthread_t threads[MOST_HANDS];
};

#define HANDS_OF(turn_, context_)     \
  {.turn = (turn_),                   \
   .context = (context_),             \
   .lock = PTHREAD_MUTEX_INITIALIZER, \
   .call = PTHREAD_COND_INITIALIZER}

/* After a turn that moved something. If it was long, up to `wanted` hands start or wake. For one
 * thread at a time. */
void hands_note_turn(struct hands *hands, int64_t began, uint32_t wanted);

void hands_stop(struct hands *hands);

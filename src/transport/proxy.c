#include "transport/proxy.h"

#include <poll.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/error.h"
#include "os/descriptor.h"
#include "os/thread.h"
#include "transport/hands.h"

/* How long the proxy keeps polling after the last sign of work. */
#define SPIN_DURING_CALL (200 * MILLISECOND)
#define SPIN_BETWEEN_CALLS (5 * MILLISECOND)
/* Only the first channel reports a call's end, so the others may need the proxy a little longer. */
#define NAPS_AFTER_CALL SECOND
#define GLANCE_PATIENCE (100 * MILLISECOND)

enum { NAP_MS = 1, SLEEP_MS = 100 };

struct proxy {
  const struct status *status;
  bool serves_gpu;
  pthread_mutex_t turning;
  pthread_t thread;
  int bell;
  atomic_uint launched; /* the number of the last call launched */
  atomic_uint transfers_launched;
  atomic_bool has_graphs;
  atomic_bool is_asleep;
  atomic_bool stops;
  struct hands hands;
  bool has_hung_up; /* this and the rest change under `turning` */
  uint32_t wanted_hands;
  atomic_uint count;
  struct connection *connections[];
};

static bool turn(const struct proxy *proxy, bool is_hand) {
  bool moved = false;
  for (uint32_t i = 0; i < proxy->count; i++) {
    struct connection *connection = proxy->connections[i];
    if (!is_hand || connection->hands > 0) moved |= connection->transport->progress(connection);
  }
  return moved;
}

static bool turn_by_hand(void *proxy) {
  return turn(proxy, true);
}

bool proxy_turn(struct proxy *proxy) {
  if (pthread_mutex_trylock(&proxy->turning) != 0) return false;
  int64_t began = proxy->wanted_hands ? clock_now() : 0;
  bool moved = turn(proxy, false);
  if (moved && began) hands_note_turn(&proxy->hands, began, proxy->wanted_hands);
  pthread_mutex_unlock(&proxy->turning);
  return moved;
}

bool proxy_count(struct proxy *proxy, struct connection *connection, struct traffic *traffic) {
  if (pthread_mutex_trylock(&proxy->turning) != 0) return false;
  bool is_still = !connection->transport->progress(connection);
  if (is_still) {
    *traffic = connection->transport->count(connection);
    traffic->is_unflushed = !connection->transport->is_flushed(connection, true);
  }
  pthread_mutex_unlock(&proxy->turning);
  return is_still;
}

bool proxy_glance(struct proxy *proxy, const struct connection *connection,
                  struct traffic *traffic) {
  struct timespec until = clock_timespec(clock_wall() + GLANCE_PATIENCE);
  if (pthread_mutex_timedlock(&proxy->turning, &until) != 0) return false;
  *traffic = connection->transport->count(connection);
  pthread_mutex_unlock(&proxy->turning);
  return true;
}

bool proxy_is_flushed(struct proxy *proxy, bool acknowledged) {
  bool flushed = true;
  pthread_mutex_lock(&proxy->turning);
  for (uint32_t i = 0; flushed && i < proxy->count; i++) {
    flushed = proxy->connections[i]->transport->is_flushed(proxy->connections[i], acknowledged);
  }
  pthread_mutex_unlock(&proxy->turning);
  return flushed;
}

/* Replays advance the call number unseen, so with graphs it says nothing. */
static bool is_in_call(const struct proxy *proxy) {
  return proxy->serves_gpu && !proxy->has_graphs &&
         (proxy->launched != word_load(&proxy->status->finished) ||
          proxy->transfers_launched != word_load(&proxy->status->transfers_finished));
}

/* Says whether it was woken. `is_asleep` is set before `launched` is read, and the launcher does
 * the opposite, so one of the two sees the other. */
static bool rest(struct proxy *proxy, bool lightly) {
  proxy->is_asleep = true;
  struct pollfd bell = {.fd = proxy->bell, .events = POLLIN};
  lightly = lightly || proxy->has_graphs || is_in_call(proxy);
  bool woken = poll(&bell, 1, lightly ? NAP_MS : SLEEP_MS) > 0;
  proxy->is_asleep = false;
  if (woken) bell_clear(proxy->bell);
  return woken;
}

static void *serve(void *context) {
  struct proxy *proxy = context;
  /* Until the first proxy_add, nothing else rings: the proxy does not count as asleep. */
  socket_wait(proxy->bell, POLLIN, (struct patience){-1, NEVER});
  bell_clear(proxy->bell);
  int64_t last_work = clock_now() - NAPS_AFTER_CALL;
  int64_t last_sign = last_work; /* of a host rank's calls, which do not wake the proxy */
  uint32_t finished = 0;
  while (!proxy->stops) {
    bool moved = proxy_turn(proxy);
    if (!proxy->serves_gpu && (moved || finished != word_load(&proxy->status->finished))) {
      finished = word_load(&proxy->status->finished);
      last_sign = clock_now();
    }
    /* A host rank's caller does the turning, and would only be held up by a second thread. */
    bool worked = moved && proxy->serves_gpu;
    int64_t idle = clock_now() - last_work;
    if (!worked && idle < (is_in_call(proxy) ? SPIN_DURING_CALL : SPIN_BETWEEN_CALLS)) {
      sched_yield();
    } else if (worked ||
               rest(proxy, clock_earlier(idle, clock_now() - last_sign) < NAPS_AFTER_CALL)) {
      last_work = clock_now();
    }
  }
  return NULL;
}

static void wake(struct proxy *proxy) {
  if (proxy->is_asleep) bell_ring(proxy->bell);
}

void proxy_expect_launch(struct proxy *proxy, uint32_t calls) {
  proxy->launched += calls;
  wake(proxy);
}

void proxy_expect_transfers(struct proxy *proxy, uint32_t launch) {
  proxy->transfers_launched = launch;
  wake(proxy);
}

void proxy_expect_replays(struct proxy *proxy) {
  proxy->has_graphs = true;
  wake(proxy);
}

void proxy_add(struct proxy *proxy, struct connection *connection) {
  pthread_mutex_lock(&proxy->turning);
  proxy->connections[proxy->count] = connection;
  proxy->count++; /* only now may a hand see it */
  proxy->wanted_hands = (uint32_t)larger(proxy->wanted_hands, connection->hands);
  if (proxy->has_hung_up) connection->transport->hang_up(connection);
  pthread_mutex_unlock(&proxy->turning);
  bell_ring(proxy->bell);
}

ncclResult_t proxy_start(struct proxy **proxy, uint32_t capacity, bool serves_gpu,
                         const struct status *status) {
  struct proxy *made = malloc(sizeof *made + capacity * sizeof(struct connection *));
  if (!made) return error_system("cannot allocate memory");
  *made = (struct proxy){.status = status,
                         .serves_gpu = serves_gpu,
                         .turning = PTHREAD_MUTEX_INITIALIZER,
                         .bell = -1,
                         .hands = HANDS_OF(turn_by_hand, made)};
  ncclResult_t result = bell_open(&made->bell);
  if (result == ncclSuccess) result = thread_start(&made->thread, "lockstep proxy", serve, made);
  if (result == ncclSuccess) {
    *proxy = made;
  } else {
    descriptor_close(&made->bell);
    free(made);
  }
  return result;
}

bool proxy_move(struct proxy *proxy, const cpu_set_t *cores) {
  return pthread_setaffinity_np(proxy->thread, sizeof *cores, cores) == 0;
}

void proxy_hang_up(struct proxy *proxy) {
  pthread_mutex_lock(&proxy->turning);
  proxy->has_hung_up = true;
  for (uint32_t i = 0; i < proxy->count; i++)
    proxy->connections[i]->transport->hang_up(proxy->connections[i]);
  pthread_mutex_unlock(&proxy->turning);
}

void proxy_stop(struct proxy *proxy) {
  if (!proxy) return;
  proxy->stops = true;
  bell_ring(proxy->bell);
  pthread_join(proxy->thread, NULL);
  hands_stop(&proxy->hands);
  proxy_hang_up(proxy);
  descriptor_close(&proxy->bell);
  free(proxy);
}

#include "control/lobby.h"

#include "control/desk.h"
#include "control/watch.h"

struct newcomer *lobby_newcomers;

static void forget_in_child(void) {
  lobby_newcomers = NULL;
}

__attribute__((constructor)) static void watch_forks(void) {
  pthread_atfork(NULL, NULL, forget_in_child);
}

void lobby_enter(struct newcomer *newcomer) {
  newcomer->since = clock_now();
  pthread_mutex_lock(watch_lock());
  newcomer->next = lobby_newcomers;
  lobby_newcomers = newcomer;
  pthread_mutex_unlock(watch_lock());
  desk_hold();
}

void lobby_note_all_have_come(struct newcomer *newcomer) {
  pthread_mutex_lock(watch_lock());
  newcomer->have_all_come = true;
  pthread_mutex_unlock(watch_lock());
}

void lobby_leave(struct newcomer *newcomer) {
  if (!newcomer->since) return;
  pthread_mutex_lock(watch_lock());
  struct newcomer **link = &lobby_newcomers;
  while (*link && *link != newcomer) link = &(*link)->next;
  if (*link) *link = newcomer->next;
  pthread_mutex_unlock(watch_lock());
  desk_release();
}

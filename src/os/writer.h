/* A thread that makes one sendmsg at a time for another, which can read meanwhile. On a fast
 * network the kernel's copying takes a core each way. */
#pragma once

#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>
#include <sys/socket.h>

/* Zeroed at first. Its functions are for one thread at a time. */
struct writer {
  bool is_running;
  bool is_asked;
  pthread_t thread;
  sem_t bell;
  sem_t answer;
  int fd; /* negative: the thread is to end */
  struct msghdr message;
  ssize_t sent;
  int error;
};

/* Says no if the thread cannot be started. `fd` must not block, and the message's parts must stay
 * as they are until writer_answer says yes. */
bool writer_ask(struct writer *writer, int fd, struct msghdr message);

/* Says whether the write is over, and then gives its result and sets errno. */
bool writer_answer(struct writer *writer, ssize_t *sent);

/* Waits for a write that is under way, and forgets it. */
void writer_stop(struct writer *writer);

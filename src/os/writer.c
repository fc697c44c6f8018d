#include "os/writer.h"

#include <errno.h>

#include "os/thread.h"

static void await(sem_t *semaphore) {
  while (sem_wait(semaphore) != 0) continue;
}

static void *serve(void *context) {
  struct writer *writer = context;
  for (;;) {
    await(&writer->bell);
    if (writer->fd < 0) return NULL;
    writer->sent = sendmsg(writer->fd, &writer->message, MSG_NOSIGNAL);
    writer->error = errno;
    sem_post(&writer->answer);
  }
}

bool writer_ask(struct writer *writer, int fd, struct msghdr message) {
  if (!writer->is_running) {
    sem_init(&writer->bell, 0, 0);
    sem_init(&writer->answer, 0, 0);
    writer->is_running =
        thread_start(&writer->thread, "lockstep writer", serve, writer) == ncclSuccess;
    if (!writer->is_running) return false;
  }
  writer->fd = fd;
  writer->message = message;
  writer->is_asked = true;
  sem_post(&writer->bell);
  return true;
}

bool writer_answer(struct writer *writer, ssize_t *sent) {
  if (sem_trywait(&writer->answer) != 0) return false;
  writer->is_asked = false;
  *sent = writer->sent;
  errno = writer->error;
  return true;
}

void writer_stop(struct writer *writer) {
  if (!writer->is_running) return;
  if (writer->is_asked) await(&writer->answer);
  writer->fd = -1;
  sem_post(&writer->bell);
  pthread_join(writer->thread, NULL);
  sem_destroy(&writer->bell);
  sem_destroy(&writer->answer);
  writer->is_running = writer->is_asked = false;
}

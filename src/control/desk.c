#include "control/desk.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/log.h"
#include "control/clerk.h"
#include "os/descriptor.h"
#include "os/random.h"
#include "os/thread.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static unsigned holds;
static pthread_t thread;
static bool is_open;
static int listener = -1;
static int closing = -1;

static void forget_in_child(void) {
  pthread_mutex_init(&lock, NULL);
  holds = 0;
  is_open = false;
  listener = closing = -1;
}

__attribute__((constructor)) static void watch_forks(void) {
  pthread_atfork(NULL, NULL, forget_in_child);
}

/* A user namespace shows all users whom it does not know as one, whose id may be ours too. The
 * host's root, who owns /proc, is then among them. */
static bool stands_for_strangers(uid_t user) {
  struct stat proc;
  return user != 0 && stat("/proc/version", &proc) == 0 && proc.st_uid == user;
}

bool desk_trusts(int fd) {
  struct ucred peer;
  socklen_t length = sizeof peer;
  return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &length) == 0 && peer.uid == geteuid() &&
         !stands_for_strangers(peer.uid);
}

static void *receive_callers(void *) {
  struct patience until_closed = {closing, NEVER};
  while (socket_check_patience(until_closed) == ncclSuccess) {
    if (socket_wait(listener, POLLIN, until_closed) != ncclSuccess) continue;
    int fd = socket_accept(listener);
    /* The listener stays ready for as long as it cannot accept. */
    if (fd < 0 && errno != EAGAIN) clock_sleep(10 * MILLISECOND);
    if (fd >= 0 && desk_trusts(fd)) clerk_take(&fd);
    descriptor_close(&fd);
  }
  return NULL;
}

static ncclResult_t open_desk(void) {
  uint32_t salt;
  TRY(random_fill(&salt, sizeof salt));
  union address address = {.local.family = AF_UNIX};
  char name[sizeof address.local.name];
  snprintf(name, sizeof name, DESK_PREFIX "%08x%08x", (unsigned)getpid(), salt);
  memcpy(address.local.name + 1, name, sizeof name - 1);
  TRY(bell_open(&closing));
  TRY(socket_listen(&address, false, &listener));
  return thread_start(&thread, "lockstep desk", receive_callers, NULL);
}

static void close_desk(void) {
  if (is_open) {
    bell_ring(closing);
    pthread_join(thread, NULL);
  }
  is_open = false;
  descriptor_close(&listener);
  descriptor_close(&closing);
}

void desk_hold(void) {
  pthread_mutex_lock(&lock);
  holds++;
  is_open = is_open || open_desk() == ncclSuccess;
  if (!is_open) {
    log_info(LOG_INIT, "`lockstep status` will not find this process: %s", error_text());
    close_desk();
  }
  pthread_mutex_unlock(&lock);
}

void desk_release(void) {
  pthread_mutex_lock(&lock);
  if (holds == 1) close_desk();
  if (holds > 0) holds--;
  pthread_mutex_unlock(&lock);
}

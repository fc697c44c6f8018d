#include "os/descriptor.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Held across fork, so that the child sees `owned` exactly as its descriptors are. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool *owned;
static size_t capacity;

static void take_lock(void) {
  pthread_mutex_lock(&lock);
}
static void release_lock(void) {
  pthread_mutex_unlock(&lock);
}

static void close_all_in_child(void) {
  for (size_t fd = 0; fd < capacity; fd++) {
    if (owned[fd]) close((int)fd);
    owned[fd] = false;
  }
  release_lock();
}

/* Registered first, so a fork takes this lock last, as every thread does. */
__attribute__((constructor(101))) static void watch_forks(void) {
  pthread_atfork(take_lock, release_lock, close_all_in_child);
}

static bool record(size_t fd) {
  if (fd >= capacity) {
    size_t larger = 2 * fd + 256;
    bool *grown = realloc(owned, larger);
    if (!grown) return false;
    memset(grown + capacity, 0, larger - capacity);
    owned = grown;
    capacity = larger;
  }
  owned[fd] = true;
  return true;
}

void descriptor_begin_open(void) {
  take_lock();
}

int descriptor_end_open(int fd) {
  int number = errno;
  if (fd >= 0 && !record((size_t)fd)) {
    close(fd);
    fd = -1;
    number = ENOMEM;
  }
  release_lock();
  errno = number;
  return fd;
}

int descriptor_own(int fd) {
  return DESCRIPTOR_OPEN(fd);
}

void descriptor_close(int *fd) {
  if (*fd < 0) return;
  int number = errno;
  take_lock();
  /* In a forked child an inherited number may since have become one of the program's files. */
  if ((size_t)*fd < capacity && owned[*fd]) {
    owned[*fd] = false;
    close(*fd);
  }
  release_lock();
  *fd = -1;
  errno = number;
}

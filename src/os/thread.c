#include "os/thread.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/error.h"
#include "base/text.h"
#include "os/descriptor.h"

struct launch {
  void *(*body)(void *);
  void *context;
  char name[16]; /* the kernel's limit */
};

/* A thread names itself, since it may be gone before its creator could. */
static void *run(void *argument) {
  struct launch launch = *(struct launch *)argument;
  free(argument);
  pthread_setname_np(pthread_self(), launch.name);
  return launch.body(launch.context);
}

ncclResult_t thread_start(pthread_t *thread, const char *name, void *(*body)(void *),
                          void *context) {
  struct launch *launch = malloc(sizeof *launch);
  if (!launch) return error_system("cannot start thread %s", name);
  *launch = (struct launch){.body = body, .context = context};
  text_copy_name(launch->name, sizeof launch->name, name, sizeof launch->name);

  sigset_t all;
  sigset_t previous;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  int failure = pthread_create(thread, NULL, run, launch);
  pthread_sigmask(SIG_SETMASK, &previous, NULL);
  if (!failure) return ncclSuccess;
  free(launch);
  errno = failure;
  ncclResult_t result = error_system("cannot start thread %s", name);
  if (failure != EAGAIN) return result;
  return error_add_limit(error_add_limit(result, LIMIT_ADDRESS_SPACE), LIMIT_THREADS);
}

static bool has_prefix(int folder, const char *thread, const char *prefix) {
  char path[NAME_MAX + sizeof "/comm"];
  char name[16] = "";
  (void)snprintf(path, sizeof path, "%s/comm", thread);
  int fd = DESCRIPTOR_OPEN(openat(folder, path, O_RDONLY | O_CLOEXEC));
  bool is_read = fd >= 0 && read(fd, name, sizeof name - 1) > 0;
  descriptor_close(&fd);
  return is_read && strncmp(name, prefix, strlen(prefix)) == 0;
}

/* Counts the threads whose names do, or do not, begin with `prefix`, until it has `enough`. */
static int count_threads(const char *prefix, bool have_it, int enough) {
  DIR *folder = opendir("/proc/self/task");
  if (!folder) return 0;
  int count = 0;
  for (const struct dirent *entry; count < enough && (entry = readdir(folder));)
    count += entry->d_name[0] != '.' && has_prefix(dirfd(folder), entry->d_name, prefix) == have_it;
  closedir(folder);
  return count;
}

bool thread_program_has_one(void) {
  return count_threads("lockstep ", false, 2) == 1;
}

bool thread_is_any_named(const char *prefix) {
  return count_threads(prefix, true, 1) == 1;
}

ncclResult_t bell_open(int *bell) {
  *bell = DESCRIPTOR_OPEN(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  return *bell >= 0 ? ncclSuccess : error_system("cannot open an eventfd");
}

void bell_ring(int bell) {
  eventfd_write(bell, 1);
}

void bell_clear(int bell) {
  eventfd_t rings;
  eventfd_read(bell, &rings);
}

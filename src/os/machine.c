#include "os/machine.h"

#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/digest.h"
#include "os/descriptor.h"

/* From Linux 5.14, whose headers the build need not have. */
#ifndef SO_NETNS_COOKIE
#define SO_NETNS_COOKIE 71
#endif

static uint64_t add_name(uint64_t digest) {
  char name[HOST_NAME_MAX + 1] = "";
  gethostname(name, sizeof name - 1);
  return digest_add(digest, name, sizeof name);
}

uint64_t machine_kernel(void) {
  char boot[64] = "";
  FILE *file = fopen("/proc/sys/kernel/random/boot_id", "re");
  bool is_known = file && fgets(boot, sizeof boot, file);
  if (file) (void)fclose(file);
  return is_known ? digest_add(DIGEST_START, boot, sizeof boot) : add_name(DIGEST_START);
}

/* Zero where the kernel does not say. Links then find out for themselves, and fall back. */
static uint64_t network_namespace(void) {
  uint64_t cookie = 0;
  socklen_t length = sizeof cookie;
  int fd = DESCRIPTOR_OPEN(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  getsockopt(fd, SOL_SOCKET, SO_NETNS_COOKIE, &cookie, &length);
  descriptor_close(&fd);
  return cookie;
}

uint64_t machine_host(const char *given_id) {
  if (given_id[0]) return digest_add(DIGEST_START, given_id, strlen(given_id));
  uint64_t network = network_namespace();
  return add_name(digest_add(machine_kernel(), &network, sizeof network));
}

static uint64_t process;

static void name_process(void) {
  int64_t now = clock_wall();
  pid_t pid = getpid();
  process = digest_add(digest_add(DIGEST_START, &now, sizeof now), &pid, sizeof pid);
}

__attribute__((constructor)) static void watch_forks(void) {
  name_process();
  pthread_atfork(NULL, NULL, name_process);
}

uint64_t machine_process(void) {
  return process;
}

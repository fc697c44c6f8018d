#include "scarce_system.h"

#include <errno.h>
#include <ifaddrs.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/socket.h>

struct scarcity ncclScarcity;

static bool denies(const char *name) {
  if (__atomic_sub_fetch(&ncclScarcity.calls_left, 1, __ATOMIC_RELAXED) != 0) return false;
  __atomic_store_n(&ncclScarcity.denied, name, __ATOMIC_RELAXED);
  errno = ENOMEM;
  return true;
}

/* The build passes each name to the linker's --wrap. */
#define SCARCE(name, type, failure, arguments, ...)             \
  type __real_##name(__VA_ARGS__);                              \
  type __wrap_##name(__VA_ARGS__);                              \
  type __wrap_##name(__VA_ARGS__) {                             \
    return denies(#name) ? (failure) : __real_##name arguments; \
  }

SCARCE(malloc, void *, NULL, (a), size_t a)
SCARCE(calloc, void *, NULL, (a, b), size_t a, size_t b)
SCARCE(realloc, void *, NULL, (a, b), void *a, size_t b)
SCARCE(aligned_alloc, void *, NULL, (a, b), size_t a, size_t b)
SCARCE(mmap, void *, MAP_FAILED, (a, b, c, d, e, f), void *a, size_t b, int c, int d, int e,
       off_t f)
SCARCE(memfd_create, int, -1, (a, b), const char *a, unsigned b)
SCARCE(ftruncate, int, -1, (a, b), int a, off_t b)
SCARCE(socket, int, -1, (a, b, c), int a, int b, int c)
SCARCE(bind, int, -1, (a, b, c), int a, const void *b, socklen_t c)
SCARCE(listen, int, -1, (a, b), int a, int b)
SCARCE(accept4, int, -1, (a, b, c, d), int a, void *b, socklen_t *c, int d)
SCARCE(connect, int, -1, (a, b, c), int a, const void *b, socklen_t c)
SCARCE(epoll_create1, int, -1, (a), int a)
SCARCE(eventfd, int, -1, (a, b), unsigned a, int b)
SCARCE(timerfd_create, int, -1, (a, b), int a, int b)
SCARCE(getrandom, ssize_t, -1, (a, b, c), void *a, size_t b, unsigned c)
SCARCE(getifaddrs, int, -1, (a), struct ifaddrs **a)
SCARCE(pthread_create, int, ENOMEM, (a, b, c, d), pthread_t *a, void *b, void *(*c)(void *),
       void *d)

int __real_epoll_ctl(int poller, int action, int fd, struct epoll_event *event);
int __wrap_epoll_ctl(int poller, int action, int fd, struct epoll_event *event);

/* Removing needs no memory. */
int __wrap_epoll_ctl(int poller, int action, int fd, struct epoll_event *event) {
  if (action == EPOLL_CTL_ADD && denies("epoll_ctl")) return -1;
  return __real_epoll_ctl(poller, action, fd, event);
}

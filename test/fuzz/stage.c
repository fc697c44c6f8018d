#include "stage.h"

#include <errno.h>
#include <netdb.h>
#include <poll.h>
#include <string.h>
#include <sys/epoll.h>
#include <time.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"

static struct {
  const uint8_t *input;
  size_t left;
  void (*turn)(void);
  int64_t now;
} stage = {.now = SECOND};

void stage_begin(const uint8_t *data, size_t size, void (*turn)(void)) {
  stage.input = data;
  stage.left = size;
  stage.turn = turn;
  stage.now = SECOND;
}

bool stage_is_spent(void) {
  return stage.left == 0;
}

void stage_fill(void *target, size_t bytes) {
  size_t taken = bytes < stage.left ? bytes : stage.left;
  memset(target, 0, bytes);
  if (taken == 0) return;
  memcpy(target, stage.input, taken);
  stage.input += taken;
  stage.left -= taken;
}

uint32_t stage_pick(uint32_t choices) {
  uint8_t byte;
  stage_fill(&byte, 1);
  return byte % choices;
}

void stage_wait(int64_t duration) {
  stage.now += duration;
}

void stage_pass_time(void) {
  stage_wait(MILLISECOND << stage_pick(16));
}

/* Numbers mostly come first in a message, and texts after them. */
void stage_spoil(void *message, size_t bytes) {
  while (stage_pick(2)) {
    uint16_t place;
    stage_fill(&place, sizeof place);
    size_t start = place % bytes >> 2 * stage_pick(4);
    size_t length = (size_t)1 << stage_pick(8);
    stage_fill((char *)message + start, length < bytes - start ? length : bytes - start);
  }
}

void stage_drain(int fd) {
  char bin[4096];
  while (recv(fd, bin, sizeof bin, 0) > 0) continue;
}

void stage_send(int fd, void *message, size_t bytes) {
  stage_drain(fd);
  stage_spoil(message, bytes);
  if (stage_pick(32) == 31) bytes = bytes * stage_pick(256) / 256;
  send(fd, message, bytes, MSG_NOSIGNAL);
}

void stage_pair(int *librarys, int *ours) {
  int ends[2];
  REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
  *librarys = ends[0];
  *ours = ends[1];
}

void stage_check_text(const char *text) {
  for (; *text; text++) REQUIRE(*text == '\n' || ((unsigned char)*text >= ' ' && *text != 0x7f));
}

void stage_check_result(ncclResult_t result) {
  if (result == ncclSuccess) return;
  REQUIRE(result < ncclInProgress && strlen(error_text()) < ERROR_TEXT_BYTES);
  stage_check_text(error_text());
}

#pragma GCC diagnostic ignored "-Wunused-parameter"

WRAP(int, connect, int fd, const struct sockaddr *address, socklen_t length) {
  errno = ECONNREFUSED;
  return -1;
}

WRAP(int, getaddrinfo, const char *host, const char *port, const struct addrinfo *hints,
     struct addrinfo **found) {
  return EAI_NONAME;
}

int stage_call(const union address *own_gate) {
  REQUIRE(own_gate->any.sa_family == AF_UNIX);
  int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
  REQUIRE(fd >= 0);
  if (__real_connect(fd, &own_gate->any, address_length(own_gate)) == 0) return fd;
  close(fd);
  return -1;
}

WRAP(int, clock_gettime, clockid_t clock, struct timespec *now) {
  *now = (struct timespec){stage.now / SECOND, stage.now % SECOND};
  return 0;
}

static void take_turn(int milliseconds) {
  if (stage_is_spent() && milliseconds > 0) stage_wait(milliseconds * MILLISECOND);
  if (stage.turn) stage.turn();
}

WRAP(int, poll, struct pollfd *events, nfds_t count, int milliseconds) {
  int ready = __real_poll(events, count, 0);
  if (ready == 0 && milliseconds != 0) take_turn(milliseconds);
  return ready ? ready : __real_poll(events, count, 0);
}

WRAP(int, epoll_wait, int poller, struct epoll_event *events, int most, int milliseconds) {
  int ready = __real_epoll_wait(poller, events, most, 0);
  if (ready == 0 && milliseconds != 0) take_turn(milliseconds);
  return ready ? ready : __real_epoll_wait(poller, events, most, 0);
}

#include "os/socket.h"

#include <errno.h>
#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "os/descriptor.h"
#include "os/interface.h"

/* A host that is cut off is noticed after 10 + 4 * 4 seconds, or a little sooner by those who ask.
 */
enum { KEEPALIVE_IDLE_SECONDS = 10, KEEPALIVE_INTERVAL_SECONDS = 4, KEEPALIVE_PROBES = 4 };
enum { CUT_OFF_MILLISECONDS = 24000 };

/* How long the kernel keeps a caller that has sent nothing from the listener. */
enum { SILENT_CALLER_SECONDS = 30 };

enum { SHORTAGE_TRIES = 100 };
#define SHORTAGE_PAUSE (2 * MILLISECOND)

union passed_descriptor {
  struct cmsghdr header;
  char space[CMSG_SPACE(sizeof(int))];
};

/* No option is needed for correctness, and sandboxes lack some. */
static void set_option(int fd, int level, int option, int value) {
  setsockopt(fd, level, option, &value, sizeof value);
}

static void tune_tcp(int fd) {
  set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
  set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
  set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
  set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_IDLE_SECONDS);
  set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, KEEPALIVE_INTERVAL_SECONDS);
  set_option(fd, IPPROTO_TCP, TCP_KEEPCNT, KEEPALIVE_PROBES);
}

ncclResult_t socket_open(const union address *address, int *fd) {
  *fd = -1;
  if (address_length(address) == 0) return error_set(ncclInternalError, "an address is invalid");
  int family = address->any.sa_family;
  *fd = DESCRIPTOR_OPEN(socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (*fd < 0) return error_system("cannot open a socket");
  if (family != AF_UNIX) tune_tcp(*fd);
  return ncclSuccess;
}

ncclResult_t socket_listen(union address *address, bool is_surveyed, int *listener) {
  TRY(socket_open(address, listener));
  if (address->any.sa_family != AF_UNIX) {
    set_option(*listener, IPPROTO_TCP, TCP_DEFER_ACCEPT, SILENT_CALLER_SECONDS);
    set_option(*listener, IPPROTO_IP, IP_FREEBIND, is_surveyed);
  }
  socklen_t length = address_length(address);
  /* The kernel lowers the backlog to its own limit. */
  if (bind(*listener, &address->any, length) == 0 && listen(*listener, MAX_RANKS) == 0 &&
      getsockname(*listener, &address->any, &length) == 0) {
    return ncclSuccess;
  }
  descriptor_close(listener);
  char text[ADDRESS_TEXT_BYTES];
  return error_system("cannot listen at %s", address_text(address, text));
}

int socket_accept(int listener) {
  union address peer = {0};
  socklen_t length = sizeof peer;
  int fd = DESCRIPTOR_OPEN(accept4(listener, &peer.any, &length, SOCK_NONBLOCK | SOCK_CLOEXEC));
  if (fd >= 0 && peer.any.sa_family != AF_UNIX) tune_tcp(fd);
  return fd;
}

ncclResult_t socket_check_patience(struct patience patience) {
  struct pollfd cancel = {.fd = patience.cancel, .events = POLLIN};
  if (poll(&cancel, 1, 0) > 0)
    return error_set(ncclRemoteError, "the wait for a peer was cancelled");
  if (clock_now() < patience.deadline) return ncclSuccess;
  return error_set(ncclRemoteError, "the peer did not answer in time");
}

ncclResult_t socket_wait(int fd, short events, struct patience patience) {
  struct pollfd watched[] = {{.fd = fd, .events = events},
                             {.fd = patience.cancel, .events = POLLIN}};
  for (;;) {
    int ready = poll(watched, 2, clock_poll_timeout(patience.deadline));
    if (ready < 0 && errno != EINTR) return error_system("cannot wait for a socket");
    if (ready > 0 && watched[0].revents) return ncclSuccess;
    TRY(socket_check_patience(patience));
  }
}

static bool is_remote(int failure) {
  return failure == ECONNREFUSED || failure == ECONNRESET || failure == ECONNABORTED ||
         failure == EPIPE || failure == ETIMEDOUT || failure == EHOSTUNREACH ||
         failure == EHOSTDOWN || failure == ENETUNREACH || failure == ENETDOWN || failure == ENONET;
}

/* Describes errno, and blames the peer where it is at fault. */
static ncclResult_t fail(const char *action, const char *object) {
  ncclResult_t result = error_system("cannot %s %s", action, object);
  return is_remote(errno) ? ncclRemoteError : result;
}

union address socket_own_end(int fd) {
  union address address = {.v6 = {0}};
  getsockname(fd, &address.any, &(socklen_t){sizeof address});
  return address;
}

union address socket_far_end(int fd) {
  union address address = {.v6 = {0}};
  getpeername(fd, &address.any, &(socklen_t){sizeof address});
  return address;
}

int socket_begin_connect(int fd, const union address *address) {
  if (connect(fd, &address->any, address_length(address)) == 0) return 0;
  return errno == EINTR ? EINPROGRESS : errno;
}

int socket_end_connect(int fd) {
  int failure = 0;
  getsockopt(fd, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){sizeof failure});
  /* TCP connects a socket to itself if it is given the very port that it dials on this host. */
  union address mine = socket_own_end(fd);
  union address peer = socket_far_end(fd);
  return !failure && address_equals(&mine, &peer) ? ECONNREFUSED : failure;
}

void socket_add_path(struct text *text, const union address *source, const union address *target) {
  char words[ADDRESS_TEXT_BYTES];
  union address nowhere = {.v6.sin6_family = source->any.sa_family};
  text_add(text, "cannot connect ");
  if (!address_same_host(source, &nowhere)) {
    text_add(text, "from ");
    interface_add_host(text, source);
    text_add(text, " ");
  }
  text_add(text, "to %s: ", address_text(target, words));
}

void socket_add_failure(struct text *text, int failure, int64_t waited) {
  if (failure == EINPROGRESS || failure == ETIMEDOUT) {
    text_add(text, "no answer in %.1f s, as when packets are dropped", (double)waited / SECOND);
    return;
  }
  char words[128];
  text_add(text, "%s", strerror_r(failure, words, sizeof words));
  if (failure == ECONNREFUSED)
    text_add(text, ", so nothing listens there or a firewall rejects it");
}

/* A local listener whose backlog is full offers nothing to poll for. */
static ncclResult_t connect_locally(int fd, const union address *address,
                                    struct patience patience) {
  while ((errno = socket_begin_connect(fd, address)) == EAGAIN) {
    clock_sleep(MILLISECOND);
    TRY(socket_check_patience(patience));
  }
  return errno ? fail("connect to", "local socket") : ncclSuccess;
}

ncclResult_t socket_connect(const union address *address, struct patience patience, int *fd) {
  TRY(socket_open(address, fd));
  if (address->any.sa_family == AF_UNIX) return connect_locally(*fd, address, patience);
  int64_t start = clock_now();
  int failure = socket_begin_connect(*fd, address);
  union address source = socket_own_end(*fd);
  if (!failure || (failure == EINPROGRESS && socket_wait(*fd, POLLOUT, patience) == ncclSuccess))
    failure = socket_end_connect(*fd);
  if (!failure) return ncclSuccess;
  if (failure == EINPROGRESS) TRY(socket_check_patience((struct patience){patience.cancel, NEVER}));
  char message[ERROR_TEXT_BYTES / 4];
  struct text text = text_begin(message, sizeof message);
  socket_add_path(&text, &source, address);
  socket_add_failure(&text, failure, clock_now() - start);
  return error_set(failure == EINPROGRESS || is_remote(failure) ? ncclRemoteError : ncclSystemError,
                   "%s", message);
}

bool socket_would_block(void) {
  return errno == EAGAIN || errno == EINTR;
}

ssize_t socket_send_message(int fd, const struct msghdr *message) {
  for (int tries = 0; tries < SHORTAGE_TRIES; tries++) {
    ssize_t sent = sendmsg(fd, message, MSG_NOSIGNAL);
    if (sent >= 0 || (errno != ENOBUFS && errno != ENOMEM)) return sent;
    clock_sleep(SHORTAGE_PAUSE);
  }
  shutdown(fd, SHUT_RDWR);
  errno = ENOBUFS;
  return -1;
}

static ssize_t send_some(int fd, const void *data, size_t bytes, int passed) {
  struct iovec piece = {.iov_base = (void *)data, .iov_len = bytes};
  struct msghdr message = {.msg_iov = &piece, .msg_iovlen = 1};
  union passed_descriptor control = {.space = ""};
  if (passed >= 0) {
    control.header.cmsg_len = CMSG_LEN(sizeof passed);
    control.header.cmsg_level = SOL_SOCKET;
    control.header.cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(&control.header), &passed, sizeof passed);
    message.msg_control = &control;
    message.msg_controllen = sizeof control;
  }
  return socket_send_message(fd, &message);
}

ncclResult_t socket_send(int fd, const void *data, size_t bytes, int passed,
                         struct patience patience) {
  for (size_t sent = 0; sent < bytes;) {
    ssize_t moved = send_some(fd, (const char *)data + sent, bytes - sent, sent == 0 ? passed : -1);
    if (moved >= 0) {
      sent += (size_t)moved;
    } else if (socket_would_block()) {
      TRY(socket_wait(fd, POLLOUT, patience));
    } else {
      return fail("send to", "the peer");
    }
  }
  return ncclSuccess;
}

size_t socket_offer(int fd, const void *data, size_t bytes) {
  ssize_t moved = send_some(fd, data, bytes, -1);
  if (moved >= 0) return bytes - (size_t)moved;
  return socket_would_block() ? bytes : 0;
}

/* The kernel discards descriptors for which `message` has no room, so at most one gets in. */
static ssize_t receive_with_descriptor(int fd, void *data, size_t bytes, int *passed) {
  struct iovec piece = {.iov_base = data, .iov_len = bytes};
  union passed_descriptor control = {.space = ""};
  struct msghdr message = {.msg_iov = &piece,
                           .msg_iovlen = 1,
                           .msg_control = &control,
                           .msg_controllen = CMSG_LEN(sizeof *passed)};
  descriptor_begin_open();
  ssize_t moved = recvmsg(fd, &message, MSG_CMSG_CLOEXEC);
  if (moved > 0 && control.header.cmsg_type == SCM_RIGHTS &&
      control.header.cmsg_len == CMSG_LEN(sizeof *passed)) {
    memcpy(passed, CMSG_DATA(&control.header), sizeof *passed);
  }
  *passed = descriptor_end_open(*passed);
  if (moved <= 0 || *passed >= 0 || !(message.msg_flags & MSG_CTRUNC)) return moved;
  errno = EMFILE;
  return -1;
}

static ncclResult_t receive_all(int fd, char *data, size_t bytes, int *passed,
                                struct patience patience) {
  for (size_t received = 0; received < bytes;) {
    ssize_t moved = passed && *passed < 0
                        ? receive_with_descriptor(fd, data + received, bytes - received, passed)
                        : recv(fd, data + received, bytes - received, 0);
    if (moved > 0) {
      received += (size_t)moved;
    } else if (moved == 0) {
      return error_set(ncclRemoteError, "the peer closed the connection");
    } else if (socket_would_block()) {
      TRY(socket_wait(fd, POLLIN, patience));
    } else {
      return fail("receive from", "the peer");
    }
  }
  return ncclSuccess;
}

ncclResult_t socket_receive(int fd, void *data, size_t bytes, int *passed,
                            struct patience patience) {
  if (passed) *passed = -1;
  ncclResult_t result = receive_all(fd, data, bytes, passed, patience);
  if (result != ncclSuccess && passed) descriptor_close(passed);
  return result;
}

bool socket_is_cut_off(int fd) {
  struct tcp_info info = {0};
  socklen_t length = sizeof info;
  getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &length);
  /* A host that can still send leaves our data unacknowledged. The timeout doubles with each try,
   * so it is about as long as all of them have taken. */
  if (info.tcpi_retransmits > 0 && info.tcpi_rto / 1000 > CUT_OFF_MILLISECONDS) return true;
  return info.tcpi_last_ack_recv > CUT_OFF_MILLISECONDS &&
         info.tcpi_last_data_recv > CUT_OFF_MILLISECONDS;
}

bool socket_is_acknowledged(int fd) {
  int queued = 0;
  ioctl(fd, SIOCOUTQ, &queued);
  return queued == 0;
}

void socket_acknowledge(int fd) {
  set_option(fd, IPPROTO_TCP, TCP_QUICKACK, 1);
}

bool socket_receive_ready(int fd, void *data, size_t bytes, size_t *received) {
  if (*received >= bytes) return true;
  ssize_t moved = recv(fd, (char *)data + *received, bytes - *received, 0);
  if (moved > 0) *received += (size_t)moved;
  return moved > 0 || (moved < 0 && socket_would_block());
}

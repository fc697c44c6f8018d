#include "support/interpose.h"

#include <dlfcn.h>
#include <netdb.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstring>

namespace {

thread_local AtMessage *at_message;
std::function<void(int)> *listen_action;  // never freed: the library's threads may outlast main
thread_local Sent own_sent;
std::atomic<uint64_t> all_bytes;
std::atomic<uint64_t> all_messages;
std::atomic<int> removed_family = AF_UNSPEC;
std::atomic<int> send_failure;
std::atomic<unsigned> failures_before_a_send;
thread_local unsigned failed_sends;
std::atomic<int> delayed_lookups;

// The CUDA driver has sockets too, which are none of a test's business.
bool is_in_library(const void *caller) {
  Dl_info place;
  return dladdr(caller, &place) != 0 && strstr(place.dli_fname, "libnccl") != nullptr;
}

// It takes no token, and status_test.cc tests it.
bool is_desk(int fd) {
  sockaddr_un address{};
  socklen_t length = sizeof address;
  getsockname(fd, reinterpret_cast<sockaddr *>(&address), &length);
  return address.sun_family == AF_UNIX && strncmp(address.sun_path + 1, "lockstep?", 9) == 0;
}

}  // namespace

AtMessage::AtMessage(int stage, std::function<void()> action)
    : left_(stage), action_(std::move(action)) {
  at_message = this;
}

AtMessage::~AtMessage() {
  at_message = nullptr;
}

void AtMessage::count() {
  if (left_-- == 0) action_();
}

Sent sent_by_this_thread() {
  return own_sent;
}

Sent sent_by_all_threads() {
  return {all_bytes.load(std::memory_order_relaxed), all_messages.load(std::memory_order_relaxed)};
}

void on_listen(std::function<void(int)> action) {
  listen_action = new std::function<void(int)>(std::move(action));
}

void remove_socket_family(int family) {
  removed_family = family;
}

void starve_sends(int number, unsigned failures) {
  send_failure = number;
  failures_before_a_send = failures;
}

void delay_lookups(int count) {
  delayed_lookups = count;
}

extern "C" int getaddrinfo(const char *name, const char *service, const addrinfo *req,
                           addrinfo **pai) {
  if (delayed_lookups-- > 0) return EAI_AGAIN;
  auto real = reinterpret_cast<decltype(&getaddrinfo)>(dlsym(RTLD_NEXT, "getaddrinfo"));
  return real(name, service, req, pai);
}

extern "C" int socket(int domain, int type, int protocol) noexcept {
  if (domain != removed_family || !is_in_library(__builtin_return_address(0)))
    return static_cast<int>(syscall(SYS_socket, domain, type, protocol));
  errno = EAFNOSUPPORT;
  return -1;
}

extern "C" ssize_t sendmsg(int fd, const msghdr *message, int flags) {
  if (at_message != nullptr && is_in_library(__builtin_return_address(0))) at_message->count();
  if (failed_sends++ < failures_before_a_send.load(std::memory_order_relaxed)) {
    errno = send_failure;
    return -1;
  }
  failed_sends = 0;
  ssize_t sent = syscall(SYS_sendmsg, fd, message, flags);
  if (sent <= 0) return sent;
  own_sent = {own_sent.bytes + sent, own_sent.messages + 1};
  all_bytes.fetch_add(sent, std::memory_order_relaxed);
  all_messages.fetch_add(1, std::memory_order_relaxed);
  return sent;
}

extern "C" int listen(int fd, int n) noexcept {
  int result = static_cast<int>(syscall(SYS_listen, fd, n));
  if (result == 0 && listen_action != nullptr && is_in_library(__builtin_return_address(0)) &&
      !is_desk(fd))
    (*listen_action)(fd);
  return result;
}

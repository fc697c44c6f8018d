// The test program stands between the library and some calls to the system, so that a test can act
// at an exact stage of init. Without a hook all pass straight through.
#pragma once

#include <cstdint>
#include <functional>

// Runs `action` just before the library sends this thread's message number `stage`, counted from
// zero.
class AtMessage {
 public:
  AtMessage(int stage, std::function<void()> action);
  ~AtMessage();
  AtMessage(const AtMessage &) = delete;
  AtMessage &operator=(const AtMessage &) = delete;

  void count();
  bool was_reached() const { return left_ < 0; }

 private:
  int left_;
  std::function<void()> action_;
};

// The first message that a rank sends after all have met, and one that it sends amid its links.
constexpr int kFirstMessageAfterMeeting = 2;
constexpr int kMessageWhileConnecting = 9;

// What this process has sent with sendmsg, by which the library sends all in init.
struct Sent {
  uint64_t bytes;
  uint64_t messages;
};
Sent sent_by_this_thread();
Sent sent_by_all_threads();

// From now on `action` is given each socket at which the library starts to listen, on its thread.
void on_listen(std::function<void(int)> action);

// From now on the library gets no socket of `family`, as on a kernel that was booted without it.
void remove_socket_family(int family);

// From now on a thread's sendmsg fails with `number`, as when memory is short, `failures` times
// before each that works.
void starve_sends(int number, unsigned failures);

// The next `count` lookups of a name fail as if the name server were busy.
void delay_lookups(int count);

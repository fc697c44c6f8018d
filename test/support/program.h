// Seeded random programs of mixed and grouped calls.
#pragma once

#include "support/call.h"

class Random {
 public:
  explicit Random(uint64_t seed) : state_(scramble(seed)) {}
  size_t below(size_t limit) { return scramble(state_++) % limit; }

 private:
  uint64_t state_;
};

// Every rank draws the same program. Nothing waits between its steps, and each call has buffers of
// its own, so all results can be checked at the end.
class Program {
 public:
  // It uses all streams of the communicators' device, or as a graph only the first. A host rank
  // runs a graph like any other program.
  Program(Comms &comms, uint64_t seed, bool is_graph, std::function<void()> dawdle = [] {});
  Program(const Program &) = delete;
  Program &operator=(const Program &) = delete;

  size_t calls() const { return calls_.size(); }
  void refill(uint64_t seed);

  // Issues the calls, and waits for them.
  void run() const;
  void expect_exact();

 private:
  struct Step {
    int stream;
    bool opens_group;
    bool closes_group;
  };

  void add_call(bool grouped);
  void issue() const;

  Comms &comms_;
  Random random_;
  int streams_;
  std::function<void()> dawdle_;  // comes before each call
  Calls calls_;
  std::vector<Step> steps_;  // one for each call
  std::function<void()> start_ = [this] { issue(); };
};

DeviceOptions roomy_device(bool from_library);

// Everyone; everyone in reverse; and the ranks of this one's parity.
Comms three_communicators(Rank &rank);

// Every third is a graph, which is replayed on new data.
void check_programs(
    Comms &comms, uint64_t first_seed, int count, const std::function<void()> &dawdle = [] {});

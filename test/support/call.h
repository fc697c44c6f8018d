// One call with its buffers, and everything that is checked about it.
#pragma once

#include <deque>
#include <map>

#include "support/collective.h"
#include "support/comm.h"
#include "support/reference.h"

struct Shape {
  size_t count = 0;
  ncclDataType_t type = ncclFloat32;
  ncclRedOp_t op = ncclSum;
  Data data = Data::order_free;
  bool in_place = false;  // where the collective allows it; Bcast always is
  size_t send_shift = 0;  // in elements, from an aligned address
  size_t receive_shift = 0;
  Collective collective = Collective::all_reduce;
  int root = 0;
  bool null_if_unused = false;
  const ncclCollConfig_t *config = nullptr;
  // Makes a PreMulSum of the sum, with a scalar that differs by rank.
  std::optional<ncclScalarResidence_t> scalar = std::nullopt;

  Shape placed(bool in_place_now) const;
  Shape as(Collective collective_now, int root_now = 0) const;
};

//   | guard | input | guard | guard | output | guard |      In place, only the second half exists.
//
// The output starts as the complement of the right answer, so every byte must be written, and all
// else must stay as it was. The data repeat with a prime period, which keeps the reference cheap
// while a misplaced tile still shows. All ranks lay a call out alike, whatever they use of it.
class Call {
 public:
  Call(Comm &comm, const Shape &shape);
  Call(const Call &) = delete;
  Call &operator=(const Call &) = delete;
  ~Call() { comm_.device().release(); }

  // Writes new inputs, poison and guards, and a new scalar if that is in the device's memory.
  void fill(uint64_t seed);

  ncclResult_t issue(int stream = 0) const;

  // Waits for stream 0, and checks the guards and that the input is unchanged.
  void fetch();

  // Each fetches, and then checks the output.
  void expect_exact();
  void expect_near();
  void expect_not_run();

  // Of the output as last fetched.
  uint64_t digest() const;

  uint8_t *send() const { return comm_.device().memory(send_); }
  uint8_t *receive() const { return comm_.device().memory(receive_); }

  std::string describe() const;

 private:
  using Bytes = std::vector<uint8_t>;

  // Of an input, an output or both. A scalar in the device's memory is an input too.
  struct Block {
    size_t bytes;
    Bytes before, after;           // one period of each
    std::optional<Origin> origin;  // of an output
  };

  size_t bytes() const { return shape_.count * type_bytes(shape_.type); }
  int blocks(bool wide) const { return wide ? comm_.size() : 1; }
  Role role() const { return {shape_.collective, shape_.root, comm_.rank(), comm_.size()}; }
  Bytes period_from(const Origin &origin) const;
  void add_blocks();
  uint64_t element(const uint8_t *elements, size_t index) const;
  void expect_guard(size_t begin, size_t end) const;
  void expect_repeats(size_t offset, const Block &block, const Bytes &period,
                      const char *what) const;

  Comm &comm_;
  Shape shape_;
  Problem problem_{};
  size_t begin_, send_, receive_, end_;  // offsets in the device's memory
  std::map<size_t, Block> blocks_;       // by offset
};

using Calls = std::deque<Call>;

// Runs one call to its end, and expects the reference's bits.
void check(Comm &comm, const Shape &shape);

// The same for one of many calls that differ only in their shapes. With TEST_SAMPLE=N, only about
// one in N runs, the same on all ranks.
void check_in_sweep(Comm &comm, const Shape &shape);

// A sweep of every type and operator, in place and out of place by turns.
void check_types_and_ops(Comm &comm, size_t count, Data data,
                         Collective collective = Collective::all_reduce);

// Draws what no test of results should depend on: the root, the placement, NULL for unused buffers
// and the *Config form, alike on all ranks, and shifts that differ between them.
Shape varied(Comm &comm, Shape shape);

// For a thread that drives all ranks: one call for each, issued in a group, then checked.
Calls make_calls(Comms &comms, const Shape &shape);
void issue_all(const Calls &calls);
void expect_all_exact(Calls &calls);
void check_in_group(Comms &comms, const Shape &shape);

// Long runs, which are short unless a TEST_SOAK_ variable says otherwise.
#include <malloc.h>
#include <unistd.h>

#include <cstring>
#include <thread>

#include "support/belongings.h"
#include "support/program.h"
#include "support/route.h"
#include "support/verdict.h"

namespace {

// A program's memory before and after a run that the reference has checked. The reference costs far
// more than the calls, so later runs on the same data are compared with this one, byte for byte.
class Recording {
 public:
  Recording(Program &program, Device &device, uint64_t seed)
      : program_(program), device_(device), seed_(seed) {
    program.refill(seed);
    before_ = image();
    program.run();
    program.expect_exact();
    after_ = image();
  }

  void expect_same_again() const {
    load(before_);
    program_.run();
    device_.download(0, after_.size());
    if (memcmp(device_.mirror(0), after_.data(), after_.size()) != 0) name_wrong_call();
  }

 private:
  using Image = std::vector<uint8_t>;

  Image image() const { return {device_.mirror(0), device_.mirror(device_.leased())}; }

  void load(const Image &image) const {
    memcpy(device_.mirror(0), image.data(), image.size());
    device_.upload(0, image.size());
  }

  void name_wrong_call() const {
    Image wrong = image();
    program_.refill(seed_);
    load(wrong);
    program_.expect_exact();
    FAIL() << "two runs on the same data differ";
  }

  Program &program_;
  Device &device_;
  uint64_t seed_;
  Image before_, after_;
};

// Two sets of data take turns, so that what an earlier run has left in a link is wrong.
void check_calls(Comms &comms, uint64_t seed, size_t calls, bool with_graphs) {
  size_t calls_of_a_program = std::min<size_t>(calls / 2 + 1, 10000);
  Device &device = comms[0].device();
  for (size_t made = 0; made < calls; seed++) {
    SCOPED_TRACE("program " + std::to_string(seed) + ", after " + std::to_string(made) + " calls");
    Program program(comms, seed, with_graphs && seed % 3 == 0);
    const Recording recordings[] = {{program, device, seed << 8},
                                    {program, device, seed << 8 | 128}};
    size_t runs = calls_of_a_program / program.calls() + 1;
    for (size_t run = 0; run < runs; run++) recordings[run % 2].expect_same_again();
    made += runs * program.calls();
    for (const Comm &comm : comms) EXPECT_OK(comm.async_error());
  }
}

size_t calls_wanted(double by_default) {
  return static_cast<size_t>(number_in_env("TEST_SOAK_CALLS", by_default));
}

void check_mixed_calls(Memory memory, Transport transport, size_t calls) {
  run_processes(memory, 4, [&](Rank &rank) {
    rank.device(roomy_device(false));
    force(rank, transport);
    Comms comms = three_communicators(rank);
    check_calls(comms, 0, calls, true);
    EXPECT_EQ(rank.take_stderr(), "");
  });
}

TEST_ON_BOTH(Soak, MixedCallsOnOneHost) {
  check_mixed_calls(memory, nearest_transport(memory), calls_wanted(4000));
}

TEST_ON_BOTH(Soak, MixedCallsOnTwoHosts) {
  check_mixed_calls(memory, Transport::two_hosts, calls_wanted(500));
}

void in_threads(size_t count, const std::function<void(size_t)> &body) {
  std::vector<std::thread> threads(count);
  for (size_t i = 0; i < count; i++) threads[i] = std::thread(body, i);
  for (std::thread &thread : threads) thread.join();
}

// Making and ending communicators may synchronise a GPU, so no thread does that among the calls.
// There are no graphs either, since a capture forbids the other threads to synchronise.
TEST_ON_BOTH(Soak, SixteenCommunicatorsInSixteenThreads) {
  constexpr size_t kThreads = 16;
  run_processes(memory, 2, [](Rank &rank) {
    // Each stream needs a hardware queue of its own, and all blocks must fit one GPU at once.
    rank.configure("CUDA_DEVICE_MAX_CONNECTIONS", "32");
    rank.configure("NCCL_MAX_NCHANNELS", "1");
    Devices devices(kThreads);
    for (auto &device : devices) device = open_device(rank.memory(), rank.number(), {8 << 20});
    std::vector<ncclUniqueId> ids(kThreads);
    for (ncclUniqueId &id : ids) id = rank.fresh_id();
    std::vector<Comms> comms(kThreads);
    in_threads(kThreads, [&](size_t i) {
      comms[i].emplace_back(*devices[i], ids[i], rank.size(), rank.number());
    });
    rank.barrier();
    size_t calls = calls_wanted(4000) / kThreads;
    in_threads(kThreads, [&](size_t i) { check_calls(comms[i], i << 16, calls, false); });
    rank.barrier();
    in_threads(kThreads, [&](size_t i) { comms[i].clear(); });
    EXPECT_EQ(rank.take_stderr(), "");
  });
}

// In bytes. A GPU's are those of all processes on it.
struct Footprint {
  int64_t heap;
  int64_t resident;
  int64_t free_on_gpu;
};

Footprint measure(Rank &rank) {
  rank.barrier();
  struct mallinfo2 heap = mallinfo2();
  Footprint footprint{static_cast<int64_t>(heap.uordblks + heap.hblkhd),
                      std::stol(words_of(read_file("/proc/self/statm"))[1]) * getpagesize(),
                      rank.device().free_bytes()};
  rank.barrier();
  return footprint;
}

// The allowances do not grow with the cycles, so 2,000 show a leak of 64 bytes or a page in each.
void expect_flat(const Footprint &before, const Footprint &after) {
  EXPECT_LT(after.heap - before.heap, 96 << 10);
  EXPECT_LE(before.free_on_gpu - after.free_on_gpu, 4 << 20) << "or is the GPU shared?";
  bool has_sanitizers_heap = after.heap == 0;  // which holds on to what was freed
  if (has_sanitizers_heap) return;
  EXPECT_LT(after.resident - before.resident, 6 << 20);
}

// The child outlives its parent in every other pair of cycles.
void create_split_and_destroy(Rank &rank, int cycle) {
  SCOPED_TRACE("cycle " + std::to_string(cycle));
  force(rank, cycle % 2 == 0 ? nearest_transport(rank.memory()) : Transport::two_hosts);
  Comm parent(rank);
  int place = (rank.number() + cycle) % 3;
  ncclComm_t handle = nullptr;
  EXPECT_OK(ncclCommSplit(parent.handle(), place / 2, place, &handle, nullptr));
  Comm child(rank.device(), handle, 2 - place / 2, place % 2);
  check(parent, Shape{100}.as(Collective::all_to_all));
  if (cycle % 4 < 2) parent.destroy();
  check(child, {100});
}

TEST_ON_BOTH(Soak, CyclesOfCreateSplitAndDestroyStayFlat) {
  constexpr int kWarmUp = 6;  // each rank has had each place on each transport
  int cycles = static_cast<int>(number_in_env("TEST_SOAK_CYCLES", 6));
  run_processes(memory, 3, [&](Rank &rank) {
    for (int cycle = 0; cycle < kWarmUp; cycle++) create_split_and_destroy(rank, cycle);
    Belongings belongings;
    Footprint before = measure(rank);
    for (int cycle = 0; cycle < cycles; cycle++) create_split_and_destroy(rank, cycle);
    EXPECT_TRUE(belongings.have_not_grown());
    Footprint after = measure(rank);
    std::cout << "rank " << rank.number() << " grew by " << after.heap - before.heap
              << " bytes of heap, " << after.resident - before.resident << " resident and "
              << before.free_on_gpu - after.free_on_gpu << " on the GPU\n"
              << std::flush;
    expect_flat(before, after);
    EXPECT_EQ(rank.take_stderr(), "");
  });
}

// It ends with the rank's process group.
void start_busy_process() {
  if (fork() != 0) return;
  for (;;) (void)seconds_now();
}

// Now and then a rank is late or stopped, for long enough that its peers follow their waits.
void check_healthy_traffic(Rank &rank, double seconds) {
  Random luck(static_cast<uint64_t>(rank.number()));
  Comms comms = three_communicators(rank);
  double end = seconds_now() + seconds;
  for (uint64_t seed = 0; rank.all_hold(seconds_now() < end ? 1 : rank.number() + 2); seed++) {
    check_programs(comms, seed, 1, [&] {
      if (luck.below(500) != 0) return;
      double pause = 0.002 * static_cast<double>(luck.below(1000));
      luck.below(2) == 0 ? sleep_seconds(pause) : stop_self_for(pause);
    });
  }
  EXPECT_EQ(rank.take_stderr(), "");
}

TEST_ON_BOTH(Soak, HealthyTrafficOnOverloadedCoresRaisesNoAlarm) {
  double seconds = number_in_env("TEST_SOAK_SECONDS", 10);
  run_processes(memory, 6, [&](Rank &rank) {
    for (long i = rank.number(); i < sysconf(_SC_NPROCESSORS_ONLN); i += rank.size())
      start_busy_process();
    rank.device(roomy_device(false));
    force(rank, Transport::two_hosts);
    check_healthy_traffic(rank, seconds);
  });
}

}  // namespace

// Seeded random programs of mixed and grouped calls, and collectives on buffers in windows.
#include <unistd.h>

#include "support/route.h"
#include "support/verdict.h"

namespace {

constexpr size_t kMiB = size_t{1} << 20;
constexpr int kStreams = 3;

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
  Program(Comms &comms, uint64_t seed, int streams) : comms_(comms), random_(seed) {
    while (calls_.size() < 40) {
      size_t length = random_.below(2) == 0 ? 1 : 2 + random_.below(9);
      for (size_t i = 0; i < length; i++) {
        add_call(length > 1);
        steps_.push_back({static_cast<int>(random_.below(streams)), length > 1 && i == 0,
                          length > 1 && i == length - 1});
      }
    }
  }

  void issue(const std::function<void()> &dawdle) const {
    for (size_t i = 0; i < calls_.size(); i++) {
      dawdle();
      if (steps_[i].opens_group) {
        EXPECT_OK(ncclGroupStart());
      }
      EXPECT_OK(calls_[i].issue(steps_[i].stream)) << "\n" << calls_[i].describe();
      if (steps_[i].closes_group) {
        EXPECT_OK(ncclGroupEnd());
      }
    }
  }

  void refill(uint64_t seed) {
    for (Call &call : calls_) call.fill(++seed);
  }

  void expect_exact() {
    finish();
    for (size_t i = 0; i < calls_.size(); i++) {
      SCOPED_TRACE("call " + std::to_string(i));
      calls_[i].expect_exact();
    }
  }

 private:
  struct Step {
    int stream;
    bool opens_group;
    bool closes_group;
  };

  void add_call(bool grouped) {
    Comm &comm = comms_[random_.below(comms_.size())];
    std::vector<Collective> collectives = all_collectives();
    Shape shape{random_.below(size_t{1} << random_.below(16))};
    if (random_.below(2) == 0) shape.count -= shape.count % 16;
    shape.type = all_types()[random_.below(ncclNumTypes)];
    shape.op = all_ops()[random_.below(ncclNumOps)];
    shape.collective = collectives[random_.below(collectives.size())];
    // Ranks with no part in it would take a group's communicators in another order than the rest.
    if (grouped && shape.collective == Collective::message) shape.collective = Collective::shift;
    if (traits_of(shape.collective).reduces && shape.op == ncclSum && random_.below(2) == 0) {
      shape.scalar = random_.below(2) == 0 ? ncclScalarDevice : ncclScalarHostImmediate;
    }
    calls_.emplace_back(comm, varied(comm, shape));
  }

  // One communicator's failure holds a stream that the others use too.
  void finish() const {
    for (int stream = 0; stream < kStreams; stream++) {
      while (comms_[0].device().state(stream) == StreamState::busy) {
        for (const Comm &comm : comms_) EXPECT_OK(comm.async_error());
      }
    }
  }

  Comms &comms_;
  Random random_;
  Calls calls_;
  std::vector<Step> steps_;  // one for each call
};

DeviceOptions roomy_device(bool from_library) {
  DeviceOptions options;
  options.streams = kStreams;
  options.from_library = from_library;
  return options;
}

// Everyone; everyone in reverse; and the ranks of this one's parity.
Comms three_communicators(Rank &rank) {
  // All their thread blocks must fit one GPU at once.
  rank.configure("NCCL_MAX_NCHANNELS", "2");
  Comms comms;
  comms.emplace_back(rank);
  int size = rank.size(), me = rank.number();
  comms.emplace_back(rank.device(), rank.fresh_id(), size, size - 1 - me);
  ncclComm_t half = nullptr;
  EXPECT_OK(ncclCommSplit(comms[0].handle(), me % 2, me, &half, nullptr));
  comms.emplace_back(rank.device(), half, (size + 1 - me % 2) / 2, me / 2);
  return comms;
}

// Every third is a graph, replayed on new data. A host rank just runs it again.
void check_programs(
    Comms &comms, uint64_t first_seed, int count, const std::function<void()> &dawdle = [] {}) {
  for (uint64_t seed = first_seed; seed < first_seed + count; seed++) {
    SCOPED_TRACE("program " + std::to_string(seed));
    bool is_graph = seed % 3 == 0;
    Program program(comms, seed, is_graph ? 1 : kStreams);
    std::function<void()> run = [&] { program.issue(dawdle); };
    if (is_graph) run = comms[0].device().capture(run);
    run();
    program.expect_exact();
    if (!is_graph) continue;
    program.refill(seed << 10);
    run();
    program.expect_exact();
  }
}

void check_programs(Memory memory, int ranks, Transport transport, int count) {
  SCOPED_TRACE(transport_label(transport));
  run_processes(memory, ranks, [&](Rank &rank) {
    rank.device(roomy_device(false));
    force(rank, transport);
    for (bool small_chunks : {false, true}) {
      use_small_chunks(rank, small_chunks);
      Comms comms = three_communicators(rank);
      check_programs(comms, 3000 * ranks + 300 * small_chunks, count);
    }
  });
}

TEST_ON_BOTH(RandomPrograms, OnOneHost) {
  check_programs(memory, 4, nearest_transport(memory), 12);
}

TEST_ON_BOTH(RandomPrograms, OnTwoHosts) {
  check_programs(memory, 3, Transport::two_hosts, 9);
}

TEST(HostRandomPrograms, FromOneToNineRanks) {
  for (int ranks : {1, 2, 5, 6, 7, 8, 9}) {
    check_programs(Memory::host, ranks, ranks % 3 == 2 ? Transport::socket : Transport::shm, 3);
  }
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
  const char *setting = getenv("TEST_SOAK_SECONDS");
  double seconds = setting != nullptr ? strtod(setting, nullptr) : 10;
  run_processes(memory, 6, [&](Rank &rank) {
    for (long i = rank.number(); i < sysconf(_SC_NPROCESSORS_ONLN); i += rank.size())
      start_busy_process();
    rank.device(roomy_device(false));
    force(rank, Transport::two_hosts);
    check_healthy_traffic(rank, seconds);
  });
}

class Window {
 public:
  Window(Comm &comm, size_t offset, size_t bytes) : comm_(comm) {
    EXPECT_OK(ncclCommWindowRegister(comm.handle(), comm.device().memory(offset), bytes, &handle_,
                                     NCCL_WIN_COLL_SYMMETRIC));
  }
  Window(const Window &) = delete;
  Window &operator=(const Window &) = delete;
  ~Window() { EXPECT_OK(ncclCommWindowDeregister(comm_.handle(), handle_)); }

 private:
  Comm &comm_;
  ncclWindow_t handle_ = nullptr;
};

// The method that uses windows in place, for offsets and sizes that are multiples of 16 bytes.
void force_use_in_place(Rank &rank, bool forced) {
  rank.configure("NCCL_ALGO", forced ? "TwoShot" : "");
  rank.configure("NCCL_PROTO", forced ? "Simple" : "");
}

TEST_ON_BOTH(RandomPrograms, InWindows) {
  run_processes(memory, 3, [](Rank &rank) {
    DeviceOptions options = roomy_device(true);
    rank.device(options);
    for (bool forced : {false, true}) {
      force_use_in_place(rank, forced);
      Comms comms = three_communicators(rank);
      std::deque<Window> windows;
      for (Comm &comm : comms) windows.emplace_back(comm, 0, options.capacity);
      check_programs(comms, forced ? 300 : 0, 6);
    }
  });
}

constexpr size_t kWindowBytes = 8 * kMiB;

// Lays the call out from `offset` in the device's memory.
void check_at(Comm &comm, size_t offset, const Shape &shape) {
  SCOPED_TRACE("from offset " + std::to_string(offset));
  comm.device().lease(offset);
  check(comm, shape);
  comm.device().release();
}

//   | first window | second window | neither |
void check_placements(Comm &comm, Shape shape) {
  size_t last = comm.rank() == comm.size() - 1 ? 1 : 0;
  size_t bytes = shape.count * type_bytes(shape.type);
  for (bool in_place : {false, true}) {
    shape.in_place = in_place;
    check_at(comm, 0, shape);
    check_at(comm, size_t{4096} * comm.rank(), shape);
    check_at(comm, last * kWindowBytes, shape);
    check_at(comm, last * 2 * kWindowBytes, shape);
    check_at(comm, 2 * kWindowBytes, shape);
    // An input in the first window and its output in the second, or else a buffer across both.
    size_t input_bytes = traits_of(shape.collective).wide_input ? bytes * comm.size() : bytes;
    check_at(comm, kWindowBytes - Device::align(input_bytes) - 2 * Device::kAlignment, shape);
    check_at(comm, 2 * kWindowBytes - Device::align(bytes / 2), shape);
  }
  check_at(comm, 0, varied(comm, shape));
  shape.count++;
  check_at(comm, 0, shape);
}

TEST_ON_BOTH(CollectivesInWindows, ForAllSomeOrNoneOfTheRanks) {
  run_processes(memory, 3, [](Rank &rank) {
    rank.device(roomy_device(true));
    rank.configure("NCCL_MAX_NCHANNELS", "8");
    for (bool forced : {false, true}) {
      force_use_in_place(rank, forced);
      Comm comm(rank);
      Window first(comm, 0, kWindowBytes);
      Window second(comm, kWindowBytes, kWindowBytes);
      for (Collective collective : all_collectives()) {
        check_placements(comm, Shape{332}.as(collective, 1));
        check_placements(comm, Shape{150008, ncclBfloat16, ncclAvg}.as(collective, 2));
      }
    }
  });
}

// One short and one long call of each kind, alone and in groups.
void visit_kernels(Comm &comm) {
  for (Collective collective : all_collectives()) {
    check(comm, varied(comm, Shape{77, ncclBfloat16}.as(collective)));
    check(comm, varied(comm, Shape{70004, ncclInt32}.as(collective)));
  }
  for (Collective other : {Collective::all_gather, Collective::reduce}) {
    Calls calls;
    for (size_t count = 1; count < 2000; count *= 3)
      calls.emplace_back(comm, Shape{count}.as(calls.size() % 2 ? other : Collective::all_reduce));
    EXPECT_OK(ncclGroupStart());
    issue_all(calls);
    EXPECT_OK(ncclGroupEnd());
    expect_all_exact(calls);
  }
}

// Few calls, since test/sanitize-kernels runs this.
TEST(GpuKernels, EachGivesRightResults) {
  SKIP_WITHOUT_GPU();
  run_processes(Memory::gpu, 3, [](Rank &rank) {
    rank.device(roomy_device(true));
    rank.configure("NCCL_MAX_NCHANNELS", "4");
    for_each_method(rank, [&](const Method &) {
      Comm comm(rank);
      visit_kernels(comm);
    });
    force_use_in_place(rank, true);
    {
      Comm comm(rank);
      Window window(comm, 0, kWindowBytes);
      for (Collective collective : all_collectives()) check(comm, Shape{70000}.as(collective));
    }
    rank.configure("LOCKSTEP_CHECK", "data");
    Comm comm(rank);
    visit_kernels(comm);
  });
}

// A warp with no part in a peer's slot may look for room after that peer has read the slot.
TEST(GpuKernels, LateWarpsFindRoom) {
  SKIP_WITHOUT_GPU();
  run_processes(Memory::gpu, 8, [](Rank &rank) {
    for (Transport transport : {Transport::p2p, Transport::shm}) {
      force(rank, transport);
      Comm comm(rank);
      for (size_t count : {1024, 75001}) {
        Call call(comm, {count});
        std::function<void()> replay = comm.device().capture([&] {
          for (int i = 0; i < 100; i++) EXPECT_OK(call.issue());
        });
        rank.barrier();
        for (int i = 0; i < 4; i++) replay();
        call.expect_exact();
      }
    }
  });
}

TEST_ON_BOTH(CollectivesInWindows, GiveTheBitsOfTheDirectAlgorithms) {
  run_processes(memory, 3, [](Rank &rank) {
    rank.start_log("REG");
    rank.device(roomy_device(true));
    rank.configure("NCCL_MAX_NCHANNELS", "8");
    force_use_in_place(rank, true);
    Comm comm(rank);
    Window window(comm, 0, kWindowBytes);
    EXPECT_TRUE(mentions(rank.take_log(), {"mapped by all ranks"}));
    for (Collective collective :
         {Collective::all_reduce, Collective::reduce, Collective::reduce_scatter}) {
      check_types_and_ops(comm, 70000, Data::wild, collective);
      Shape scaled = Shape{70000, ncclFloat16, ncclSum, Data::wild}.as(collective);
      scaled.scalar = ncclScalarDevice;
      check(comm, scaled);
    }
  });
}

}  // namespace

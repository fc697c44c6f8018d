// Seeded random programs of mixed and grouped calls, and collectives on buffers in windows.
#include "support/program.h"

#include "support/route.h"

namespace {

constexpr size_t kMiB = size_t{1} << 20;

void check_programs(Memory memory, int ranks, Transport transport, int count) {
  SCOPED_TRACE(transport_label(transport));
  count = 1 + (count - 1) / static_cast<int>(number_in_env("TEST_SAMPLE", 1));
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
  for (Collective other : {Collective::all_reduce, Collective::all_gather, Collective::reduce}) {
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

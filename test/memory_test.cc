// ncclMemAlloc, hints and windows.
#include <sys/mman.h>
#include <sys/resource.h>

#include <cstring>
#include <thread>

#include "support/belongings.h"
#include "support/call.h"
#include "support/route.h"

namespace {

constexpr size_t kBytes = size_t{8} << 20;
constexpr size_t kPage = NCCL_WIN_REQUIRED_ALIGNMENT;

DeviceOptions options_for(bool from_library) {
  DeviceOptions options;
  options.capacity = kBytes;
  options.from_library = from_library;
  return options;
}

uint8_t *allocate(size_t bytes) {
  void *memory = nullptr;
  EXPECT_OK(ncclMemAlloc(&memory, bytes));
  return static_cast<uint8_t *>(memory);
}

ncclWindow_t register_window(const Comm &comm, void *buffer, size_t bytes) {
  ncclWindow_t window = nullptr;
  EXPECT_OK(ncclCommWindowRegister(comm.handle(), buffer, bytes, &window, NCCL_WIN_COLL_SYMMETRIC));
  EXPECT_NE(window, nullptr);
  return window;
}

void expect_verdict(Rank &rank, const std::string &verdict) {
  EXPECT_TRUE(mentions(rank.take_log(), {verdict}));
}

void check_calls(Comm &comm) {
  for (size_t count : {size_t{5}, size_t{300016}}) {
    check(comm, {count});
    check(comm, Shape{count}.placed(true));
    check(comm, Shape{count / 4}.as(Collective::all_gather));
    check(comm, Shape{count / 4}.as(Collective::reduce_scatter));
  }
}

// Registers all of the rank's memory, and uses it during and after that.
void check_window(Rank &rank, const std::string &verdict) {
  Comm comm(rank);
  ncclWindow_t window = register_window(comm, rank.device().memory(0), kBytes);
  expect_verdict(rank, verdict);
  void *buffer = nullptr;
  EXPECT_OK(ncclWinGetUserPtr(comm.handle(), window, &buffer));
  EXPECT_EQ(buffer, rank.device().memory(0));
  check_calls(comm);
  EXPECT_OK(ncclCommWindowDeregister(comm.handle(), window));
  check_calls(comm);
}

TEST_ON_BOTH(Memory, AllocAndFree) {
  run_alone(memory, [](Rank &rank) {
    rank.device();
    EXPECT_EQ(allocate(0), nullptr);
    EXPECT_OK(ncclMemFree(nullptr));
    uint8_t *block = allocate(1);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(block) % kPage, 0U);
    EXPECT_EQ(ncclMemFree(block + 1), ncclInvalidArgument);
    std::thread([&] { EXPECT_OK(ncclMemFree(block)); }).join();
    EXPECT_EQ(ncclMemFree(block), ncclInvalidArgument);
    expect_reported(rank, {"ncclMemFree", "ptr", "freed already"});

    void *none = &none;
    EXPECT_EQ(ncclMemAlloc(nullptr, 1), ncclInvalidArgument);
    EXPECT_EQ(ncclMemAlloc(&none, SIZE_MAX), ncclInvalidArgument);
    EXPECT_NE(ncclMemAlloc(&none, size_t{1} << 50), ncclSuccess);
    expect_reported(rank, {"ncclMemAlloc", std::to_string(size_t{1} << 50)});
    EXPECT_EQ(none, nullptr);
    EXPECT_TRUE(rank.device().is_selected());
  });
}

TEST(HostMemory, ManyAllocationsLeaveDescriptorsForLinks) {
  run_processes(Memory::host, 2, [](Rank &rank) {
    rlimit few{256, 256};
    ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &few), 0);
    std::vector<uint8_t *> blocks(500);
    for (uint8_t *&block : blocks) *(block = allocate(100)) = 1;
    Comm comm(rank);
    check(comm, {1001});
    for (uint8_t *block : blocks) EXPECT_OK(ncclMemFree(block));
  });
}

TEST_ON_BOTH(Memory, HintsMayOverlapAndAreChecked) {
  run_alone(memory, [](Rank &rank) {
    Comm comm(rank);
    uint8_t *buffer = rank.device().memory(0);
    void *handles[3] = {};
    EXPECT_OK(ncclCommRegister(comm.handle(), buffer, 4096, &handles[0]));
    EXPECT_OK(ncclCommRegister(comm.handle(), buffer, 4096, &handles[1]));
    EXPECT_OK(ncclCommRegister(comm.handle(), buffer + 1, 100000, &handles[2]));
    check(comm, {1001});
    EXPECT_EQ(ncclCommWindowDeregister(comm.handle(), static_cast<ncclWindow_t>(handles[0])),
              ncclInvalidUsage);
    EXPECT_OK(ncclCommDeregister(comm.handle(), handles[0]));
    EXPECT_EQ(ncclCommDeregister(comm.handle(), handles[0]), ncclInvalidUsage);
    EXPECT_OK(ncclCommDeregister(comm.handle(), nullptr));

    void *handle = nullptr;
    void *nowhere = mmap(nullptr, kPage, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    EXPECT_EQ(ncclCommRegister(nullptr, buffer, 1, &handle), ncclInvalidArgument);
    EXPECT_EQ(ncclCommRegister(comm.handle(), buffer, 1, nullptr), ncclInvalidArgument);
    EXPECT_EQ(ncclCommRegister(comm.handle(), buffer, SIZE_MAX, &handle), ncclInvalidArgument);
    EXPECT_EQ(ncclCommRegister(comm.handle(), nullptr, 1, &handle), ncclInvalidArgument);
    EXPECT_EQ(ncclCommRegister(comm.handle(), nowhere, 1, &handle), ncclInvalidArgument);
    expect_reported(rank, {"ncclCommRegister", "buff"});

    EXPECT_OK(ncclCommFinalize(comm.handle()));
    EXPECT_OK(ncclCommDeregister(comm.handle(), handles[1]));
  });
}

TEST_ON_BOTH(Window, IsMappedOnlyIfAllRanksCan) {
  run_processes(memory, 3, [](Rank &rank) {
    rank.start_log("REG");
    rank.device(options_for(true));
    check_window(rank, "mapped by all ranks");
    if (rank.is_last()) set_env("NCCL_WIN_ENABLE", "0");
    check_window(rank, "hint because of rank 2");
    set_env("NCCL_WIN_ENABLE", "");
    force(rank, Transport::two_hosts);
    check_window(rank, "hint");
  });
}

TEST_ON_BOTH(Window, OrdinaryMemoryOnOneRankMakesItAHint) {
  run_processes(memory, 3, [](Rank &rank) {
    rank.start_log("REG");
    rank.device(options_for(rank.number() != 1));
    check_window(rank, "hint because of rank 1");
  });
}

TEST(HostWindow, AnyNumberOfRanks) {
  for (int size : {1, 2, 9}) {
    run_processes(Memory::host, size, [](Rank &rank) {
      rank.start_log("REG");
      rank.device(options_for(true));
      check_window(rank, "mapped by all ranks");
    });
  }
}

TEST_ON_BOTH(Window, OneThreadRegistersForAllRanks) {
  run_alone(memory, [&](Rank &rank) {
    rank.start_log("REG");
    Devices devices = open_devices(memory, 3, options_for(true));
    Comms comms = init_all(devices);
    ncclWindow_t windows[3][2] = {};
    EXPECT_OK(ncclGroupStart());
    for (Comm &comm : comms) {
      for (size_t half : {0, 1}) {
        EXPECT_OK(ncclCommWindowRegister(comm.handle(), comm.device().memory(half * kBytes / 2),
                                         kBytes / 2, &windows[comm.rank()][half], 0));
      }
    }
    EXPECT_OK(ncclGroupEnd());
    std::string log = rank.take_log();
    EXPECT_TRUE(mentions(log, {"window 1", "window 2"}));
    EXPECT_FALSE(mentions(log, {"hint"})) << log;
    // Ranks deregister one by one, and calls work whichever of them still have their windows.
    for (Comm &comm : comms) {
      check_in_group(comms, {300007});
      for (ncclWindow_t window : windows[comm.rank()]) {
        EXPECT_OK(ncclCommWindowDeregister(comm.handle(), window));
      }
    }
  });
}

TEST(HostWindow, SizesAndPlacesMayDiffer) {
  run_processes(Memory::host, 3, [](Rank &rank) {
    rank.start_log("REG");
    Device &device = rank.device(options_for(true));
    Comm comm(rank);
    size_t skipped = kPage * rank.number();
    device.lease(skipped);
    register_window(comm, device.memory(skipped), kBytes >> (1 + rank.number()));
    expect_verdict(rank, "mapped by all ranks");
    check(comm, {100003});
    check(comm, {200003});
    check(comm, {300007});
  });
}

TEST(HostWindow, MaySpanAllocations) {
  run_processes(Memory::host, 2, [](Rank &rank) {
    rank.start_log("REG");
    Comm comm(rank);
    constexpr size_t kPiece = 1 << 20;
    // The kernel puts a mapping just below the last, once the gaps higher up are full.
    uint8_t *low = allocate(kPiece);
    for (uint8_t *high = nullptr; low + kPiece != high;) {
      high = low;
      low = allocate(kPiece);
    }
    auto *values = reinterpret_cast<int32_t *>(low + kPage);
    size_t count = (2 * kPiece - kPage) / sizeof *values;
    register_window(comm, values, count * sizeof *values);
    expect_verdict(rank, "mapped by all ranks");
    for (size_t i = 0; i < count; i++) values[i] = static_cast<int32_t>(i) + rank.number();
    EXPECT_OK(ncclAllReduce(values, values, count, ncclInt32, ncclSum, comm.handle(), nullptr));
    size_t right = 0;
    while (right < count && values[right] == static_cast<int32_t>(2 * right + 1)) right++;
    EXPECT_EQ(right, count);
  });
}

TEST_ON_BOTH(Window, OneRanksMistakeIsToldToAll) {
  run_processes(memory, 3, [](Rank &rank) {
    uint8_t *buffer = rank.device(options_for(true)).memory(0);
    Comm comm(rank);
    bool errs = rank.number() == 1;
    ncclWindow_t window = nullptr;
    EXPECT_EQ(ncclCommWindowRegister(comm.handle(), buffer + (errs ? 256 : 0), kPage, &window, 0),
              ncclInvalidArgument);
    expect_reported(rank, {errs ? "ncclCommWindowRegister" : "rank 1", "buff", "4096"});
    EXPECT_EQ(
        ncclCommWindowRegister(comm.handle(), buffer, errs ? kBytes << 20 : kPage, &window, 0),
        ncclInvalidArgument);
    EXPECT_EQ(window, nullptr);
    register_window(comm, buffer, kBytes);
    check_calls(comm);
  });
}

TEST(HostWindow, ArgumentsThatNeedNoPeer) {
  run_processes(Memory::host, 2, [](Rank &rank) {
    Comm comm(rank);
    if (rank.is_last()) return;
    uint8_t *buffer = rank.device().memory(0);
    ncclWindow_t window = nullptr;
    void *found = nullptr;
    EXPECT_OK(ncclCommWindowRegister(comm.handle(), nullptr, kPage, &window, 0));
    EXPECT_OK(ncclCommWindowRegister(comm.handle(), buffer, 0, &window, 0));
    EXPECT_EQ(window, nullptr);
    EXPECT_OK(ncclCommWindowDeregister(comm.handle(), nullptr));
    EXPECT_EQ(ncclCommWindowRegister(comm.handle(), buffer, kPage, nullptr, 0),
              ncclInvalidArgument);
    EXPECT_EQ(ncclCommWindowRegister(nullptr, buffer, kPage, &window, 0), ncclInvalidArgument);
    window = reinterpret_cast<ncclWindow_t>(buffer);
    EXPECT_EQ(ncclCommWindowDeregister(comm.handle(), window), ncclInvalidUsage);
    EXPECT_EQ(ncclWinGetUserPtr(comm.handle(), window, &found), ncclInvalidArgument);
  });
}

TEST(HostWindow, LeavesNoMappingOrDescriptor) {
  run_processes(Memory::host, 3, [](Rank &rank) {
    Comm comm(rank);
    size_t mappings = count_shared_mappings();
    size_t descriptors = count_entries("/proc/self/fd");
    rank.barrier();
    for (int i = 0; i < 10; i++) {
      uint8_t *block = allocate(kBytes);
      ncclWindow_t window = register_window(comm, block, kBytes);
      EXPECT_OK(ncclMemFree(block));
      EXPECT_EQ(count_shared_mappings(), mappings + 3) << "a window keeps its memory";
      EXPECT_OK(ncclCommWindowDeregister(comm.handle(), window));
      EXPECT_EQ(count_shared_mappings(), mappings);
    }
    EXPECT_TRUE(eventually([&] { return count_entries("/proc/self/fd") <= descriptors; }));
    rank.barrier();
    uint8_t *block = allocate(kBytes);
    register_window(comm, block, kBytes);
    comm.destroy();
    EXPECT_OK(ncclMemFree(block));
    EXPECT_EQ(count_shared_mappings(), 0U);
  });
}

TEST(HostWindow, LostRankFailsRegistrationButNotDeregistration) {
  run_processes(Memory::host, 3, [](Rank &rank) {
    uint8_t *buffer = rank.device(options_for(true)).memory(0);
    Comm comm(rank);
    ncclWindow_t first = register_window(comm, buffer, kPage);
    rank.barrier();
    if (rank.number() == 1) rank.die();
    ncclWindow_t second = nullptr;
    EXPECT_NE(ncclCommWindowRegister(comm.handle(), buffer, kBytes, &second, 0), ncclSuccess);
    expect_reported(rank, {"ncclCommWindowRegister", "rank 1"});
    EXPECT_OK(ncclGroupStart());
    EXPECT_OK(ncclCommWindowDeregister(comm.handle(), first));
    comm.abort();
    EXPECT_OK(ncclGroupEnd());
  });
}

TEST(HostWindow, RankThatHasFinalizedFailsRegistration) {
  run_processes(Memory::host, 2, [](Rank &rank) {
    uint8_t *buffer = rank.device(options_for(true)).memory(0);
    Comm comm(rank);
    ncclWindow_t window = nullptr;
    if (rank.is_last()) {
      sleep_seconds(0.1);
      EXPECT_OK(ncclCommFinalize(comm.handle()));
    } else {
      EXPECT_NE(ncclCommWindowRegister(comm.handle(), buffer, kBytes, &window, 0), ncclSuccess);
      expect_reported(rank, {"ncclCommWindowRegister", "rank 1"});
    }
    rank.barrier();
    comm.abort();
  });
}

TEST(HostWindow, AbortEndsAWaitingRegistration) {
  run_processes(Memory::host, 2, [](Rank &rank) {
    uint8_t *buffer = rank.device(options_for(true)).memory(0);
    Comm comm(rank);
    if (rank.is_last()) {
      rank.await(1);
      comm.abort();
      return;
    }
    std::thread waiter([buffer, handle = comm.handle()] {
      ncclWindow_t window = nullptr;
      EXPECT_NE(ncclCommWindowRegister(handle, buffer, kBytes, &window, 0), ncclSuccess);
    });
    sleep_seconds(0.3);
    comm.abort();
    waiter.join();
    rank.post();
  });
}

TEST(GpuWindow, DeregisterDoesNotWaitForAKernelThatUsesIt) {
  SKIP_WITHOUT_GPU();
  run_processes(Memory::gpu, 2, [](Rank &rank) {
    uint8_t *buffer = rank.device(options_for(true)).memory(0);
    Comm comm(rank);
    ncclWindow_t window = register_window(comm, buffer, kBytes);
    Call call(comm, {300007});
    if (rank.is_last()) rank.await(1);
    EXPECT_OK(call.issue());
    EXPECT_OK(ncclCommWindowDeregister(comm.handle(), window));
    rank.post();
    call.expect_exact();
  });
}

}  // namespace

// LOCKSTEP_CHECK=data: sound links give the usual results, and one that damages data is named.
#include "support/route.h"
#include "support/sabotage.h"

namespace {

void check_odd_shapes(Comm &comm, const std::vector<Collective> &collectives) {
  for (Collective collective : collectives) {
    for (size_t bytes : {0, 1, 13, 4096, 70001, 600007})
      check_in_sweep(comm,
                     varied(comm, Shape{bytes, ncclUint8, ncclSum, Data::wild}.as(collective)));
    check_in_sweep(comm, varied(comm, Shape{20011, ncclBfloat16, ncclAvg}.as(collective)));
  }
}

// Each algorithm, and transfers. NCCL_PROTO has to give way.
void check_every_call(Rank &rank, Transport transport) {
  rank.configure("LOCKSTEP_CHECK", "data");
  rank.configure("NCCL_PROTO", "LL");
  for (const char *algorithm : {"OneShot", "TwoShot", "Ring", "Tree"}) {
    SCOPED_TRACE(algorithm);
    rank.configure("NCCL_ALGO", algorithm);
    Comm comm(rank);
    check_odd_shapes(comm, scheduled_collectives());
    std::string log = rank.take_log();
    expect_method(log, {algorithm, "Simple"});
    expect_transport(log, transport, rank.memory());
  }
  Comm comm(rank);
  check_odd_shapes(comm, transfer_collectives());
  rank.take_log();
}

TEST_ON_BOTH(DataCheck, EveryCallIsRightOnEveryTransport) {
  run_processes(memory, 3, [](Rank &rank) {
    start_route_log(rank);
    for_each_transport(rank, [&](Transport transport) { check_every_call(rank, transport); });
  });
}

TEST(GpuDataCheck, HostAndGpuRanksAgreeOnChecksums) {
  SKIP_WITHOUT_GPU();
  run_mixed_ranks(check_every_call);
}

TEST_ON_BOTH(DataCheck, TypesFactorsAndOneRank) {
  for (int size : {1, 4}) {
    run_processes(memory, size, [](Rank &rank) {
      rank.configure("LOCKSTEP_CHECK", "data");
      Comm comm(rank);
      check_types_and_ops(comm, 1021, Data::order_free);
      Shape scaled{5003};
      scaled.scalar = ncclScalarDevice;
      check(comm, scaled);
      check(comm, Shape{5003}.as(Collective::all_to_all));
    });
  }
}

// Enough replays for the flags to wrap, and the seals' words to be scrubbed.
TEST_ON_BOTH(DataCheck, GroupsReplay) {
  run_processes(memory, 2, [](Rank &rank) {
    rank.configure("LOCKSTEP_CHECK", "data");
    for_each_transport(rank, [&](Transport) {
      Comm comm(rank);
      check(comm, Shape{1}.as(Collective::shift, 1));
      Calls calls;
      for (size_t count : {0, 1, 7, 30001}) {
        calls.emplace_back(comm, Shape{count});
        calls.emplace_back(comm, Shape{count}.as(Collective::shift, 1));
      }
      std::function<void()> replay = comm.device().capture([&] {
        EXPECT_OK(ncclGroupStart());
        issue_all(calls);
        EXPECT_OK(ncclGroupEnd());
      });
      for (int round = 0; round < 25; round++) {
        for (Call &call : calls) call.fill(comm.next_seed());
        replay();
        expect_all_exact(calls);
      }
    });
  });
}

constexpr size_t kWindowBytes = size_t{32} << 20;

// Links are the only shared memory that is smaller than the window.
bool is_in_a_link(const Needle &needle) {
  for (const Mapping &mapping : own_mappings()) {
    if (mapping.bytes() < kWindowBytes && mapping.is_shared_by_library() &&
        find_last(mapping.memory(), mapping.bytes(), needle) != nullptr) {
      return true;
    }
  }
  return false;
}

TEST_ON_BOTH(DataCheck, DataInWindowsGoesThroughTheLinks) {
  run_processes(memory, 2, [](Rank &rank) {
    rank.configure("NCCL_ALGO", "OneShot");
    rank.configure("NCCL_PROTO", "Simple");
    DeviceOptions options;
    options.capacity = kWindowBytes;
    options.from_library = true;
    Device &device = rank.device(options);
    for (bool checks_data : {false, true}) {
      rank.configure("LOCKSTEP_CHECK", checks_data ? "data" : "");
      Comm comm(rank);
      ncclWindow_t window = nullptr;
      EXPECT_OK(ncclCommWindowRegister(comm.handle(), device.memory(0), kWindowBytes, &window,
                                       NCCL_WIN_COLL_SYMMETRIC));
      Call call(comm, Shape{65536, ncclUint8, ncclSum, Data::wild}.as(Collective::all_gather));
      EXPECT_OK(call.issue());
      call.expect_exact();
      if (!device.is_gpu()) {
        EXPECT_EQ(is_in_a_link({call.send(), call.send() + 64}), checks_data);
      }
      EXPECT_OK(ncclCommWindowDeregister(comm.handle(), window));
    }
  });
}

void run_sabotaged(Memory memory, void (*expect)(Rank &, const Saboteur &)) {
  run_processes(memory, 3, [&](Rank &rank) {
    force(rank, Transport::shm);
    expect(rank, shared_memory_saboteur());
    force(rank, Transport::socket);
    expect(rank, socket_saboteur());
  });
}

TEST_ON_BOTH(DataCheck, DamagedSharedMemoryAndSocketsAreNamed) {
  run_sabotaged(memory, expect_damage_is_named);
}

TEST_ON_BOTH(DataCheck, WithoutItTheSameDamagePasses) {
  run_sabotaged(memory, expect_damage_passes_unchecked);
}

}  // namespace

// Choices and failures of verbs, on hardware that only the stand-in has.
#include <sys/resource.h>

#include <climits>
#include <thread>

#include "support/post.h"
#include "support/preload.h"
#include "support/route.h"
#include "support/verbs.h"
#include "support/verdict.h"

namespace {

// Two ranks on two hosts.
struct Case {
  const char *nics[2];
  Phrases link;
  Phrases warning;  // empty for none
};

void expect_case(const Case &wanted, const std::function<void(Rank &)> &prepare = nullptr) {
  SCOPED_TRACE(std::string(wanted.nics[0]) + " and " + wanted.nics[1]);
  Noticeboard board;
  run_processes(Memory::host, 2, [&](Rank &rank) {
    use_stand_in(rank, 2, wanted.nics[rank.number()]);
    if (prepare) prepare(rank);
    Comm comm(rank);
    check(comm, {100000});
    expect_links(rank.take_log(), wanted.link);
    if (wanted.warning.empty()) {
      EXPECT_EQ(board.all_stderr(rank), "");
    } else {
      expect_one_warning(rank, board, wanted.warning);
    }
  });
}

std::function<void(Rank &)> setting(const char *name, const char *value) {
  return [=](Rank &) { set_env(name, value); };
}

const Phrases kTcp = {"via NET/Socket/0"};

TEST(HostVerbsSetup, TakesTheBestPortsAndTheSmallerMtu) {
  expect_case({{"roce0,ib0", "ib0"}, {"on ib0:1", "LID 100", "LID 101"}, {}});
  expect_case({{"old0", "ib0"}, {"old0:1", "LID 100"}, {}});
  expect_case(
      {{"down0,slow0,roce0", "roce0"}, {"on roce0:1 GID 3", "MTU 4096", "1 queue pair"}, {}});
  expect_case({{"roce0", "slow0"}, {"MTU 1024"}, {"slower", "100 Gb/s", "25 Gb/s", "rank 1"}});
}

TEST(HostVerbsSetup, ObeysTheListOfDevices) {
  const char *nics = "mlx5_1,mlx5_10,mlx5_2";
  expect_case({{nics, nics}, {"on mlx5_1:1", "mlx5_10:1", "2 queue pairs"}, {}},
              setting("NCCL_IB_HCA", "mlx5_1"));
  expect_case({{nics, nics}, {"on mlx5_1:1", "1 queue pair"}, {}},
              setting("NCCL_IB_HCA", "=mlx5_1:1,mlx5_2:2"));
  expect_case({{nics, nics}, {"on mlx5_2:1", "1 queue pair"}, {}},
              setting("NCCL_IB_HCA", "^mlx5_1"));
}

TEST(HostVerbsSetup, IdleHardwareDrawsOneWarningUnlessThatIsMeant) {
  expect_case({{"down0", "down0"}, kTcp, {"present but unused", "no active port", "ranks 0-1"}});
  expect_case({{"roce0", "roce0"}, kTcp, {"present but unused", "NCCL_IB_HCA"}},
              setting("NCCL_IB_HCA", "mlx"));
  expect_case({{"gone0", "gone0"}, kTcp, {"present but unused", "no device that libibverbs can"}});
  expect_case({{"efa0", "efa0"}, kTcp, {"present but unused", "EFA", "ranks 0-1"}});
  expect_case({{"ib0", "roce0"}, kTcp, {"TCP", "InfiniBand at", "RoCE at"}});
  expect_case({{"roce0", "roce0"}, kTcp, {}}, setting("NCCL_NET", "Socket"));
  expect_case({{"roce0", "roce0"}, kTcp, {}}, setting("NCCL_IB_DISABLE", "1"));
  expect_case({{"roce0", "roce0"}, kTcp, {"TCP", "rank 1"}}, [](Rank &rank) {
    if (rank.is_last()) set_env("NCCL_IBVERBS_LIB", build_path("lib/test/absent.so"));
  });
}

TEST(HostVerbsSetup, ListingThatFailsIsTriedAgainForTheNextCommunicator) {
  run_processes(Memory::host, 2, [](Rank &rank) {
    use_stand_in(rank, 2, "!");
    Comm first(rank);
    EXPECT_TRUE(mentions(rank.take_log(), {"cannot list the RDMA devices", "via NET/Socket/0"}));
    set_env("STAND_IN_NICS", "roce0");
    Comm second(rank);
    check(second, {100000});
    expect_links(rank.take_log(), {"on roce0:1"});
  });
}

TEST(HostVerbsSetup, FurtherCommunicatorsDoNotRepeatTheWarning) {
  expect_case({{"down0", "down0"}, kTcp, {"present but unused"}},
              [](Rank &rank) { Comm(rank).destroy(); });
}

TEST(HostVerbsSetup, NextHopThatResolvesLateIsAwaited) {
  expect_case({{"roce0", "roce0"}, {"via NET/IB/0"}, {}},
              [](Rank &) { stand_in_state().unresolved = 5; });
}

TEST(HostVerbsSetup, GidThatLeadsNowhereIsFoundAtInit) {
  const Phrases dead = {"transport retry counter exceeded", "never worked", "uses NET/Socket/0"};
  expect_case({{"roce0", "roce0"}, kTcp, dead + Phrases{"roce0:1 GID 1 (fe80::1, RoCE v2)"}},
              setting("NCCL_IB_GID_INDEX", "1"));
  expect_case({{"roce0", "roce0"}, kTcp, dead + Phrases{"GID 2 (192.0.2.1, RoCE v1)"}},
              setting("NCCL_IB_ROCE_VERSION_NUM", "1"));
  expect_case({{"roce0", "roce0"}, kTcp, dead + Phrases{"GID 1"}},
              setting("NCCL_IB_ADDR_FAMILY", "AF_INET6"));
  expect_case({{"roce0", "roce0"}, kTcp, {"has no GID", "NCCL_IB_ADDR_RANGE"}},
              setting("NCCL_IB_ADDR_RANGE", "198.51.100.0/24"));
  expect_case({{"roce0", "roce0"}, {"GID 3"}, {}}, setting("NCCL_IB_ADDR_RANGE", "192.0.2.0/24"));
  expect_case({{"ib0", "ib0"}, {"GID 0"}, {}}, setting("NCCL_IB_GID_INDEX", "3"));
}

TEST(HostVerbsSetup, FailedRegistrationGivesTheLimitAndTheNeed) {
  expect_case(
      {{"roce0", "roce0"},
       kTcp,
       {"cannot register memory on roce0", "needs to lock", "RLIMIT_MEMLOCK", "32768 bytes"}},
      [](Rank &rank) {
        rlimit limit{32768, 32768};
        ASSERT_EQ(setrlimit(RLIMIT_MEMLOCK, &limit), 0);
        if (rank.is_last()) set_fault(STAND_IN_NO_LOCKING);
      });
}

// A wait takes 10 s, and each rank has links with all the others.
void expect_waits(int waits, int ranks, int hosts, const Phrases &cause,
                  const std::function<void(stand_in &)> &spoil) {
  Noticeboard board;
  run_processes(Memory::host, ranks, [&](Rank &rank) {
    use_stand_in(rank, hosts, "roce0");
    spoil(stand_in_state());
    double start = start_together(rank);
    Comm comm(rank);
    check_ring(comm, 1000);
    EXPECT_LT(seconds_now() - start, 10 * waits + 9.5);
    expect_links(rank.take_log(), kTcp);
    expect_one_warning(rank, board, cause + Phrases{"roce0:1 GID 3"});
  });
}

TEST(HostSlowVerbsSetup, SilentHostIsAwaitedOnlyOnce) {
  expect_waits(1, 4, 2, {"did not cross", "never worked"},
               [](stand_in &nics) { nics.fault = STAND_IN_SILENT; });
}

TEST(HostSlowVerbsSetup, RankThatReachesNobodyStopsTrying) {
  expect_waits(2, 4, 4, {"cannot find a way", "timed out"},
               [](stand_in &nics) { nics.unresolved = INT_MAX; });
}

TEST(HostVerbsSetup, SettingsReachTheQueuePairs) {
  run_processes(Memory::host, 2, [](Rank &rank) {
    use_stand_in(rank, 2, "roce0");
    const stand_in &seen = stand_in_state();
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.trafficClass = 41;
    Comm(rank, &config).destroy();
    EXPECT_EQ(seen.route.ah_attr.grh.traffic_class, 41);
    EXPECT_EQ(seen.route.ah_attr.sl, 0);
    EXPECT_EQ(seen.timing.timeout, 20);
    set_env("NCCL_IB_TC", "106");
    set_env("NCCL_IB_SL", "3");
    set_env("NCCL_IB_PKEY", "2");
    set_env("NCCL_IB_TIMEOUT", "22");
    set_env("NCCL_IB_RETRY_CNT", "13");
    Comm(rank, &config).destroy();
    EXPECT_EQ(seen.route.ah_attr.grh.traffic_class, 106);
    EXPECT_EQ(seen.route.ah_attr.sl, 3);
    EXPECT_EQ(seen.pkey_index, 2);
    EXPECT_EQ(seen.timing.timeout, 22);
    EXPECT_EQ(seen.timing.retry_cnt, 7);
    set_env("NCCL_IB_SL", "16");
    expect_init_failure(rank, rank.fresh_id(), ncclInvalidUsage, {"NCCL_IB_SL=16", "0 to 15"});
  });
}

TEST(HostVerbsSetup, RegistersOnceLoadsAllQueuePairsAndLeavesNothing) {
  run_processes(Memory::host, 2, [](Rank &rank) {
    use_stand_in(rank, 2, "roce0,roce1");
    set_env("NCCL_IB_QPS_PER_CONNECTION", "2");
    const stand_in &seen = stand_in_state();
    Comm comm(rank);
    int registrations = seen.registrations;
    long inline_writes = seen.inline_writes;
    check(comm, {4});
    EXPECT_GT(seen.inline_writes, inline_writes);
    check(comm, {2000000});
    EXPECT_GT(std::min(seen.bytes_sent[0], seen.bytes_sent[1]), 3000000);
    EXPECT_EQ(seen.busy_pairs, 4);
    EXPECT_EQ(seen.registrations, registrations);
    comm.destroy();
    EXPECT_EQ(seen.objects, 0);
  });
}

TEST(HostVerbsSetup, FrameThatNoPeerSendsFailsTheLink) {
  run_processes(Memory::host, 2, [](Rank &rank) {
    use_stand_in(rank, 2, "roce0");
    Comm comm(rank);
    check(comm, {4});
    set_fault(STAND_IN_WRONG_CHANNEL);
    rank.barrier();
    expect_failure(rank, comm, {4}, ncclRemoteError,
                   {"via NET/IB/0 has failed", "no correct peer"});
    rank.barrier();
    comm.abort();
  });
}

// Events from before the link, or of another port, are not part of the story.
TEST(HostVerbsSetup, PortThatWentDownIsInTheErrorThoughItIsUpAgain) {
  run_processes(Memory::host, 2, [](Rank &rank) {
    use_stand_in(rank, 2, "roce0");
    Comm(rank).destroy();
    raise_event(IBV_EVENT_GID_CHANGE);
    Comm comm(rank);
    raise_event(IBV_EVENT_LID_CHANGE, 2);
    raise_event(IBV_EVENT_PORT_ERR);
    raise_event(IBV_EVENT_PORT_ACTIVE);
    check(comm, {4});
    rank.barrier();
    set_fault(STAND_IN_CUT);
    rank.barrier();
    expect_failure(rank, comm, {4}, ncclRemoteError,
                   {"retry counter exceeded",
                    "Since the link was made, the port went down, and the port came up.\n"});
    rank.barrier();
    comm.abort();
  });
}

// No request ever completes, and the other communicator's queue pair is none the worse.
TEST(HostVerbsSetup, FatalEventFailsTheLinkByItself) {
  for (ibv_event_type event : {IBV_EVENT_QP_FATAL, IBV_EVENT_DEVICE_FATAL}) {
    run_processes(Memory::host, 2, [&](Rank &rank) {
      use_stand_in(rank, 2, "roce0");
      Comm other(rank);
      Comm comm(rank);
      bool is_one_pair = event == IBV_EVENT_QP_FATAL;
      if (rank.is_last()) raise_event(event);
      if (!rank.is_last()) rank.await(1);
      if (rank.is_last()) {
        expect_failure(
            rank, comm, {4}, ncclRemoteError,
            {"via NET/IB/0 has failed", "On rank 1, roce0:1 has stopped working",
             is_one_pair ? "a queue pair had a fatal error" : "the device had a fatal error"});
        rank.post();
      }
      if (is_one_pair) check(other, {4});
      rank.barrier();
      comm.abort();
      other.abort();
      EXPECT_EQ(stand_in_state().open_events, 0);
    });
  }
}

TEST(HostVerbsSetup, ChecksumsNameALinkThatDamagesData) {
  run_processes(Memory::host, 2, [](Rank &rank) {
    use_stand_in(rank, 2, "roce0");
    set_env("LOCKSTEP_CHECK", "data");
    Comm comm(rank);
    check(comm, {1000});
    set_fault(STAND_IN_DAMAGES);
    rank.barrier();
    Call(comm, {1000}).issue();
    EXPECT_TRUE(eventually([&] { return comm.async_error() != ncclSuccess; }));
    expect_reported(rank, {"over NET/IB/0 damaged data"});
    rank.barrier();
    comm.abort();
  });
}

TEST(HostSlowVerbsSetup, NicThatNeverGivesUpDrawsAWarningWithItsRoute) {
  Noticeboard board;
  run_processes(Memory::host, 2, [&](Rank &rank) {
    use_stand_in(rank, 2, "roce0");
    Comm comm(rank);
    Call call(comm, {1000});
    set_fault(STAND_IN_SILENT);
    rank.barrier();
    std::thread caller([&] { call.issue(); });
    sleep_seconds(33);
    expect_one_warning(rank, board, {"via NET/IB/0 has stalled", "has sent", "roce0:1 GID 3"});
    comm.abort();
    caller.join();
  });
}

TEST(HostVerbsSetup, GpuDirectIsUsedOnlyWhereItIsAllowedAndWorks) {
  if (!runs_with_library(Memory::host, "libnccl_host_inbox.so")) return;
  run_processes(Memory::host, 2, [](Rank &rank) {
    use_stand_in(rank, 2, "roce0");
    auto expect_state = [&](const Phrases &phrases) {
      Comm comm(rank);
      long reads = stand_in_state().reads;
      check(comm, {500000});
      expect_links(rank.take_log(), phrases + Phrases{"via NET/IB/0"});
      EXPECT_EQ(stand_in_state().reads > reads, phrases[0].find("GPUDirect on") == 0);
      rank.barrier();  // a peer's first transfer would add a line to this rank's log
      check_ring(comm, 1000);
      expect_links(rank.take_log(), {"GPUDirect off"});
    };
    set_env("STAND_IN_GPU", "dmabuf");
    expect_state({"GPUDirect off", "beyond NCCL_NET_GDR_LEVEL"});
    set_env("NCCL_NET_GDR_LEVEL", rank.is_last() ? "SYS" : "LOC");
    expect_state({rank.is_last() ? "GPUDirect on (dma-buf)" : "NCCL_NET_GDR_LEVEL forbids it"});
    set_env("NCCL_NET_GDR_LEVEL", "SYS");
    set_fault(STAND_IN_DROPS_AT_GPU);
    expect_state({"GPUDirect off", "did not reach the GPU"});
    set_env("NCCL_DMABUF_ENABLE", "0");
    expect_state({"GPUDirect off", "neither dma-buf nor nvidia_peermem"});
    EXPECT_EQ(stand_in_state().objects, 0);
    EXPECT_EQ(rank.take_stderr(), "");
  });
}

// The stand-in's copies to the GPU need a hardware queue that no waiting kernel holds.
TEST(GpuDirectVerbs, KernelsReadWhatANicWritesToTheirMemory) {
  SKIP_WITHOUT_GPU();
  run_processes(Memory::gpu, 2, [](Rank &rank) {
    set_env("CUDA_DEVICE_MAX_CONNECTIONS", "32");
    use_stand_in(rank, 2, "roce0");
    set_env("STAND_IN_GPU", "peermem");
    set_env("NCCL_NET_GDR_LEVEL", "SYS");
    for (const char *protocol : {"Simple", "LL"}) {
      set_env("NCCL_PROTO", protocol);
      Comm comm(rank);
      std::string log = rank.take_log();
      EXPECT_TRUE(matches(log, "GPUDirect (on|off \\(the driver does not offer)"));
      puts(matches(log, "GPUDirect on") ? "GPUDirect is on" : "the driver offers no GPUDirect");
      for (size_t count : {1, 1001, 1000003}) check(comm, {count});
    }
  });
}

}  // namespace

// Arguments, configuration structs, log lines and resources.
#include <unistd.h>

#include <cstring>

#include "support/belongings.h"
#include "support/call.h"
#include "support/route.h"

namespace {

#define EXPECT_INVALID(call) EXPECT_EQ(call, ncclInvalidArgument)

TEST(HostApi, VersionAndErrorStrings) {
  int version = 0;
  EXPECT_OK(ncclGetVersion(&version));
  EXPECT_EQ(version, 22809);
  const char *const beginnings[] = {
      "^no error",         "^unhandled cuda error", "^unhandled system error", "^internal error",
      "^invalid argument", "^invalid usage",        "^remote process exited"};
  for (int result = ncclSuccess; result <= ncclRemoteError; result++) {
    EXPECT_TRUE(matches(ncclGetErrorString(static_cast<ncclResult_t>(result)), beginnings[result]));
  }
  EXPECT_NE(ncclGetErrorString(ncclInProgress), nullptr);
  EXPECT_NE(ncclGetErrorString(ncclNumResults), nullptr);
}

TEST(HostApi, LastErrorStartsEmptyAndIsNeverCleared) {
  run_alone(Memory::host, [](Rank &rank) {
    EXPECT_STREQ(ncclGetLastError(nullptr), "");
    EXPECT_INVALID(ncclGetVersion(nullptr));
    std::string cause = ncclGetLastError(nullptr);
    EXPECT_NE(cause, "");
    Comm comm(rank);
    EXPECT_EQ(ncclGetLastError(comm.handle()), cause);
  });
}

TEST(HostArguments, Init) {
  run_alone(Memory::host, [](Rank &rank) {
    ncclComm_t handle = nullptr;
    EXPECT_INVALID(ncclGetUniqueId(nullptr));
    EXPECT_INVALID(ncclCommInitRank(nullptr, 1, rank.fresh_id(), 0));
    EXPECT_INVALID(ncclCommInitRank(&handle, 0, rank.fresh_id(), 0));
    EXPECT_INVALID(ncclCommInitRank(&handle, 2, rank.fresh_id(), 2));
    EXPECT_INVALID(ncclCommInitRank(&handle, 2, rank.fresh_id(), -1));
    EXPECT_INVALID(ncclCommInitAll(nullptr, 1, nullptr));
    EXPECT_INVALID(ncclCommInitAll(&handle, -1, nullptr));
    EXPECT_EQ(handle, nullptr);
  });
}

TEST(HostArguments, LimitsAreNamed) {
  run_alone(Memory::host, [](Rank &rank) {
    ncclComm_t handle = nullptr;
    EXPECT_INVALID(ncclCommInitRank(&handle, (1 << 17) + 1, rank.fresh_id(), 0));
    expect_reported(rank, {"nranks is 131073", "to 131072"});
    EXPECT_INVALID(ncclCommInitAll(&handle, (1 << 17) + 1, nullptr));
    expect_reported(rank, {"131073", "131072"});

    for (int depth = 0; depth < 1024; depth++) EXPECT_OK(ncclGroupStart());
    EXPECT_EQ(ncclGroupStart(), ncclInvalidUsage);
    expect_reported(rank, {"nest at most 1024 deep"});
    for (int depth = 1024; depth > 1; depth--) EXPECT_OK(ncclGroupEnd());
    EXPECT_EQ(ncclGroupEnd(), ncclInvalidUsage);

    Comm comm(rank);
    EXPECT_INVALID(ncclCommGrow(comm.handle(), (1 << 17) + 1, nullptr, -1, &handle, nullptr));
    expect_reported(rank, {"131073", "131072"});

    int value = 0;
    EXPECT_INVALID(ncclBcast(&value, size_t{1} << 38, ncclInt32, 0, comm.handle(), nullptr));
    expect_reported(rank, {"ncclBcast", "count is 274877906944", "below 2^40 bytes"});
    EXPECT_INVALID(ncclSend(&value, size_t{1} << 40, ncclInt8, 0, comm.handle(), nullptr));
    expect_reported(rank, {"ncclSend", "below 2^40 bytes"});

    auto call = [&] { return ncclBcast(&value, 1, ncclInt32, 0, comm.handle(), nullptr); };
    EXPECT_OK(ncclGroupStart());
    int calls = 0;
    while (calls <= 1 << 20 && call() == ncclSuccess) calls++;
    EXPECT_EQ(calls, 1 << 20);
    expect_reported(rank, {"at most 1048576 calls"});
    EXPECT_EQ(ncclGroupEnd(), ncclInvalidUsage);
    check(comm, {1000});
  });
}

// With fewer ranks, the limit on calls comes first.
TEST(HostArguments, GroupOfTooManyMessagesIsRefused) {
  constexpr int kRanks = 33;
  run_processes(Memory::host, kRanks, [](Rank &rank) {
    rank.device({.capacity = 1 << 20});
    rank.configure("NCCL_ALGO", "Ring");
    Comm comm(rank);
    if (rank.number() == 0) {
      Call call(comm, Shape{1}.as(Collective::all_to_all));
      EXPECT_OK(ncclGroupStart());
      for (int messages = 0; messages <= 1 << 26; messages += 2 * kRanks) call.issue();
      EXPECT_EQ(ncclGroupEnd(), ncclInvalidUsage);
      expect_reported(rank, {"at most 67108864 messages"});
    }
    rank.barrier();
    comm.abort();
  });
}

TEST(HostArguments, NullAndCorruptCommunicators) {
  run_alone(Memory::host, [](Rank &rank) {
    EXPECT_OK(ncclCommDestroy(nullptr));
    EXPECT_OK(ncclCommAbort(nullptr));
    std::vector<uint64_t> junk(8192, 0x0123456789abcdef);
    int value = 0;
    ncclResult_t error = ncclSuccess;
    for (ncclComm_t handle : {ncclComm_t{}, reinterpret_cast<ncclComm_t>(junk.data())}) {
      EXPECT_INVALID(ncclCommCount(handle, &value));
      EXPECT_INVALID(ncclCommUserRank(handle, &value));
      EXPECT_INVALID(ncclCommCuDevice(handle, &value));
      EXPECT_INVALID(ncclCommGetAsyncError(handle, &error));
      EXPECT_INVALID(ncclAllReduce(&value, &value, 1, ncclInt32, ncclSum, handle, nullptr));
    }
    Comm comm(rank);
    EXPECT_INVALID(ncclCommCount(comm.handle(), nullptr));
    EXPECT_INVALID(ncclCommUserRank(comm.handle(), nullptr));
    EXPECT_INVALID(ncclCommCuDevice(comm.handle(), nullptr));
    EXPECT_INVALID(ncclCommGetAsyncError(comm.handle(), nullptr));
  });
}

void check_refused_calls(Rank &rank, Comm &comm) {
  Call call(comm, {1000});
  auto reduce = [&](const void *send, void *receive, size_t count,
                    ncclDataType_t type = ncclFloat32, ncclRedOp_t op = ncclSum) {
    return ncclAllReduce(send, receive, count, type, op, comm.handle(), comm.device().stream(0));
  };
  uint8_t *send = call.send();
  uint8_t *receive = call.receive();
  for (size_t count : {0, 100}) {
    EXPECT_INVALID(reduce(send, receive, count, ncclNumTypes));
    EXPECT_INVALID(reduce(send, receive, count, ncclFloat32, ncclNumOps));
    EXPECT_INVALID(reduce(send, receive, count, ncclFloat32, ncclMaxRedOp));
  }
  EXPECT_INVALID(reduce(nullptr, receive, 100));
  expect_reported(rank, {"sendbuff"});
  EXPECT_INVALID(reduce(send, nullptr, 100));
  expect_reported(rank, {"recvbuff"});
  EXPECT_INVALID(reduce(receive + 4, receive, 100));
  EXPECT_INVALID(reduce(receive, receive + 396, 100));
  EXPECT_INVALID(reduce(send + 1, receive, 100));
  EXPECT_INVALID(reduce(send, receive + 2, 100));
  EXPECT_INVALID(reduce(receive, receive, size_t{1} << 38));
  EXPECT_INVALID(reduce(receive, receive, (size_t{1} << 62) + 1));  // 4 bytes, once wrapped
  call.expect_not_run();
}

// Only one rank errs, so the last call also shows that a refused call takes no number.
TEST_ON_BOTH(Arguments, RefusedCallsLeaveTheCommunicatorUsable) {
  run_processes(memory, 2, [](Rank &rank) {
    Comm comm(rank);
    if (rank.is_last()) {
      check_refused_calls(rank, comm);
    } else {
      comm.next_seed();
    }
    EXPECT_OK(ncclAllReduce(nullptr, nullptr, 0, ncclFloat32, ncclSum, comm.handle(),
                            comm.device().stream(0)));
    check(comm, {1000});
  });
}

TEST(GpuArguments, InitAllRefusesAMissingDevice) {
  SKIP_WITHOUT_GPU();
  run_alone(Memory::gpu, [](Rank &) {
    ncclComm_t handles[2] = {};
    const int devices[2] = {0, gpu_count()};
    EXPECT_INVALID(ncclCommInitAll(handles, 2, devices));
  });
}

ncclResult_t try_config(Rank &rank, void *config) {
  ncclComm_t handle = nullptr;
  ncclResult_t result =
      ncclCommInitRankConfig(&handle, 1, rank.fresh_id(), 0, static_cast<ncclConfig_t *>(config));
  EXPECT_EQ(handle != nullptr, result == ncclSuccess);
  EXPECT_OK(ncclCommDestroy(handle));
  return result;
}

TEST(HostConfig, ValuesOutOfRange) {
  run_alone(Memory::host, [](Rank &rank) {
    const std::pair<int ncclConfig_t::*, int> mistakes[] = {
        {&ncclConfig_t::blocking, 2},
        {&ncclConfig_t::cgaClusterSize, -1},
        {&ncclConfig_t::minCTAs, 0},
        {&ncclConfig_t::maxCTAs, 0},
        {&ncclConfig_t::splitShare, 2},
        {&ncclConfig_t::CTAPolicy, 3},
        {&ncclConfig_t::nChannelsPerNetPeer, 65},
    };
    for (const auto &mistake : mistakes) {
      ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
      config.*mistake.first = mistake.second;
      EXPECT_INVALID(try_config(rank, &config)) << "mistake " << &mistake - mistakes;
    }
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.version = 23203;
    config.CTAPolicy = NCCL_CTA_POLICY_EFFICIENCY | NCCL_CTA_POLICY_ZERO;
    EXPECT_OK(try_config(rank, &config));
    config.minCTAs = 4;
    config.maxCTAs = 2;
    EXPECT_INVALID(try_config(rank, &config));
  });
}

TEST(HostConfig, BadMagic) {
  run_alone(Memory::host, [](Rank &rank) {
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.magic = 0;
    EXPECT_INVALID(try_config(rank, &config));
    expect_reported(rank, {"NCCL_CONFIG_INITIALIZER"});
    EXPECT_OK(try_config(rank, nullptr));
  });
}

// Bytes that a caller's release did not define hold values that no field accepts.
TEST(HostConfig, OlderAndNewerLayouts) {
  struct Release {
    unsigned version;
    size_t size;
    size_t defined;
  };
  run_alone(Memory::host, [](Rank &rank) {
    for (Release release :
         {Release{21400, 24, 20}, Release{21700, 40, 40}, Release{21800, 48, 44},
          Release{22703, 72, 72}, Release{23004, 96, 80}, Release{23203, 120, 80}}) {
      ncclConfig_t head = NCCL_CONFIG_INITIALIZER;
      head.size = release.size;
      head.version = release.version;
      std::vector<uint8_t> config(128, 0xee);
      memcpy(config.data(), &head, release.defined);
      const std::vector<uint8_t> before = config;
      EXPECT_OK(try_config(rank, config.data())) << " for version " << release.version;
      EXPECT_EQ(config, before);
    }
  });
}

TEST(HostLog, LinesHaveNcclsFormat) {
  run_processes(Memory::host, 2, [](Rank &rank) {
    rank.start_log("ALL");
    {
      Comm comm(rank);
      check(comm, {1000});
    }
    std::string origin = "[^ .:]+:" + std::to_string(getpid()) + ":[0-9]+ \\[-?[0-9]+\\] ";
    std::string log = rank.take_log();
    for (const std::string &line : lines_of(log)) {
      EXPECT_TRUE(matches(line, "^" + origin + "NCCL INFO [^ ]"));
      EXPECT_LT(line.size(), 1024U);
    }
    EXPECT_TRUE(matches(log, "NCCL INFO NCCL version 2\\.28\\.9"));
    EXPECT_TRUE(matches(
        log,
        "ncclCommInitRank[A-Za-z]* comm 0x[0-9a-f]+ rank [01] nranks 2 cudaDev -1 nvmlDev -1 "
        "busId 0 commId 0x[0-9a-f]+ - Init START$"));
    EXPECT_TRUE(matches(log, "rank [01] nranks 2 .* - Init COMPLETE$"));
    EXPECT_TRUE(matches(log, "Channel 00/0 : [01]\\[-?[0-9]+\\] -> [01]\\[-?[0-9]+\\] via SHM"));
    EXPECT_TRUE(matches(log, "AllReduce: 4000 Bytes -> Algo [A-Za-z]+ proto [A-Za-z]+ channels"));
    EXPECT_TRUE(matches(log, "Destroy COMPLETE$"));

    EXPECT_INVALID(ncclGetVersion(nullptr));
    EXPECT_TRUE(matches(rank.take_log(), "^\\[[0-9]{4}-[0-9-]{5} [0-9:]{8}\\] " + origin +
                                             "[^ ]+:[0-9]+ NCCL WARN [^ ]"));
  });
}

TEST(HostLog, ResetReadsTheVariablesAgain) {
  run_alone(Memory::host, [](Rank &rank) {
    Comm(rank).destroy();
    rank.start_log("INIT");
    ncclResetDebugInit();
    Comm comm(rank);
    EXPECT_TRUE(mentions(rank.take_log(), {"Init COMPLETE"}));
  });
}

TEST(HostLog, SubsystemsFilterLines) {
  run_processes(Memory::host, 2, [](Rank &rank) {
    rank.start_log("^tuning");
    Comm comm(rank);
    check(comm, {1000});
    std::string log = rank.take_log();
    EXPECT_TRUE(mentions(log, {"Init COMPLETE"}));
    EXPECT_FALSE(mentions(log, {"Bytes -> Algo"}));
  });
}

// Ends one communicator in each way: by Destroy, by Abort, and by failing to create it.
void cycle(Rank &rank) {
  for_each_transport(rank, [&](Transport) {
    Comm destroyed(rank);
    Comm aborted(rank);
    check(destroyed, {1000});
    check(aborted, {1000});
    rank.barrier();
    aborted.abort();
  });
  ncclComm_t handle = nullptr;
  rank.configure("NCCL_PROTO", rank.is_last() ? "LL" : "Simple");
  EXPECT_EQ(ncclCommInitRank(&handle, rank.size(), rank.fresh_id(), rank.number()),
            ncclInvalidUsage);
  rank.configure("NCCL_PROTO", "");
}

TEST_ON_BOTH(Resources, NothingLeaksOverManyCommunicators) {
  run_processes(memory, 2, [](Rank &rank) {
    cycle(rank);
    Belongings belongings;
    for (int round = 0; round < (rank.memory() == Memory::gpu ? 4 : 25); round++) cycle(rank);
    EXPECT_TRUE(belongings.have_not_grown());
  });
}

}  // namespace

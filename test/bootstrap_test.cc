// Ranks that meet at an address given in NCCL_COMM_ID, and who else may come there.
#include <sys/socket.h>
#include <unistd.h>

#include "support/init.h"
#include "support/interpose.h"

namespace {

void meet_and_check(Rank &rank, const ReservedPort &port, int size) {
  Comm comm(rank.device(), id_at(port), size, rank.number());
  check(comm, {1000});
}

int connect_once_open(const ReservedPort &port) {
  int client = -1;
  EXPECT_TRUE(eventually([&] { return (client = port.connect()) >= 0; }));
  return client;
}

TEST(HostCommId, RankZeroMayComeLate) {
  ReservedPort port;
  run_processes(Memory::host, 3, [&](Rank &rank) {
    if (rank.number() == 0) sleep_seconds(0.5);
    meet_and_check(rank, port, 3);
  });
}

TEST(HostCommId, AddressServesOneCommunicatorAfterAnother) {
  ReservedPort port;
  for (int job = 0; job < 2; job++) {
    run_processes(Memory::host, 3, [&](Rank &rank) {
      for (int round = 0; round < 4; round++) meet_and_check(rank, port, 3);
    });
  }
}

TEST(HostCommId, PortClosesOnceRanksHaveMet) {
  ReservedPort port;
  run_processes(Memory::host, 2, [&](Rank &rank) {
    Comm comm(rank.device(), id_at(port), 2, rank.number());
    check(comm, {1000});
    EXPECT_EQ(port.connect(), -1);
  });
}

TEST(HostCommId, WrongSecretIsRefusedAndHarmsNobody) {
  ReservedPort port;
  run_processes(Memory::host, 3, [&](Rank &rank) {
    rank.configure("LOCKSTEP_SECRET", rank.is_last() ? "another secret" : "the job's secret");
    if (rank.is_last()) {
      ncclComm_t handle = nullptr;
      EXPECT_NE(ncclCommInitRank(&handle, 2, id_at(port), 1), ncclSuccess);
      expect_reported(rank, {"LOCKSTEP_SECRET"});
      rank.post();
      return;
    }
    if (rank.number() == 1) rank.await(1);
    meet_and_check(rank, port, 2);
  });
}

// Returns with the connections open: some silent, some after less or more than any greeting.
void connect_strangers(const ReservedPort &port) {
  std::vector<uint64_t> junk(512);
  for (size_t i = 0; i < junk.size(); i++) junk[i] = scramble(i);
  for (size_t bytes : {0, 0, 0, 0, 0, 0, 1, 15, 16, 64, 4096}) {
    EXPECT_EQ(send(connect_once_open(port), junk.data(), bytes, MSG_NOSIGNAL | MSG_DONTWAIT),
              static_cast<ssize_t>(bytes));
  }
  close(connect_once_open(port));
}

TEST(HostCommId, JunkAndSilentClientsDoNotStallTheJob) {
  for (const char *secret : {"", "the job's secret"}) {
    ReservedPort port;
    run_processes(Memory::host, 3, [&](Rank &rank) {
      rank.configure("LOCKSTEP_SECRET", secret);
      if (rank.is_last()) {
        connect_strangers(port);
        rank.post();
        EXPECT_TRUE(eventually([&] { return rank.posts() == 3; }, 4)) << "the ranks are stalled";
        return;
      }
      if (rank.number() == 1) rank.await(1);
      meet_and_check(rank, port, 2);
      rank.post();
    });
  }
}

TEST(HostCommId, MalformedAddressIsNamed) {
  run_alone(Memory::host, [](Rank &rank) {
    for (const char *address : {"127.0.0.1", "127.0.0.1:port", "127.0.0.1:70000", "[::1"}) {
      ncclUniqueId id;
      rank.configure("NCCL_COMM_ID", address);
      EXPECT_EQ(ncclGetUniqueId(&id), ncclInvalidArgument) << address;
      expect_reported(rank, {"NCCL_COMM_ID"});
    }
  });
}

TEST(HostCommId, BusyNameServerIsAskedAgainAndThenNamed) {
  run_alone(Memory::host, [](Rank &rank) {
    ncclUniqueId id;
    rank.configure("NCCL_COMM_ID", "127.0.0.1:4000");
    delay_lookups(2);
    EXPECT_OK(ncclGetUniqueId(&id));
    delay_lookups(1000);
    EXPECT_EQ(ncclGetUniqueId(&id), ncclSystemError);
    expect_reported(rank, {"NCCL_COMM_ID", "Temporary failure"});
  });
}

TEST(HostUniqueId, TwoIdsServeTwoCommunicatorsInEitherOrder) {
  run_processes(Memory::host, 2, [](Rank &rank) {
    ncclUniqueId earlier = rank.fresh_id();
    ncclUniqueId later = rank.fresh_id();
    EXPECT_NE(memcmp(&earlier, &later, sizeof later), 0);
    Comm forward(rank.device(), later, 2, rank.number());
    Comm reversed(rank.device(), earlier, 2, 1 - rank.number());
    check(forward, {1000});
    check(reversed, {1001});
  });
}

}  // namespace

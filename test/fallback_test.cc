// Transports that are advertised but lose or damage writes, and ones that only some ranks have.
#include <algorithm>

#include "support/init.h"
#include "support/post.h"
#include "support/preload.h"
#include "support/route.h"

namespace {

bool has_faulty_transports(Memory memory) {
  return runs_with_library(memory, "libnccl_faulty.so");
}

struct Fault {
  const char *writes;
  const char *symptom;
};
constexpr Fault kFaults[] = {{"lost", "did not arrive"}, {"damaged", "arrived damaged"}};

// Of the links for collectives and for transfers.
int links_with(const std::string &log, int peer, const std::string &transport) {
  int count = 0;
  for (const std::string &line : lines_of(log)) {
    count += matches(line, "-> " + std::to_string(peer) + "\\[.*\\] via " + transport) ? 1 : 0;
  }
  return count;
}

// Both links of each pair: by `with_last` if the last rank is in it, and otherwise by `usual`.
void expect_pairs_use(Rank &rank, const std::string &usual, const std::string &with_last) {
  std::string log = rank.take_log();
  for (int peer = 0; peer < rank.size(); peer++) {
    if (peer == rank.number()) continue;
    bool has_last = peer == rank.size() - 1 || rank.is_last();
    EXPECT_EQ(links_with(log, peer, has_last ? with_last : usual), 2) << log;
  }
}

TEST_ON_BOTH(Fallback, FaultyP2pGivesWayToSharedMemoryWithOneWarning) {
  if (!has_faulty_transports(memory)) return;
  for (Fault fault : kFaults) {
    Noticeboard board;
    run_processes(memory, 3, [&](Rank &rank) {
      start_route_log(rank);
      if (rank.is_last()) set_env("FAULTY_WRITES", fault.writes);
      Comm comm(rank);
      check(comm, {100000});
      check_ring(comm, 50000);
      expect_pairs_use(rank, "P2P", "SHM");
      std::string all = board.all_stderr(rank);
      EXPECT_EQ(occurrences(all, "lockstep: "), 1) << all;
      EXPECT_TRUE(mentions(all, {"P2P/CUMEM between rank 0 (host", "rank 2 (host", fault.symptom,
                                 "IOMMU", "ACS", "uses SHM/direct", "LOCKSTEP_FALLBACK=0"}));
    });
  }
}

// The second communicator lacks the process that spoke, and the third has one that has not heard.
TEST(HostFallback, LaterCommunicatorsDoNotRepeatTheWarning) {
  if (!has_faulty_transports(Memory::host)) return;
  Noticeboard board;
  run_processes(Memory::host, 4, [&](Rank &rank) {
    start_route_log(rank);
    if (rank.is_last()) set_env("FAULTY_WRITES", "lost");
    for (const std::vector<int> &members : {std::vector{1, 2, 3}, {2, 3}, {0, 3}}) {
      ncclUniqueId id = rank.fresh_id();
      auto seat = std::find(members.begin(), members.end(), rank.number());
      if (seat == members.end()) continue;
      Comm comm(rank.device(), id, static_cast<int>(members.size()),
                static_cast<int>(seat - members.begin()));
      check(comm, {1000});
      if (rank.is_last()) {
        EXPECT_TRUE(mentions(rank.take_log(), {"does not work", "via SHM/direct"}));
      }
    }
    std::string all = board.all_stderr(rank);
    EXPECT_EQ(occurrences(all, "lockstep: "), 1) << all;
  });
}

// The plan was made for shared memory, so one call has peers with shuttles and a peer without.
TEST(HostFallback, OneRankGivesWayToTcp) {
  if (!has_faulty_transports(Memory::host)) return;
  run_processes(Memory::host, 3, [](Rank &rank) {
    start_route_log(rank);
    if (rank.is_last()) rank.configure("NCCL_SHM_DISABLE", "1");
    if (rank.is_last()) set_env("FAULTY_WRITES", "lost");
    Comm comm(rank);
    for (int call = 0; call < 9; call++) check(comm, {1000});
    expect_pairs_use(rank, "P2P", "NET/Socket");
  });
}

TEST_ON_BOTH(Fallback, ForbiddenOnOneRankFailsInitOnAll) {
  if (!has_faulty_transports(memory)) return;
  run_processes(memory, 3, [](Rank &rank) {
    if (rank.number() == 1) rank.configure("LOCKSTEP_FALLBACK", "0");
    Comm(rank).destroy();
    for (Fault fault : kFaults) {
      if (rank.is_last()) set_env("FAULTY_WRITES", fault.writes);
      expect_init_failure(
          rank, rank.fresh_id(), ncclSystemError,
          {"P2P/CUMEM", "rank 2", fault.symptom, "IOMMU", "ACS", "LOCKSTEP_FALLBACK=0"}, 5);
      EXPECT_TRUE(rank.all_hold(std::hash<std::string>()(ncclGetLastError(nullptr))));
    }
  });
}

TEST_ON_BOTH(Fallback, LateLinksBetweenHostsWarnToo) {
  if (!has_faulty_transports(memory)) return;
  Noticeboard board;
  run_processes(memory, 3, [&](Rank &rank) {
    start_route_log(rank);
    force(rank, Transport::socket);
    Comm comm(rank);
    EXPECT_EQ(board.all_stderr(rank), "");
    rank.take_log();
    if (rank.number() == 0) set_env("FAULTY_WRITES", "damaged");
    rank.barrier();
    check_ring(comm, 50000);
    check(comm, {1000});
    EXPECT_EQ(links_with(rank.take_log(), rank.number() == 0 ? 1 : 0, "NET/Socket"), 1);
    std::string all = board.all_stderr(rank);
    EXPECT_EQ(occurrences(all, "lockstep: "), 1) << all;
    EXPECT_TRUE(mentions(all, {"NET/Faulty between rank 0 (host", "arrived damaged",
                               "uses NET/Socket/0", "LOCKSTEP_FALLBACK=0"}));
  });
}

// Rank 0 has every transport, rank 1 lacks P2P, and rank 2 has only TCP.
TEST_ON_BOTH(Fallback, EachPairTakesTheBestThatBothHaveInSilence) {
  run_processes(memory, 3, [&](Rank &rank) {
    start_route_log(rank);
    rank.configure("LOCKSTEP_FALLBACK", "0");
    if (rank.number() > 0) rank.configure("NCCL_P2P_DISABLE", "1");
    if (rank.number() > 1) rank.configure("NCCL_SHM_DISABLE", "1");
    Comm comm(rank);
    check(comm, {100000});
    check_ring(comm, 50000);
    expect_pairs_use(rank, "SHM", "NET/Socket");
    EXPECT_EQ(rank.take_stderr(), "");
  });
}

}  // namespace

// Rings and trees of teams: hosts with several ranks each, unequal and in any order.
#include "support/call.h"
#include "support/route.h"

namespace {

// A letter for each rank, which names its host.
void check_hosts(Memory memory, const std::string &hosts, bool small_chunks) {
  SCOPED_TRACE(hosts);
  run_processes(memory, static_cast<int>(hosts.size()), [&](Rank &rank) {
    rank.configure("NCCL_HOSTID", hosts.substr(rank.number(), 1));
    rank.configure("NCCL_CHUNK_SIZE", small_chunks ? "4096" : "");
    for_each_method(rank, [&](const Method &method) {
      if (method.is_direct()) return;
      Comm comm(rank);
      for (Collective collective : scheduled_collectives()) {
        for (size_t count : {1, 1001, 70001})
          check_in_sweep(comm, varied(comm, Shape{count}.as(collective)));
        check_in_sweep(comm, varied(comm, Shape{5003, ncclInt8, ncclAvg}.as(collective)));
      }
      Shape scaled{3001};
      scaled.scalar = ncclScalarHostImmediate;
      check_in_sweep(comm, scaled);
      check_in_sweep(comm, {3001, ncclFloat32, ncclAvg});
    });
  });
}

TEST_ON_BOTH(Hierarchy, TwoHostsOfThree) {
  check_hosts(memory, "abbaab", true);
}

TEST_ON_BOTH(Hierarchy, FourHostsOfTwo) {
  check_hosts(memory, "abcdabcd", false);
}

TEST_ON_BOTH(Hierarchy, UnequalHosts) {
  check_hosts(memory, "cabacaba", true);
}

TEST(HostHierarchy, HostOfOneRankAndHostOfSeveralTeams) {
  check_hosts(Memory::host, "aabac", true);
  check_hosts(Memory::host, "aaaaabaaaaaab", false);
}

// Each seat has links of its own between the hosts, and no rank has one to another seat.
TEST(HostHierarchy, EachRailLinksTheHosts) {
  run_processes(Memory::host, 6, [](Rank &rank) {
    rank.start_log("INIT");
    rank.configure("NCCL_HOSTID", rank.number() < 3 ? "a" : "b");
    rank.configure("NCCL_ALGO", "Ring,Tree");
    Comm comm(rank);
    std::vector<std::string> far;
    for (const std::string &line : lines_of(rank.take_log())) {
      if (line.find("via NET") != std::string::npos) far.push_back(line);
    }
    ASSERT_EQ(far.size(), 1U);
    EXPECT_TRUE(matches(far[0], "-> " + std::to_string((rank.number() + 3) % 6) + "\\["));
  });
}

}  // namespace

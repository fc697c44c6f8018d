// Jobs across hosts, which are network namespaces of the test's own.
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>

#include "support/container.h"
#include "support/interpose.h"
#include "support/polling.h"
#include "support/post.h"
#include "support/route.h"
#include "support/verbs.h"
#include "support/verdict.h"

namespace {

using Wiring = std::function<void(const Cluster &)>;

void routed_subnets(const Cluster &cluster) {
  cluster.let_hub_route();
  cluster.cable("eth0", "address add 10.0.#.254/24 dev eth0-#");
  cluster.on_each("address add 10.0.#.1/24 dev eth0; route add default via 10.0.#.254");
}

// Two dead ends with names that are preferred to eth0's. One of them, and a Docker bridge, have the
// same address on every host.
void add_traps(const Cluster &cluster) {
  cluster.cable("ib0");
  cluster.cable("ib1");
  cluster.on_each(
      "address add 172.17.0.1/16 dev ib0; address add 198.51.100.#/24 dev ib1;"
      "link add docker0 up type bridge; link set ib0 master docker0;"
      "address add 172.18.0.1/16 dev docker0");
}

void try_cluster() {
  Cluster cluster(1);
  routed_subnets(cluster);
  cluster.cable_to_switch("eth1");
  cluster.on(0, "address add fe80::1/64 dev eth1 nodad; rule add dport 1 blackhole");
}

class HostNetwork : public testing::Test {
 protected:
  void SetUp() override { SKIP_IF_REFUSED(try_cluster); }

  static void with_cluster(int hosts, const Wiring &wire, const Wiring &use) {
    run_alone(Memory::host, [&](Rank &) {
      Cluster cluster(hosts);
      wire(cluster);
      cluster.settle();
      set_env("NCCL_SOCKET_IFNAME", "");
      use(cluster);
    });
  }

  // Ranks are dealt to the hosts in turn.
  static void run_on(const Cluster &cluster, int ranks, const RankBody &body) {
    run_processes(Memory::host, ranks, [&](Rank &rank) {
      cluster.enter(rank.number() % cluster.hosts());
      body(rank);
    });
  }

  static void run(int hosts, int ranks, const Wiring &wire, const RankBody &body) {
    with_cluster(hosts, wire, [&](const Cluster &cluster) { run_on(cluster, ranks, body); });
  }

  Noticeboard board;
};

// Dials in every way: the meeting point, peers in init, late links, and a child's meeting point.
void use_every_path(Rank &rank) {
  Comm comm(rank);
  check(comm, {100000});
  check(comm, Shape{3000}.as(Collective::all_to_all));
  ncclComm_t handle = nullptr;
  EXPECT_OK(ncclCommSplit(comm.handle(), 0, -rank.number(), &handle, nullptr));
  Comm child(rank.device(), handle, rank.size(), rank.size() - 1 - rank.number());
  check(child, {1000});
  rank.barrier();
  EXPECT_EQ(rank.take_stderr(), "");
}

// Whatever this rank has dialled on another host, it did so through `interface`.
void expect_paths_through(Rank &rank, const std::string &interface) {
  rank.start_log("NET");
  double start = start_together(rank);
  use_every_path(rank);
  EXPECT_LT(seconds_now() - start, 2.5) << "a dead address takes 3 s to fail";
  std::string log = rank.take_log();
  int paths = 0;
  for (const std::string &line : lines_of(log)) {
    std::vector<std::string> words = words_of(line.substr(line.rfind(" : ") + 1));
    // : ADDRESS answers from ADDRESS on INTERFACE
    if (!mentions(line, {"answers from"}) || words.at(1) == words.at(4)) continue;
    EXPECT_EQ(words.back(), interface) << log;
    paths++;
  }
  EXPECT_GT(paths, 0) << log;
}

TEST_F(HostNetwork, CollectivesOnFourHostsOfTwoRanks) {
  run(4, 8, one_switch, [](Rank &rank) {
    start_route_log(rank);
    for_each_method(rank, [&](const Method &) {
      Comm comm(rank);
      for (Collective collective : scheduled_collectives())
        check(comm, varied(comm, Shape{5001}.as(collective)));
    });
    Comm comm(rank);
    for (Collective collective : all_collectives()) {
      for (size_t count : {1, 40001}) check(comm, varied(comm, Shape{count}.as(collective)));
    }
    std::string log = rank.take_log();
    EXPECT_TRUE(mentions(log, {"via SHM/direct", "via NET/Socket/0",
                               "eth0:192.0.2." + std::to_string(rank.number() % 4 + 1)}));
    EXPECT_EQ(rank.take_stderr(), "");
  });
}

TEST_F(HostNetwork, FaultsOnFourHostsOfTwoRanks) {
  run(4, 8, one_switch, [](Rank &rank) {
    rank.configure("NCCL_PROTO", rank.is_last() ? "LL" : "");
    expect_init_failure(rank, rank.fresh_id(), ncclInvalidUsage, {"NCCL_PROTO", "host node3"});
    rank.configure("NCCL_PROTO", "");
    expect_disagreement(rank, {1000}, {1000, ncclInt32}, {"float32", "int32", "host node3"});
    expect_disagreement(rank, {1}, {500000}, {"count=1", "count=500000"});
    for (bool dies : {false, true}) {
      Comm comm(rank);
      check(comm, {1000});
      rank.barrier();
      if (rank.is_last()) {
        if (dies) rank.die();
        comm.destroy();
        continue;
      }
      expect_failure(rank, comm, {100000}, ncclRemoteError,
                     {"rank 7 (host node3", dies ? "died" : "destroyed"});
      if (dies) {
        int lost = 7;
        ncclComm_t handle = nullptr;
        EXPECT_OK(ncclCommShrink(comm.handle(), &lost, 1, &handle, nullptr, NCCL_SHRINK_ABORT));
        Comm survivors(rank.device(), handle, 7, rank.number());
        check(survivors, {1000});
      }
      comm.abort();
    }
  });
}

TEST_F(HostNetwork, VerbsOnOneOfFourHostsMeansTcpWithOneWarning) {
  run(4, 8, one_switch, [&](Rank &rank) {
    use_stand_in(rank, 4, rank.number() % 4 == 0 ? "roce0" : "down0");
    Comm comm(rank);
    check(comm, {100000});
    expect_links(rank.take_log(), {"via NET/Socket/0"});
    expect_one_warning(rank, board, {"TCP", "RoCE at 100 Gb/s: host node0", "no active port"});
  });
}

using HostSlowNetwork = HostNetwork;

TEST_F(HostSlowNetwork, PulledCableIsFoundOnFourHostsOfTwoRanks) {
  run(4, 8, one_switch, [](Rank &rank) {
    Comm comm(rank);
    check(comm, {1000});
    rank.barrier();
    if (rank.is_last()) ip("link set eth0 down");
    double start = start_together(rank);
    expect_failure(rank, comm, {1000}, ncclRemoteError, {"was cut off"});
    EXPECT_LT(seconds_now() - start, 35);
    if (rank.number() % 4 != 3) {
      EXPECT_TRUE(mentions(ncclGetLastError(nullptr), {"host node3"}));
    }
    rank.barrier();
    comm.abort();
  });
}

// mpirun stays at the hub, and each process that it starts moves to its host.
TEST_F(HostNetwork, MpirunStartsFourHostsOfTwoRanks) {
  auto find_mpirun = [] {
    if (run_program({"sh", "-c", "command -v mpirun"}).status != 0)
      throw std::runtime_error("to run mpirun, which is missing");
  };
  SKIP_IF_REFUSED(find_mpirun);
  with_cluster(4, one_switch, [](const Cluster &cluster) {
    std::string folder = testing::TempDir() + "lockstep-mpirun-XXXXXX";
    ASSERT_NE(mkdtemp(folder.data()), nullptr);
    set_env("TMPDIR", folder);
    set_env("NCCL_COMM_ID", "192.0.2.1:4000");
    set_env("NCCL_DEBUG", "INFO");
    std::string command = "mpirun --allow-run-as-root --oversubscribe --bind-to none";
    for (int host = 0; host < cluster.hosts(); host++) {
      command += host > 0 ? " : " : " ";
      command += "-np 2 nsenter --net=" + cluster.path_of(host) + " ";
      command += build_path("bin/all_reduce_perf") + " -b 8 -e 512K -f 16 -n 2 --repeats 1";
    }
    Outcome outcome = run_program(words_of(command));
    std::filesystem::remove_all(folder);
    EXPECT_EQ(outcome.status, 0) << outcome.output;
    EXPECT_TRUE(mentions(outcome.output, {"Out of bounds values : 0 OK", "nranks 8",
                                          "eth0:192.0.2.4", "via NET/Socket/0"}));
  });
}

// With one range of ports, the address that all hosts have leads to a rank of the same job.
TEST_F(HostNetwork, SharedAddressesAndDeadEndsArePassedOver) {
  auto wire = [](const Cluster &cluster) {
    one_switch(cluster);
    add_traps(cluster);
    // More dead ends than an id has room for.
    for (int i = 1; i <= 8; i++)
      cluster.on_each("address add 203.0.113." + std::to_string(i) + "#/24 dev ib1");
  };
  run(2, 4, wire, [](Rank &rank) {
    rank.configure("LOCKSTEP_PORTS", "5000-5019");
    expect_paths_through(rank, "eth0");
  });
}

void link_local_only(const Cluster &cluster) {
  cluster.cable("eth0");
  cluster.on(0, "link add spare type bridge");  // so that the hosts number eth1 differently
  cluster.cable_to_switch("eth1");
  cluster.on_each(
      "address add fe80::a:#/64 dev eth0 nodad; address add fe80::b:#/64 dev eth1 nodad");
}

TEST_F(HostNetwork, LinkLocalAddressesAreEnough) {
  run(2, 4, link_local_only, [](Rank &rank) { expect_paths_through(rank, "eth1"); });
}

TEST_F(HostNetwork, LinkLocalCommIdServesHostsThatNumberInterfacesDifferently) {
  run(2, 2, link_local_only, [](Rank &rank) {
    if (rank.number() == 0) rank.configure("NCCL_COMM_ID", "[fe80::b:1%eth1]:4000");
    use_every_path(rank);
  });
}

TEST_F(HostNetwork, InterfaceThatVanishesAfterInitHoldsUpNoSplit) {
  run(2, 2, link_local_only, [](Rank &rank) {
    Comm comm(rank);
    ip("link delete eth0");
    rank.barrier();
    ncclComm_t handle = nullptr;
    ASSERT_EQ(ncclCommSplit(comm.handle(), 0, 0, &handle, nullptr), ncclSuccess);
    Comm child(rank.device(), handle, rank.size(), rank.number());
    check(child, {1000});
  });
}

TEST_F(HostNetwork, RoutedSubnetsOfIpv6Alone) {
  auto wire = [](const Cluster &cluster) {
    cluster.let_hub_route();
    cluster.cable("eth0",
                  "address add 2001:db8:#::f/64 dev eth0-# nodad;"
                  "address add fe80::f/64 dev eth0-# nodad");
    cluster.on_each(
        "address add 2001:db8:#::1/64 dev eth0 nodad; address add fe80::1/64 dev eth0 nodad;"
        "route add default via 2001:db8:#::f");
  };
  run(3, 3, wire, [](Rank &rank) {
    rank.configure("NCCL_COMM_ID", "[2001:db8:1::1]:4000");
    expect_paths_through(rank, "eth0");
  });
}

// The dead end makes the caller try all addresses.
TEST_F(HostNetwork, HostWithoutIpv6ReachesOneThatHasIt) {
  auto wire = [](const Cluster &cluster) {
    one_switch(cluster);
    cluster.cable("ib0");
    cluster.on_each("address add 198.51.100.#/24 dev ib0");
    cluster.on(0, "address add fe80::1/64 dev eth0 nodad");
  };
  run(2, 2, wire, [](Rank &rank) {
    if (rank.is_last()) remove_socket_family(AF_INET6);
    expect_paths_through(rank, "eth0");
  });
}

// A cable reports 10 Gbit/s, and a bridge of no speed stands in for a slower card.
TEST_F(HostNetwork, FasterInterfaceIsPreferredUnlessAnotherIsSelected) {
  auto wire = [](const Cluster &cluster) {
    cluster.cable_to_switch("wire");
    cluster.on_each(
        "address add 192.0.2.#/24 dev wire; link add slow up type bridge;"
        "address add 203.0.113.#/32 dev slow");
    cluster.on(0, "route add 203.0.113.2 dev wire src 203.0.113.1");
    cluster.on(1, "route add 203.0.113.1 dev wire src 203.0.113.2");
    cluster.cable_to_switch("zone");
    cluster.on_each("address add 198.51.100.#/24 dev zone");
  };
  with_cluster(2, wire, [](const Cluster &cluster) {
    run_on(cluster, 2, [](Rank &rank) { expect_paths_through(rank, "wire"); });
    for (int selector : {0, 1}) {
      run_on(cluster, 2, [&](Rank &rank) {
        if (rank.number() == selector) rank.configure("NCCL_SOCKET_IFNAME", "zone");
        expect_paths_through(rank, "zone");
      });
    }
    run_on(cluster, 2, [](Rank &rank) {
      rank.configure("NCCL_SOCKET_IFNAME", "^wire,zone");
      expect_paths_through(rank, "slow");
    });
  });
}

// The last process is no rank. It listens where the maker's first address leads from the other
// host.
TEST_F(HostNetwork, WrongHostThatIsDialledLearnsNoToken) {
  auto wire = [](const Cluster &cluster) {
    one_switch(cluster);
    cluster.cable("ib0");
    cluster.on_each("address add 172.17.0.1/16 dev ib0");
  };
  run(2, 4, wire, [](Rank &rank) {
    rank.configure("LOCKSTEP_PORTS", "5000-5009");
    ncclUniqueId id = rank.fresh_id();
    if (!rank.is_last()) {
      rank.await(1);
      Comm comm(rank.device(), id, 3, rank.number());
      check(comm, {1000});
      return;
    }
    sockaddr_in address = {AF_INET, htons(5000), {htonl(0xac110001)}, {}};
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    ASSERT_EQ(bind(listener, reinterpret_cast<sockaddr *>(&address), sizeof address), 0);
    ASSERT_EQ(listen(listener, 8), 0);
    rank.post();
    int caller = accept(listener, nullptr, nullptr);
    std::string heard(32, 0);
    ASSERT_EQ(recv(caller, heard.data(), heard.size(), MSG_WAITALL), 32);
    constexpr size_t kTokenStart = 16;
    for (size_t at = kTokenStart; at < kTokenStart + 16; at += 4)
      EXPECT_EQ(heard.find(std::string(id.internal + at, 4)), std::string::npos);
    send(caller, heard.data() + 16, 16, MSG_NOSIGNAL);
    EXPECT_LE(recv(caller, heard.data(), heard.size(), 0), 0) << "the caller took it for the peer";
  });
}

// The router passes TCP only to and from these ports.
void behind_firewall(const Cluster &cluster) {
  routed_subnets(cluster);
  cluster.on(
      Cluster::kHub,
      "rule add pref 1 sport 5000-5008 table main; rule add pref 2 dport 5000-5008 table main;"
      "rule add pref 3 ipproto tcp blackhole");
}

TEST_F(HostNetwork, RangeOfPortsPassesAFirewallAndOthersAreNamed) {
  run(2, 4, behind_firewall, [](Rank &rank) {
    rank.configure("LOCKSTEP_PORTS", "5000-5008");
    use_every_path(rank);

    rank.configure("LOCKSTEP_TIMEOUT", "1200ms");
    if (rank.number() == 2) rank.configure("LOCKSTEP_PORTS", "6000-6001");
    expect_init_failure(rank, rank.fresh_id(), ncclRemoteError,
                        {"rank 3 (host node1", "cannot reach rank 2 on host node0",
                         "from 10.0.2.1 on eth0 to 10.0.1.1:6000: no answer", "LOCKSTEP_PORTS"},
                        3);

    rank.configure("LOCKSTEP_PORTS", "5000-5001");
    expect_init_failure(rank, rank.fresh_id(), ncclSystemError,
                        {"host node0", "every port of LOCKSTEP_PORTS=5000-5001 is in use"});
  });
}

TEST(HostPorts, MalformedRangeIsNamed) {
  run_alone(Memory::host, [](Rank &rank) {
    for (const char *range : {"5000", "5001-5000", "0-10", "1-65536", "1-2-3"}) {
      rank.configure("LOCKSTEP_PORTS", range);
      expect_init_failure(rank, rank.fresh_id(), ncclInvalidUsage, {"LOCKSTEP_PORTS", range});
    }
  });
}

// The dead ends stay silent, and must not delay the news that the id has been used.
TEST_F(HostNetwork, RefusalIsNamedWithItsPath) {
  auto wire = [](const Cluster &cluster) {
    one_switch(cluster);
    add_traps(cluster);
  };
  run(2, 2, wire, [](Rank &rank) {
    rank.configure("LOCKSTEP_PORTS", "5000-5009");
    ncclUniqueId id = rank.fresh_id();
    Comm(rank.device(), id, 2, rank.number()).destroy();
    rank.barrier();
    if (!rank.is_last()) return;
    expect_init_failure(rank, id, ncclRemoteError,
                        {"from 192.0.2.2 on eth0 to 192.0.2.1:5000: Connection refused",
                         "to 198.51.100.1:5000: no answer", "this host has that address itself"});
  });
}

TEST_F(HostNetwork, StoppedMeetingPointIsAwaitedAndHearsOfAnAbort) {
  run(2, 2, one_switch, [&](Rank &rank) {
    board.sign_in(rank);
    for (bool aborts : {false, true}) {
      ncclUniqueId id = rank.fresh_id();
      if (rank.is_last()) {
        board.await_stopped(0);
        ncclComm_t handle = start_init(rank.device(), id, 2, 1);
        sleep_seconds(0.2);
        EXPECT_EQ(state_of(handle), ncclInProgress);
        if (aborts) {
          EXPECT_OK(ncclCommAbort(handle));
        }
        board.resume(0);
        if (aborts) return;
        EXPECT_TRUE(eventually([&] { return state_of(handle) == ncclSuccess; }));
        EXPECT_OK(ncclCommAbort(handle));
        continue;
      }
      (void)raise(SIGSTOP);
      if (aborts) {
        expect_init_failure(rank, id, ncclRemoteError, {named(1), "ncclCommAbort"});
      } else {
        Comm(rank.device(), id, 2, 0).abort();
      }
    }
  });
}

TEST_F(HostNetwork, BlockedPathOfALateLinkIsNamed) {
  run(2, 2, routed_subnets, [](Rank &rank) {
    Comm comm(rank);
    if (rank.number() == 1) ip("route add unreachable 10.0.1.1");
    rank.barrier();
    if (rank.number() == 1) {
      char byte = 0;
      EXPECT_EQ(ncclSend(&byte, 1, ncclInt8, 0, comm.handle(), nullptr), ncclRemoteError);
      expect_reported(rank, {"cannot reach rank 0 (host node0", "to 10.0.1.1", "No route to host"});
    }
    rank.barrier();
    comm.abort();
  });
}

// The tree that hands out the profiles crosses hosts too.
TEST_F(HostNetwork, ManyRanksOnTwoHosts) {
  auto wire = [](const Cluster &cluster) {
    one_switch(cluster);
    add_traps(cluster);
  };
  run(2, 100, wire, [](Rank &rank) {
    Comm comm(rank);
    check(comm, {100, ncclInt32});
    check_ring(comm, 100, 7);
  });
}

}  // namespace

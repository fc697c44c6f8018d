// Paths that fail in a running job, while the ranks live on. Slow ones sleep for about 30 s.
#include <filesystem>
#include <thread>

#include "support/blockade.h"
#include "support/post.h"
#include "support/preload.h"
#include "support/route.h"
#include "support/verdict.h"

#define SKIP_WITHOUT_FILTERS() \
  if (!Blockade::is_possible()) GTEST_SKIP() << "no socket filters"

namespace {

// Loopback's packets are up to 64 KiB. Those of the monitors are far smaller than this.
constexpr size_t kSmallPacket = 8000;

// A loaded machine can keep a monitor from seeing the first seconds of a stall.
constexpr double kStallIsNamedWithin = 40;

void make_good_calls(Comm &comm) {
  Call call(comm, {16});
  for (int i = 0; i < 1000; i++) EXPECT_OK(call.issue());
  call.expect_exact();
}

// The message fits the sender's own slots, so the call only waits for them to be flushed.
void expect_flush_to_fail(Comm &pair) {
  std::vector<uint8_t> message(30000 * kKiB);
  EXPECT_EQ(ncclSend(message.data(), message.size(), ncclUint8, 1, pair.handle(), nullptr),
            ncclRemoteError);
}

// The last call comes late, so that it leaves data unacknowledged when keepalives are nearly done.
TEST_ON_BOTH(SlowPath, HostThatIsCutOffIsFoundWithin30Seconds) {
  SKIP_WITHOUT_FILTERS();
  run_processes(memory, 3, [&](Rank &rank) {
    force(rank, Transport::socket);
    Comm comm(rank);
    make_good_calls(comm);
    Call call(comm, {1000});
    rank.configure("NCCL_P2P_NET_CHUNKSIZE", "4M");
    ncclUniqueId id = rank.fresh_id();
    std::optional<Comm> pair;
    if (memory == Memory::host && rank.number() > 0)
      check_ring(pair.emplace(rank.device(), id, 2, rank.number() - 1), 4);
    rank.barrier();
    sleep_seconds(0.5);  // a blockade lets packets out, so one that is sent again is a sign of life
    std::optional<Blockade> blockade;
    if (rank.is_last()) blockade.emplace(0);
    double start = start_together(rank);
    if (rank.is_last()) {
      rank.await(2);
    } else if (pair) {
      expect_flush_to_fail(*pair);
      EXPECT_LT(seconds_now() - start, 30);
      EXPECT_TRUE(mentions(rank.take_stderr(), {named(1), "was cut off", "a transfer"}));
      rank.post();
    } else {
      sleep_seconds(1);
      call.issue();
      EXPECT_TRUE(eventually([&] { return comm.async_error() == ncclRemoteError; }, 35));
      EXPECT_LT(seconds_now() - start, 30);
      expect_reported(rank, {named(2), "was cut off", "call 1001"});
      rank.post();
    }
    if (pair) pair->abort();
    abort_and_drain(comm);
  });
}

TEST_ON_BOTH(SlowPath, LinkThatDropsDataIsNamedAndFails) {
  SKIP_WITHOUT_FILTERS();
  run_processes(memory, 2, [](Rank &rank) {
    force(rank, Transport::socket);
    Comm comm(rank);
    make_good_calls(comm);
    Call call(comm, {1000000});
    Blockade blockade(kSmallPacket);
    double start = start_together(rank);
    call.issue();
    expect_verdict(rank, comm, start, ncclRemoteError,
                   {named(0), named(1), "via NET/Socket/0 has stalled", "call 1001", "127.0.0.1",
                    "on lo", "MTU", "A new connection"},
                   kStallIsNamedWithin);
    EXPECT_GT(seconds_now() - start, 30);
    EXPECT_TRUE(matches(ncclGetLastError(nullptr), "sent [0-9]{5,} bytes and received [0-9]{5,}"));
    abort_and_drain(comm);
  });
}

TEST(HostSlowPath, StallIsOnlyAWarningWhileNewConnectionsWork) {
  SKIP_WITHOUT_FILTERS();
  Noticeboard board;
  run_processes(Memory::host, 2, [&](Rank &rank) {
    force(rank, Transport::socket);
    Comm comm(rank);
    make_good_calls(comm);
    Call call(comm, {1000000});
    Blockade blockade(kSmallPacket, true);
    rank.barrier();
    std::thread caller([&] { call.issue(); });
    sleep_seconds(35);
    EXPECT_OK(comm.async_error());
    expect_one_warning(rank, board,
                       {"goes on waiting", "via NET/Socket/0 has stalled", "has sent"});
    comm.abort();
    caller.join();
  });
}

TEST(HostSlowPath, SharedMemoryThatLosesWritesIsNamedWithItsBytes) {
  run_processes(Memory::host, 2, [](Rank &rank) {
    rank.configure("NCCL_ALGO", "OneShot");
    rank.configure("NCCL_MAX_NCHANNELS", "1");
    Comm comm(rank);
    make_good_calls(comm);
    rank.barrier();
    if (rank.is_last()) sever_shared_memory();
    double start = start_together(rank);
    std::thread pauser([] {  // as a crowded processor would, which must not restart the count
      sleep_seconds(15);
      stop_self_for(0.7);
    });
    Call(comm, {1000}).issue();
    pauser.join();
    const std::string counts =
        ": 1001 slots sent and 1000 received; since the last acknowledgement, 4000 bytes sent and "
        "0 received";
    expect_verdict(rank, comm, start, ncclRemoteError,
                   {named(0), named(1), "via SHM/direct has stalled", "call 1001",
                    "from rank 0 to rank 1" + counts, "from rank 1 to rank 0" + counts,
                    "A fresh test pattern did not arrive", "NCCL_SHM_DISABLE"},
                   kStallIsNamedWithin);
    EXPECT_GT(seconds_now() - start, 28);
    comm.abort();
  });
}

// Each rank then waits in a Recv, which must not pass for a deadlock.
void expect_lost_message_is_named(bool leaves_scars, const Phrases &phrases) {
  run_processes(Memory::host, 2, [&](Rank &rank) {
    Comm comm(rank);
    check_ring(comm, 100);
    std::vector<uint8_t> message(3000);
    int peer = 1 - rank.number();
    rank.barrier();
    if (rank.is_last()) {
      Severance severance(leaves_scars);
      EXPECT_OK(ncclSend(message.data(), 3000, ncclUint8, peer, comm.handle(), nullptr));
    }
    double start = start_together(rank);
    ncclRecv(message.data(), 3000, ncclUint8, peer, comm.handle(), nullptr);
    expect_verdict(rank, comm, start, ncclRemoteError,
                   phrases + Phrases{named(0), named(1), "via SHM/direct has stalled", "message 2"},
                   kStallIsNamedWithin);
    comm.abort();
  });
}

TEST(HostSlowPath, MessageThatIsLostFailsThoughAProbePasses) {
  expect_lost_message_is_named(true, {"from rank 0 to rank 1: 1 slots sent and 1 received",
                                      "from rank 1 to rank 0: 2 slots sent and 1 received",
                                      "3000 bytes sent and 0", "A fresh test pattern arrived"});
}

// As when a GPU's writes to host memory are lost.
TEST(HostSlowPath, MessageThatNeverReachedSharedMemoryIsNamed) {
  expect_lost_message_is_named(false, {"Both ranks see the same shared memory",
                                       "from rank 1 to rank 0: 3100 bytes sent or still owed"});
}

// From now on the last rank's writes are lost. Host ranks' stand-in for P2P is as closed to the
// monitor as GPU memory is. It is cut both ways, so the other rank gets a `head_start` in which to
// send what it can.
void sever_p2p(Rank &rank, Comm &comm, double head_start) {
  if (!comm.device().is_gpu()) {
    rank.barrier();
    if (!rank.is_last()) return;
    sleep_seconds(head_start);
    sever_shared_memory();
    return;
  }
  if (rank.is_last()) set_env("FAULTY_WRITES", "lost");
  EXPECT_OK(ncclCommSuspend(comm.handle(), NCCL_SUSPEND_MEM));
  EXPECT_OK(ncclCommResume(comm.handle()));
}

// Gives the time at which rank 0 began to wait for it.
double lose_message(Rank &rank, Comm &comm, Buffer &message) {
  cudaStream_t stream = comm.device().stream(0);
  sever_p2p(rank, comm, 0);
  if (rank.is_last()) {
    EXPECT_OK(ncclSend(message.data(), 3000, ncclUint8, 0, comm.handle(), stream));
  }
  double start = start_together(rank);
  if (!rank.is_last()) ncclRecv(message.data(), 3000, ncclUint8, 1, comm.handle(), stream);
  return start;
}

bool is_probing() {
  for (const auto &thread : std::filesystem::directory_iterator("/proc/self/task")) {
    if (read_file(thread.path() / "comm") == "lockstep retest\n") return true;
  }
  return false;
}

void expect_figures(Memory memory, int sender, const std::string &figures) {
  std::string device = memory == Memory::host ? "" : " on GPU [0-9]+";
  EXPECT_TRUE(matches(ncclGetLastError(nullptr), "from rank " + std::to_string(sender) + device +
                                                     " to rank " + std::to_string(1 - sender) +
                                                     device + figures));
}

// Either rank may have made the probe.
Phrases patterns_after_sever_p2p(Memory memory) {
  return {"A fresh test pattern", "from rank 1 to rank 0 did not arrive",
          memory == Memory::host ? "from rank 0 to rank 1 did not arrive"
                                 : "from rank 0 to rank 1 arrived"};
}

// `figures` are by sender, and empty for one of whom there are none.
void expect_p2p_stall(Memory memory, const char *algorithm, const char *protocol,
                      const Phrases &figures) {
  if (!runs_with_library(memory, "libnccl_faulty.so")) return;
  run_processes(memory, 2, [&](Rank &rank) {
    rank.configure("NCCL_ALGO", algorithm);
    rank.configure("NCCL_PROTO", protocol);
    rank.configure("NCCL_MAX_NCHANNELS", "1");
    Comm comm(rank);
    make_good_calls(comm);
    Call call(comm, {1024});
    sever_p2p(rank, comm, 2);
    double start = seconds_now() + 2;
    call.issue();
    expect_verdict(rank, comm, start, ncclRemoteError,
                   patterns_after_sever_p2p(memory) + Phrases{"the link between", named(0),
                                                              named(1), "via P2P/CUMEM has stalled",
                                                              "never sent again", "IOMMU"},
                   kStallIsNamedWithin);
    for (int sender : {0, 1}) {
      if (figures[sender].empty()) continue;
      expect_figures(memory, sender, ", in call 1001 on channel 1 of 1: " + figures[sender]);
    }
    abort_and_drain(comm);
  });
}

TEST_ON_BOTH(SlowPath, P2pThatLosesWritesIsNamedWithItsBytes) {
  expect_p2p_stall(memory, "OneShot", "LL", {"", "4096 bytes sent, and 0 received"});
}

// Rank 0 cannot send its second half without the first of rank 1. With LL a GPU would sign that
// half all the same.
TEST_ON_BOTH(SlowPath, P2pStallInWhichBothWaitHasFiguresForBothWays) {
  expect_p2p_stall(memory, "Ring", "Simple",
                   {"4096 bytes sent or still owed, and 2048 received",
                    "4096 bytes sent or still owed, and 0 received"});
}

// The probes come back to life after the abort, when their links must still be there.
TEST_ON_BOTH(SlowPath, P2pProbeThatCannotRunHoldsUpNeitherVerdictNorAbort) {
  if (!runs_with_library(memory, "libnccl_faulty.so")) return;
  run_processes(memory, 2, [&](Rank &rank) {
    set_env("FAULTY_QUEUE", "6");
    Comm comm(rank);
    check(comm, {16});
    Call call(comm, {1024});
    sever_p2p(rank, comm, 2);
    double start = seconds_now() + 2;
    call.issue();
    expect_verdict(rank, comm, start, ncclRemoteError,
                   {"via P2P/CUMEM has stalled", "A fresh test pattern could not be tried"},
                   kStallIsNamedWithin);
    abort_and_drain(comm);
    EXPECT_FALSE(rank.all_hold(is_probing() ? rank.number() + 1 : 0)) << "Abort has waited";
    EXPECT_TRUE(eventually([] { return !is_probing(); }));
  });
}

// The sender does not wait, so only the probe tells this from a Send whose thread is held.
TEST_ON_BOTH(SlowPath, MessageThatP2pHasLostFailsIfAProbeIsLostToo) {
  if (!runs_with_library(memory, "libnccl_faulty.so")) return;
  run_processes(memory, 2, [&](Rank &rank) {
    Comm comm(rank);
    check_ring(comm, 100);
    Buffer message(comm.device(), 3000);
    double start = lose_message(rank, comm, message);
    expect_verdict(
        rank, comm, start, ncclRemoteError,
        patterns_after_sever_p2p(memory) +
            Phrases{"via P2P/CUMEM has stalled", "message 2", "3100 bytes sent", "IOMMU"},
        kStallIsNamedWithin);
    abort_and_drain(comm);
  });
}

TEST(HostSlowPath, MissingMessageIsOnlyAWarningWhileP2pCarriesAProbe) {
  if (!runs_with_library(Memory::host, "libnccl_faulty.so")) return;
  Noticeboard board;
  run_processes(Memory::host, 2, [&](Rank &rank) {
    Comm comm(rank);
    check_ring(comm, 100);
    std::vector<uint8_t> message(3000);
    rank.barrier();
    std::thread caller([&] {
      if (rank.is_last()) {
        Severance severance(false);
        EXPECT_OK(ncclSend(message.data(), 3000, ncclUint8, 0, comm.handle(), nullptr));
      } else {
        ncclRecv(message.data(), 3000, ncclUint8, 1, comm.handle(), nullptr);
      }
    });
    sleep_seconds(35);
    EXPECT_OK(comm.async_error());
    expect_one_warning(rank, board, {"goes on waiting", "it has sent message 2", "P2P/CUMEM"});
    comm.abort();
    caller.join();
  });
}

TEST(HostPath, DataConnectionThatEndsAloneIsNamed) {
  run_processes(Memory::host, 2, [](Rank &rank) {
    force(rank, Transport::socket);
    Comm comm(rank);
    check(comm, {1000000});
    rank.barrier();
    if (rank.is_last()) end_busiest_connection();
    double start = start_together(rank);
    if (!rank.is_last()) Call(comm, {1000}).issue();
    expect_verdict(rank, comm, start, ncclRemoteError,
                   {named(1), "lost its data connection", "call 2"}, 3);
    comm.abort();
  });
}

TEST_ON_BOTH(Path, MessageThatP2pHasLostIsNotBlamedOnItsSenderAlone) {
  if (!runs_with_library(memory, "libnccl_faulty.so")) return;
  run_processes(memory, 2, [&](Rank &rank) {
    rank.configure("LOCKSTEP_TIMEOUT", "2s");
    Comm comm(rank);
    check_ring(comm, 100);
    Buffer message(comm.device(), 3000);
    double start = lose_message(rank, comm, message);
    expect_verdict(rank, comm, start, ncclRemoteError,
                   {"it has sent message 2, of 3000 bytes", named(0), named(1),
                    "via P2P/CUMEM has stalled", "IOMMU"},
                   7);
    expect_figures(memory, 1,
                   ": 3100 bytes sent or still owed up to message 2, and 100 in those received "
                   "before message 2");
    abort_and_drain(comm);
  });
}

}  // namespace

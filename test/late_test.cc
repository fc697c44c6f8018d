// Ranks that are late or stopped. Tests whose suite says "Slow" sleep for over 30 s.
#include <csignal>
#include <thread>

#include "support/post.h"
#include "support/route.h"
#include "support/verdict.h"

namespace {

constexpr double kBeyondTheWarning = 33;

TEST_ON_BOTH(SlowLate, RankGetsOneWarningAndTheJobGoesOn) {
  Noticeboard board;
  run_processes(memory, 4, [&](Rank &rank) {
    force(rank, Transport::two_hosts);
    ncclConfig_t config = config_named("dp");
    Comm comm(rank, &config);
    check(comm, {77, ncclInt8});
    check_ring(comm, 100);
    Call call(comm, {100000});
    double start = start_together(rank);
    double used = processor_seconds();
    if (rank.number() != 2) {
      EXPECT_OK(call.issue());
    }
    // Waiting for a GPU is the program's affair, and this one does it without spinning.
    sleep_seconds(std::max(0.0, start + kBeyondTheWarning - seconds_now()));
    EXPECT_LT((processor_seconds() - used) / kBeyondTheWarning, rank.number() == 2 ? 0.01 : 0.05);
    if (rank.number() == 2) {
      EXPECT_OK(call.issue());
    }
    call.expect_exact();
    expect_one_warning(rank, board,
                       {"30 s", named(2), "is late on communicator \"dp\"",
                        "call 2, AllReduce count=100000", "count=77 int8 sum, finished",
                        "Send count=100 uint8, 100 bytes to rank 3, in a group of 2"});
    if (rank.number() != 0) return;
    Outcome saved = run_program({build_path("bin/lockstep"), "status", "--saved"});
    EXPECT_TRUE(mentions(saved.output, {"has waited 30 s", "is late"}));
  });
}

TEST_ON_BOTH(SlowLate, CycleWithoutProofIsNamedInTheWarning) {
  Noticeboard board;
  run_processes(memory, 2, [&](Rank &rank) {
    rank.device({.streams = 2});
    Comms comms;
    Calls calls;
    for (int i = 0; i < 2; i++) calls.emplace_back(comms.emplace_back(rank), Shape{1000});
    std::thread other([&] {
      sleep_seconds(kBeyondTheWarning);
      EXPECT_OK(calls[1 - rank.number()].issue(1));
    });
    EXPECT_OK(calls[rank.number()].issue());
    other.join();
    comms[0].finish(1);
    expect_all_exact(calls);
    expect_one_warning(rank, board,
                       {"30 s", "cycle", named(0), named(1), "commId", "another thread"});
  });
}

// 4 by tensor, 4 by pipeline and 8 by data. The stopped rank's pipeline stage comes last, so the
// first waits to grow old are far from it.
TEST(HostSlowLate, OneVerdictFor128RanksWithOneStopped) {
  constexpr int kStopped = 3 * 16 + 3 * 4 + 1;
  Noticeboard board;
  run_processes(Memory::host, 128, [&](Rank &rank) {
    int tensor = rank.number() % 4, stage = rank.number() / 4 % 4, replica = rank.number() / 16;
    rank.device({.capacity = 1 << 20});
    rank.configure("NCCL_CHUNK_SIZE", "4096");
    rank.configure("NCCL_HOSTID", "host" + std::to_string(rank.number() / 8));
    Comm world(rank);
    Comms comms;
    for (auto [name, size, place, step] : {std::tuple{"tensor", 4, tensor, 1},
                                           {"pipeline", 4, stage, 4},
                                           {"data", 8, replica, 16}}) {
      ncclConfig_t config = config_named(name);
      ncclComm_t handle = nullptr;
      EXPECT_OK(
          ncclCommSplit(world.handle(), rank.number() - place * step, place, &handle, &config));
      comms.emplace_back(rank.device(), handle, size, place);
    }
    world.destroy();
    rank.barrier();
    if (rank.number() == kStopped) stop_self_for(kBeyondTheWarning + 7);
    if (rank.number() / 4 == kStopped / 4) sleep_seconds(2);
    if (replica == kStopped / 16) sleep_seconds(2);
    for (Comm &comm : comms) check(comm, {100});
    rank.barrier();
    expect_one_warning(rank, board,
                       {"30 s", "does not answer", "stopped", "communicator \"data\"",
                        "communicator \"pipeline\""});
  });
}

TEST_ON_BOTH(Late, TimeoutMakesItAnError) {
  run_processes(memory, 3, [](Rank &rank) {
    rank.device();
    rank.configure("LOCKSTEP_TIMEOUT", "1.5s");
    Comm comm(rank);
    check(comm, {77});
    Call call(comm, {1000});
    double start = start_together(rank);
    if (!rank.is_last()) call.issue();
    if (rank.is_last())
      ncclAllReduce(nullptr, nullptr, 1, ncclInt8, ncclSum, comm.handle(), nullptr);
    expect_verdict(rank, comm, start + 1.5, ncclRemoteError,
                   {"LOCKSTEP_TIMEOUT", named(2), "is late", "Its latest error: ncclAllReduce",
                    "waits in no collective or transfer", "count=77 float32 sum, finished"});
    EXPECT_GT(seconds_now() - start, 1.4);
    abort_and_drain(comm);
  });
}

// Rank 1 is stopped for as long as `wait` takes, which gets a buffer of `bytes`.
void expect_flush_to_name_stopped_peer(
    size_t bytes, const std::function<ncclResult_t(ncclComm_t, const Buffer &)> &wait) {
  Noticeboard board;
  run_processes(Memory::host, 2, [&](Rank &rank) {
    board.sign_in(rank);
    force(rank, Transport::socket);
    rank.configure("NCCL_P2P_NET_CHUNKSIZE", "4M");
    rank.configure("LOCKSTEP_TIMEOUT", "2s");
    Comm comm(rank);
    check_ring(comm, 4);
    if (rank.is_last()) sleep_seconds(0.1);  // an earlier wait, whose message must not be named
    check_ring(comm, 4);
    if (rank.is_last()) {
      EXPECT_EQ(raise(SIGSTOP), 0);
    } else {
      Buffer buffer(comm.device(), bytes);
      board.await_stopped(1);
      EXPECT_EQ(wait(comm.handle(), buffer), ncclRemoteError);
      expect_reported(rank, {named(1), "does not answer", "waits for rank 1 in a transfer"});
      board.resume(1);
    }
    comm.abort();
  });
}

// The message fits the sender's own slots, but not the sockets' buffers.
TEST(HostLate, CallThatOnlyFlushesNamesAStoppedPeer) {
  expect_flush_to_name_stopped_peer(30000 * kKiB, [](ncclComm_t comm, const Buffer &buffer) {
    return ncclSend(buffer.data(), buffer.bytes(), ncclUint8, 1, comm, nullptr);
  });
}

// The message has left for the socket, but the stopped peer's kernel has no room for all of it.
TEST(HostLate, DestroyThatOnlyFlushesNamesAStoppedPeer) {
  expect_flush_to_name_stopped_peer(1000 * kKiB, [](ncclComm_t comm, const Buffer &buffer) {
    EXPECT_OK(ncclSend(buffer.data(), buffer.bytes(), ncclUint8, 1, comm, nullptr));
    return ncclCommDestroy(comm);
  });
}

TEST(HostLate, StoppedRankIsNamedWithItsLastKnownCall) {
  run_processes(Memory::host, 2, [](Rank &rank) {
    rank.configure("LOCKSTEP_TIMEOUT", "1s");
    Comm comm(rank);
    check(comm, {77, ncclInt8});
    if (rank.is_last()) {
      stop_self_for(5);
    } else {
      sleep_seconds(0.1);
      expect_failure(
          rank, comm, {1000}, ncclRemoteError,
          {named(1), "does not answer", "known to have made is call 1, AllReduce count=77"});
    }
    comm.abort();
  });
}

// As a batch system suspends a job.
TEST_ON_BOTH(Late, TimeoutDoesNotCountWhileTheWholeJobIsStopped) {
  run_processes(memory, 2, [](Rank &rank) {
    rank.device();
    rank.configure("LOCKSTEP_TIMEOUT", "2s");
    Comm comm(rank);
    Call call(comm, {1000});
    rank.barrier();
    std::thread caller([&] {
      if (rank.is_last()) sleep_seconds(2.8);
      EXPECT_OK(call.issue());
    });
    sleep_seconds(0.1);
    stop_self_for(2.2);
    caller.join();
    call.expect_exact();
    EXPECT_EQ(rank.take_stderr(), "");
  });
}

TEST(HostLate, AbortReturnsAtOnceThoughThePeerIsStopped) {
  run_processes(Memory::host, 2, [](Rank &rank) {
    for_each_transport(rank, [&](Transport) {
      Comm comm(rank);
      check_ring(comm, 4);
      Buffer buffer(comm.device(), 20000 * kKiB);
      rank.barrier();
      if (rank.is_last()) stop_self_for(2.2);
      ncclComm_t handle = comm.handle();
      std::thread caller([&] {
        if (!rank.is_last()) ncclSend(buffer.data(), buffer.bytes(), ncclUint8, 1, handle, nullptr);
      });
      if (!rank.is_last()) sleep_seconds(1);
      double start = seconds_now();
      comm.abort();
      caller.join();
      EXPECT_LT(seconds_now() - start, 1);
    });
  });
}

}  // namespace

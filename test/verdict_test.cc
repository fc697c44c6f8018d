// One first cause on every rank, in time, with the facts that a user needs.
#include <sys/mman.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "support/blockade.h"
#include "support/init.h"
#include "support/post.h"
#include "support/route.h"
#include "support/verdict.h"

namespace {

// The last rank comes a moment after the others, so that all have reached the call.
void expect_dispute(Rank &rank, Comm &comm, const Shape &usual, const Shape &odd,
                    const Phrases &phrases) {
  Call call(comm, rank.is_last() ? odd : usual);
  double start = start_together(rank) + 0.2;
  if (rank.is_last()) sleep_seconds(0.2);
  ncclResult_t issued = call.issue();
  EXPECT_TRUE(comm.device().is_gpu() || issued == ncclInvalidUsage) << issued;
  expect_verdict(rank, comm, start, ncclInvalidUsage, phrases);
  abort_and_drain(comm);
}

TEST_ON_BOTH(Verdict, RanksAreGroupedByWhatTheyCalled) {
  run_processes(memory, 4, [](Rank &rank) {
    for_each_transport(rank, [&](Transport) {
      ncclConfig_t config = config_named("dp");
      Comm comm(rank, &config);
      check(comm, Shape{77, ncclInt8}.as(Collective::broadcast, 2));
      check(comm, {5, ncclFloat16, ncclMax});
      expect_dispute(
          rank, comm, {174080}, {8192},
          {"call 3 on communicator \"dp\"", "ranks 0-2  AllReduce count=174080 float32",
           "rank 3     AllReduce count=8192 float32 sum    (host",
           "Does rank 3 have a shorter last batch", "Broadcast bytes=77 root=2, finished",
           "AllReduce count=5 float16 max, finished"});
      EXPECT_FALSE(mentions(ncclGetLastError(nullptr), {"suspect"}));
    });
  });
}

TEST(HostVerdict, ManyRanksWithFewLinksAgreeOnOneCause) {
  for (const char *algorithm : {"Ring,Tree", "Ring"}) {
    run_processes(Memory::host, 24, [&](Rank &rank) {
      rank.device({.capacity = 1 << 20});
      rank.configure("NCCL_ALGO", algorithm);
      Comm comm(rank);
      expect_dispute(rank, comm, {rank.number() == 9 ? 999U : 1000U}, {1001},
                     {"call 1", "count=1000"});
    });
  }
}

void join_ring_of_hosts(Rank &rank) {
  rank.device({.capacity = 1 << 20});
  rank.configure("NCCL_ALGO", "Ring");
  rank.configure("NCCL_HOSTID", "host" + std::to_string(rank.number()));
}

void expect_one_cause_without(Rank &rank, const Noticeboard &board, int leaver) {
  int cause = static_cast<int>(std::hash<std::string>()(ncclGetLastError(nullptr)));
  if (rank.number() == leaver + 1) board.counter() = cause;
  rank.barrier();
  EXPECT_TRUE(rank.number() == leaver || cause == board.counter())
      << "rank " << leaver + 1 << " has another cause than\n"
      << ncclGetLastError(nullptr);
}

// The ring becomes a line, and the loss is found at both of its ends.
TEST(HostVerdict, RingOfHostsAgreesOnOneCauseWhenARankLeaves) {
  Noticeboard board;
  run_processes(Memory::host, 24, [&](Rank &rank) {
    join_ring_of_hosts(rank);
    for (int leaver = 0; leaver < 24; leaver += 2) {
      Comm comm(rank);
      rank.barrier();
      if (rank.number() == leaver) {
        sleep_seconds(0.02);
      } else {
        expect_failure(rank, comm, {1000}, ncclRemoteError, {named(leaver), "aborted"});
      }
      comm.abort();
      expect_one_cause_without(rank, board, leaver);
    }
  });
}

// As on overloaded hosts, no hop takes long, but the news of the two ends takes a second to meet.
TEST(HostVerdict, RingOfHostsAgreesOnOneCauseWhenNewsIsSlow) {
  constexpr int kRanks = 20;
  Noticeboard board;
  run_processes(Memory::host, kRanks, [&](Rank &rank) {
    board.sign_in(rank);
    join_ring_of_hosts(rank);
    Comm comm(rank);
    rank.barrier();
    if (rank.number() == 0) {
      sleep_seconds(0.3);  // until both ends wait for this rank
      for (int inner = 2; inner < kRanks - 1; inner++) kill(board.pid(inner), SIGSTOP);
      comm.abort();
      for (int hops = 2; hops <= kRanks / 2; hops++) {
        sleep_seconds(0.12);
        board.resume(hops);
        board.resume(kRanks - hops);
      }
    } else {
      expect_failure(rank, comm, {1000}, ncclRemoteError, {named(0), "aborted"});
      comm.abort();
    }
    expect_one_cause_without(rank, board, 0);
  });
}

TEST_ON_BOTH(Verdict, CallsInAnotherOrder) {
  run_processes(memory, 3, [](Rank &rank) {
    Comm comm(rank);
    Calls calls;
    calls.emplace_back(comm, Shape{64}.as(Collective::all_gather));
    calls.emplace_back(comm, Shape{64}.as(Collective::reduce_scatter));
    double start = start_together(rank);
    calls[rank.is_last() ? 1 : 0].issue();
    calls[rank.is_last() ? 0 : 1].issue();
    expect_verdict(rank, comm, start, ncclInvalidUsage,
                   {"call 1", "AllGather bytes=256", "ReduceScatter count=64", "another branch"});
    abort_and_drain(comm);
  });
}

TEST_ON_BOTH(Verdict, SkipAmongIdenticalCallsShowsAtTheNextThatDiffers) {
  run_processes(memory, 3, [](Rank &rank) {
    Comm comm(rank);
    for (int i = 0; i < 3; i++) check(comm, {1000});
    expect_dispute(rank, comm, {1000}, {1},
                   {"call 4", "skip a step", "earlier results are suspect"});
  });
}

// With these sizes the two calls take different links.
TEST_ON_BOTH(Verdict, CountOfZeroAmongIdenticalCallsShowsAtOnce) {
  run_processes(memory, 4, [](Rank &rank) {
    rank.configure("NCCL_ALGO", "Ring,Tree");
    for (size_t next : {1, 2000000}) {
      Comm comm(rank);
      check(comm, {1});
      for (int i = 0; i < 20 && rank.is_last(); i++) check(comm, {0});
      expect_dispute(rank, comm, {1}, {next}, {"call 2", "as call 22", "count of zero"});
    }
  });
}

TEST_ON_BOTH(Verdict, DisputeInAReplayHasTheCallsTrueNumber) {
  run_processes(memory, 2, [](Rank &rank) {
    Comm comm(rank);
    Call usual(comm, {1000});
    Call odd(comm, {1001});
    std::function<void()> replay = comm.device().capture([&] { usual.issue(); });
    std::function<void()> replay_odd = comm.device().capture([&] { odd.issue(); });
    for (int i = 0; i < 20; i++) replay();
    comm.finish();
    double start = start_together(rank);
    rank.is_last() ? replay_odd() : replay();
    expect_verdict(
        rank, comm, start, ncclInvalidUsage,
        {"call 21", "count=1001", "call 20   AllReduce count=1000 float32 sum, finished"});
    abort_and_drain(comm);
  });
}

// The last rank leaves a step early, in a way that `leave` chooses.
void expect_early_end(Memory memory, const std::function<void(Comm &)> &leave, const char *words) {
  run_processes(memory, 3, [&](Rank &rank) {
    Comm comm(rank);
    for (int i = 0; i < 3; i++) check(comm, {1000});
    double start = start_together(rank);
    if (rank.is_last()) return leave(comm);
    expect_failure(
        rank, comm, {1000}, ncclRemoteError,
        {named(2), words, "call 4, AllReduce count=1000", "earlier results are suspect"});
    EXPECT_LT(seconds_now() - start, 2);
    abort_and_drain(comm);
  });
}

TEST_ON_BOTH(Verdict, RankThatRunsOutOfDataIsNamed) {
  expect_early_end(memory, [](Comm &comm) { comm.destroy(); }, "destroyed its communicator");
  expect_early_end(memory, [](Comm &) { exit(0); }, "exited");
}

void make_refused_call(Comm &comm) {
  EXPECT_EQ(ncclAllReduce(nullptr, nullptr, 1, ncclInt8, ncclSum, comm.handle(), nullptr),
            ncclInvalidArgument);
}

TEST_ON_BOTH(Verdict, RankThatLeavesAfterARefusedCallIsQuoted) {
  for (bool exits : {false, true}) {
    expect_early_end(
        memory,
        [&](Comm &comm) {
          make_refused_call(comm);
          if (exits) exit(0);
          comm.destroy();
        },
        "was refused: ncclAllReduce: sendbuff is NULL\n  After that, rank 2");
  }
}

TEST_ON_BOTH(Verdict, RefusedCallThatIsTriedAgainIsForgotten) {
  run_processes(memory, 2, [](Rank &rank) {
    for (bool transfers : {false, true}) {
      Comm comm(rank);
      check_ring(comm, 100);
      if (rank.is_last()) make_refused_call(comm);
      transfers ? check_ring(comm, 100) : check(comm, {1000});
      if (rank.is_last()) continue;
      expect_failure(rank, comm, {1000}, ncclRemoteError, {"destroyed its communicator"});
      EXPECT_FALSE(matches(ncclGetLastError(nullptr), "refused"));
      abort_and_drain(comm);
    }
  });
}

TEST(HostVerdict, KilledRankIsNamedWithItsPidThoughAnotherIsLate) {
  run_processes(Memory::host, 3, [](Rank &rank) {
    Comm comm(rank);
    std::vector<int> pids(3);
    int pid = getpid();
    EXPECT_OK(ncclAllGather(&pid, pids.data(), 1, ncclInt32, comm.handle(), nullptr));
    double start = start_together(rank);
    if (rank.is_last()) rank.die();
    if (rank.number() == 0) rank.await(1);
    expect_failure(rank, comm, {1000}, ncclRemoteError,
                   {named(2), "pid " + std::to_string(pids[2]), "died"});
    EXPECT_LT(seconds_now() - start, 2);
    rank.post();
    comm.abort();
  });
}

// Rank 2 shares a communicator only with rank 1, which aborts that when rank 0 dies.
TEST(HostVerdict, CauseCrossesToCommunicatorsThatNeverMetIt) {
  run_processes(Memory::host, 3, [](Rank &rank) {
    ncclUniqueId ids[] = {rank.fresh_id(), rank.fresh_id()};
    std::optional<Comm> near, far;
    if (rank.number() < 2) near.emplace(rank.device(), ids[0], 2, rank.number());
    if (rank.number() > 0) far.emplace(rank.device(), ids[1], 2, rank.number() - 1);
    rank.barrier();
    if (rank.number() == 0) rank.die();
    expect_failure(rank, near ? *near : *far, {1000}, ncclRemoteError, {"died or was killed"});
    EXPECT_EQ(std::string(ncclGetLastError(nullptr)).rfind(named(0), 0), 0U);
    if (near) near->abort();
    far->abort();
  });
}

// Rank 0 made the id and held the meeting point.
TEST(HostVerdict, NoRankIsSpecialAfterInit) {
  run_processes(Memory::host, 4, [](Rank &rank) {
    Comm comm(rank);
    rank.barrier();
    if (rank.number() == 0) rank.die();
    sleep_seconds(0.2);
    Post post(comm);
    if (rank.number() > 1) post.send(5 - rank.number(), 100, 1);
    if (rank.number() > 1) post.receive(5 - rank.number(), 100, 1);
    post.run();
    rank.post();
    rank.await(3);
    uint8_t bytes[9] = {};
    if (rank.number() == 2) ncclSend(bytes, 8, ncclUint8, 3, comm.handle(), nullptr);
    if (rank.number() == 3) ncclRecv(bytes, 9, ncclUint8, 2, comm.handle(), nullptr);
    EXPECT_TRUE(eventually([&] { return comm.async_error() == ncclInvalidUsage; }, 2));
    expect_reported(rank, {"message 2 from rank 2 to rank 3"});
    int lost = 0;
    ncclComm_t handle = nullptr;
    EXPECT_OK(ncclCommShrink(comm.handle(), &lost, 1, &handle, nullptr, NCCL_SHRINK_ABORT));
    Comm survivors(rank.device(), handle, 3, rank.number() - 1);
    check(survivors, {1000});
    comm.abort();
  });
}

TEST(HostVerdict, StoppedRankDelaysNobodyAndHearsLater) {
  run_processes(Memory::host, 3, [](Rank &rank) {
    Comm comm(rank);
    double start = start_together(rank);
    if (rank.is_last()) stop_self_for(2.5);
    sleep_seconds(0.1);
    if (!rank.is_last()) Call(comm, {1000U + rank.number()}).issue();
    expect_verdict(rank, comm, start, ncclInvalidUsage, {"count=1000", "count=1001"},
                   rank.is_last() ? 4 : 2);
    comm.abort();
  });
}

TEST_ON_BOTH(Verdict, SendThatNobodyReceivesIsNamedAtTheEnd) {
  run_processes(memory, 2, [](Rank &rank) {
    for_each_transport(rank, [&](Transport) {
      for (int first : {0, 1}) {
        Comm comm(rank);
        check_ring(comm, 4);
        Post post(comm);
        if (rank.number() == 0) post.send(1, 100, 1);
        post.run();
        rank.barrier();
        if (rank.number() == first) comm.destroy();
        rank.barrier();
        if (rank.number() == first) continue;
        sleep_seconds(0.1);
        comm.destroy();
        expect_reported(rank, {named(1), "never received message 2 from " + named(0), "1 of 2"});
      }
    });
  });
}

// Both farewells are lost at first, so each rank has ended before the other's can arrive.
TEST(HostVerdict, SendThatNobodyReceivesIsNamedThoughFarewellsCross) {
  if (!Blockade::is_possible()) GTEST_SKIP() << "no socket filters";
  Noticeboard board;
  run_processes(Memory::host, 2, [&](Rank &rank) {
    set_env("NCCL_HOSTID", "host" + std::to_string(rank.number()));
    Comm comm(rank);
    check_ring(comm, 4);
    Post post(comm);
    if (rank.number() == 0) post.send(1, 100, 1);
    post.run();
    sleep_seconds(0.3);  // for the data's acknowledgement
    std::optional<Blockade> blockade(0);
    rank.barrier();
    std::thread ender([&] { comm.destroy(); });
    sleep_seconds(0.1);
    blockade.reset();
    ender.join();
    EXPECT_TRUE(mentions(board.all_stderr(rank), {"never received message 2 from " + named(0)}));
  });
}

// Only the sender has a graph, so a count of its captures would differ from the receiver's calls.
// Small messages have a kernel of their own.
TEST_ON_BOTH(Verdict, ReplayedSendsAreCounted) {
  run_processes(memory, 2, [](Rank &rank) {
    for (const char *protocol : {"LL", "Simple"}) {
      rank.configure("NCCL_PROTO", protocol);
      for (int receives : {3, 2}) {
        Comm comm(rank);
        Post post(comm);
        if (rank.is_last()) {
          for (int i = 0; i < receives; i++) post.receive(0, 100, 1);
          post.run();
        } else {
          post.send(1, 100, 1);
          auto replay = comm.device().capture([&] { post.issue(); });
          for (int i = 0; i < 3; i++) replay();
          comm.finish();
        }
        rank.barrier();
        if (rank.is_last()) comm.destroy();
        rank.barrier();
        if (rank.is_last()) continue;
        sleep_seconds(0.1);
        comm.destroy();
        if (receives == 3) {
          EXPECT_EQ(occurrences(rank.take_stderr(), "never received"), 0);
        } else {
          expect_reported(rank, {named(1), "never received message 3 from " + named(0), "2 of 3"});
        }
      }
    }
  });
}

TEST(HostVerdict, SendThatNobodyReceivesIsNamedThoughBothJustExit) {
  for (double delay : {0.0, 0.2}) {
    int errors = memfd_create("stderr", 0);
    run_processes(Memory::host, 2, [&](Rank &rank) {
      Comm comm(rank);
      Post post(comm);
      if (rank.number() == 0) post.send(1, 100, 1);
      post.run();
      dup2(errors, STDERR_FILENO);
      rank.barrier();
      if (rank.is_last()) sleep_seconds(delay);
      exit(0);
    });
    EXPECT_TRUE(mentions(read_file("/proc/self/fd/" + std::to_string(errors)),
                         {"never received message 1 from " + named(0)}));
    close(errors);
  }
}

TEST_ON_BOTH(Verdict, CallsThatOnlyMoveDataAreComparedByBytes) {
  run_processes(memory, 2, [](Rank &rank) {
    Comm comm(rank);
    Buffer buffer(comm.device(), 4000);
    if (rank.number() == 0) buffer.draw(1, 0, 4000);
    buffer.upload();
    EXPECT_OK(ncclBcast(buffer.data(), rank.is_last() ? 500 : 1000,
                        rank.is_last() ? ncclInt64 : ncclFloat32, 0, comm.handle(),
                        comm.device().stream(0)));
    comm.finish();
    buffer.download();
    buffer.expect(1, 0, 4000);
  });
}

}  // namespace

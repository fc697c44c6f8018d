// Ranks that are absent or stopped in init: the warning, LOCKSTEP_TIMEOUT, and Abort.
#include <csignal>

#include "support/init.h"
#include "support/interpose.h"
#include "support/polling.h"

namespace {

constexpr double kAbortSeconds = 1;

void stop() {
  (void)raise(SIGSTOP);
}

void expect_prompt_abort(ncclComm_t handle) {
  double start = seconds_now();
  EXPECT_OK(ncclCommAbort(handle));
  EXPECT_LT(seconds_now() - start, kAbortSeconds);
}

TEST_ON_BOTH(InitWait, TimeoutNamesTheAbsentRanks) {
  run_processes(memory, 4, [](Rank &rank) {
    if (rank.number() == 2) rank.configure("LOCKSTEP_TIMEOUT", "500ms");
    ncclUniqueId id = rank.fresh_id();
    if (rank.number() == 3) return;
    if (rank.number() == 1) rank.await(1);
    expect_init_failure(
        rank, id, ncclRemoteError,
        {"timed out waiting for ranks 1, 3, of 4 ranks", "LOCKSTEP_TIMEOUT is 0.5 s on rank 2"});
    rank.post();
    rank.await(3);  // the meeting point lives to tell the latecomer
  });
}

// The others wait for it, or for each other, and none of them has reached the meeting point again.
TEST(HostInitWait, TimeoutNamesARankThatStopsWhileConnecting) {
  Noticeboard board;
  run_processes(Memory::host, 4, [&](Rank &rank) {
    board.sign_in(rank);
    rank.configure("LOCKSTEP_TIMEOUT", "1");
    int posts = 0;
    for (int stage : {kFirstMessageAfterMeeting + 2, kMessageWhileConnecting}) {
      ncclUniqueId id = rank.fresh_id();
      AtMessage pause(rank.is_last() ? stage : -1, stop);
      expect_init_failure(rank, id, ncclRemoteError,
                          board.naming(3) + Phrases{"timed out waiting for rank 3", "stopped"}, 4);
      if (rank.is_last()) continue;
      rank.post();
      rank.await(posts += 3);
      if (rank.number() == 0) board.resume(3);
    }
  });
}

TEST(HostInitWait, TimeoutNamesAStoppedMeetingPoint) {
  Noticeboard board;
  run_processes(Memory::host, 2, [&](Rank &rank) {
    board.sign_in(rank);
    ncclUniqueId id = rank.fresh_id();
    if (rank.number() == 0) {
      AtMessage pause(kMessageWhileConnecting, stop);
      expect_init_failure(rank, id, ncclRemoteError, board.naming(1), 10);
      return;
    }
    rank.configure("LOCKSTEP_TIMEOUT", "500ms");
    expect_init_failure(rank, id, ncclRemoteError,
                        {"LOCKSTEP_TIMEOUT", "meeting point", board.naming(0)[1], "stopped"}, 5);
    board.resume(0);
  });
}

// Four communicators of three ranks at once, since each takes half a minute.
TEST(HostSlowInitWait, OneWarningNamesWhoIsLateAndTheJobGoesOn) {
  enum Story : uint8_t { kAbsent, kStopped, kNoRankZero, kStoppedMeeting, kStories };
  const int late_places[] = {2, 1, 0, 0};
  ReservedPort port;
  Noticeboard board;
  run_processes(Memory::host, 3 * kStories, [&](Rank &rank) {
    board.sign_in(rank);
    int story = rank.number() / 3;
    int place = rank.number() % 3;
    ncclUniqueId ids[kStories];
    for (int each : {kAbsent, kStopped, kStoppedMeeting})
      ids[each] = board.id_made_by(rank, 3 * each);
    if (story == kNoRankZero) ids[story] = id_at(port);
    bool is_late = place == late_places[story];
    bool stops = is_late && (story == kStopped || story == kStoppedMeeting);
    if (is_late && !stops) sleep_seconds(34);
    if (is_late && story == kAbsent) {
      board.resume(3 * kStopped + 1);
      board.resume(3 * kStoppedMeeting);
    }
    AtMessage pause(stops ? kMessageWhileConnecting : -1, stop);
    Comm comm(rank.device(), ids[story], 3, place);
    check(comm, {1000});

    std::string all = board.all_stderr(rank);
    EXPECT_TRUE(mentions(all, {"init has waited 30 s for rank 2, of 3 ranks", "LOCKSTEP_TIMEOUT",
                               "init has waited 30 s for rank 1 (host", board.naming(4)[1]}));
    EXPECT_EQ(occurrences(all, "init has waited"), 2) << all;
    // Without a meeting point that answers, each rank speaks for itself.
    EXPECT_EQ(occurrences(all, "for rank 0 at " + port.address()), 2) << all;
    EXPECT_EQ(occurrences(all, "for the meeting point"), 2) << all;
    EXPECT_TRUE(mentions(all, {"Connection refused", board.naming(9)[1]}));
    EXPECT_EQ(occurrences(all, "lockstep: "), 6) << all;
  });
}

// Returns false if init has fewer stages. The others abort while the victim stays stopped.
bool abort_around_stop(Rank &rank, Noticeboard &board, int victim, int stage) {
  SCOPED_TRACE("rank " + std::to_string(victim) + " stops at message " + std::to_string(stage));
  ncclUniqueId id = rank.fresh_id();
  ncclComm_t handle = nullptr;
  int posts = rank.posts();
  board.counter() = 0;
  rank.barrier();
  if (rank.number() == victim) {
    AtMessage pause(stage, [&] {
      board.counter() = 1;
      stop();
    });
    ncclResult_t result = ncclCommInitRank(&handle, rank.size(), id, victim);
    if (result == ncclSuccess) {
      expect_prompt_abort(handle);
    } else {
      EXPECT_EQ(result, ncclRemoteError) << ncclGetLastError(nullptr);
    }
  } else {
    handle = start_init(rank.device(), id, rank.size(), rank.number());
    eventually([&] { return board.counter() != 0 || state_of(handle) != ncclInProgress; });
    if (board.counter() != 0) board.await_stopped(victim);
    sleep_seconds(0.01);
    std::thread([&] { expect_prompt_abort(handle); }).join();
    rank.post();
    rank.await(posts + rank.size() - 1);
    board.resume(victim);
  }
  rank.barrier();
  return board.counter() != 0;
}

TEST(HostAbortInit, IsPromptWhereverAPeerStops) {
  Noticeboard board;
  run_processes(Memory::host, 3, [&](Rank &rank) {
    board.sign_in(rank);
    for (int victim : {0, 1}) {
      int stage = 0;
      while (abort_around_stop(rank, board, victim, stage)) stage++;
      EXPECT_GT(stage, kMessageWhileConnecting);
    }
  });
}

TEST(GpuAbortInit, IsPromptWhileAPeerIsStopped) {
  SKIP_WITHOUT_GPU();
  Noticeboard board;
  run_processes(Memory::gpu, 2, [&](Rank &rank) {
    board.sign_in(rank);
    Comm(rank).destroy();
    for (int stage : {kFirstMessageAfterMeeting, kMessageWhileConnecting}) {
      EXPECT_TRUE(abort_around_stop(rank, board, 1, stage));
    }
  });
}

TEST(HostAbortInit, IsPromptWhenNobodyComes) {
  ReservedPort port;
  run_alone(Memory::host, [&](Rank &rank) {
    auto abort_as = [&](const ncclUniqueId &id, int place) {
      ncclComm_t handle = start_init(rank.device(), id, 2, place);
      sleep_seconds(0.05);
      expect_prompt_abort(handle);
    };
    abort_as(rank.fresh_id(), 0);
    abort_as(id_at(port), 1);
    // A rank that has failed is still looking for somebody to tell.
    rank.configure("NCCL_PROTO", "Simpel");
    abort_as(id_at(port), 1);
    abort_as(id_at(port), 0);
  });
}

TEST(HostAbortInit, BlockedThreadIsReleasedPromptlyAndPeersAreTold) {
  Noticeboard board;
  run_processes(Memory::host, 3, [&](Rank &rank) {
    board.sign_in(rank);
    ncclUniqueId id = rank.fresh_id();
    if (rank.number() == 1) {
      rank.post();
      expect_init_failure(rank, id, ncclRemoteError, board.naming(0) + Phrases{"ncclCommAbort"});
    }
    if (rank.number() != 0) return;
    ncclComm_t handle = nullptr;
    std::thread blocked([&] { EXPECT_EQ(ncclCommInitRank(&handle, 3, id, 0), ncclRemoteError); });
    EXPECT_TRUE(eventually([&] { return __atomic_load_n(&handle, __ATOMIC_ACQUIRE) != nullptr; }));
    rank.await(1);
    sleep_seconds(0.3);
    double start = seconds_now();
    EXPECT_OK(ncclCommAbort(__atomic_load_n(&handle, __ATOMIC_ACQUIRE)));
    blocked.join();
    EXPECT_LT(seconds_now() - start, kAbortSeconds);
  });
}

// Rank 0 holds a split's meeting point, whether or not it has made the call itself.
TEST(HostAbortInit, IsPromptInASplitThatAPeerNeverMakes) {
  Noticeboard board;
  run_processes(Memory::host, 3, [&](Rank &rank) {
    board.sign_in(rank);
    for (bool stops : {false, true}) {
      ncclComm_t parent = init_non_blocking(rank);
      ncclComm_t child = nullptr;
      rank.barrier();
      if (stops && rank.number() == 0) stop();
      if (stops && rank.number() == 1) board.await_stopped(0);
      if (rank.number() == 1) {
        EXPECT_OK(ncclCommSplit(parent, 0, 0, &child, nullptr));
        sleep_seconds(0.1);
        expect_prompt_abort(parent);
        expect_prompt_abort(child);
        board.resume(0);
      }
      rank.barrier();
      if (rank.number() != 1) expect_prompt_abort(parent);
    }
  });
}

}  // namespace

// Communicators that are made from another: Split, Shrink and Grow.
#include <unistd.h>

#include <csignal>

#include "support/belongings.h"
#include "support/polling.h"
#include "support/route.h"
#include "support/verdict.h"

namespace {

#define EXPECT_INVALID(call) EXPECT_EQ(call, ncclInvalidArgument)

ncclComm_t split(const Comm &parent, int color, int key, ncclConfig_t *config = nullptr) {
  ncclComm_t handle = parent.handle();
  EXPECT_OK(ncclCommSplit(parent.handle(), color, key, &handle, config));
  EXPECT_EQ(handle == nullptr, color == NCCL_SPLIT_NOCOLOR);
  return handle;
}

ncclComm_t shrink(const Comm &parent, std::vector<int> excluded, int flags = NCCL_SHRINK_DEFAULT) {
  ncclComm_t handle = nullptr;
  EXPECT_OK(ncclCommShrink(parent.handle(), excluded.data(), static_cast<int>(excluded.size()),
                           &handle, nullptr, flags));
  return handle;
}

void check_child(Rank &rank, ncclComm_t handle, int size, int number) {
  Comm child(rank.device(), handle, size, number);
  check(child, {10001});
}

TEST_ON_BOTH(Split, ColoursAndKeys) {
  run_processes(memory, 4, [](Rank &rank) {
    Comm parent(rank);
    int number = rank.number();
    check_child(rank, split(parent, number % 2 * -7, -number), 2, 1 - number / 2);
    check_child(rank, split(parent, 0, number == 1 ? INT_MAX : INT_MIN), 4,
                std::vector<int>{0, 3, 1, 2}[number]);
    check_child(rank, split(parent, number, 0), 1, 0);
    split(parent, NCCL_SPLIT_NOCOLOR, 0);
    check(parent, {1000});
    EXPECT_EQ(rank.take_stderr(), "");
  });
}

TEST(HostSplit, ChildrenOutliveParentsAndOutsiders) {
  run_processes(Memory::host, 5, [](Rank &rank) {
    force(rank, Transport::two_hosts);
    Comm parent(rank);
    int number = rank.number() - 1;
    ncclComm_t handle = split(parent, number < 0 ? NCCL_SPLIT_NOCOLOR : 3, 0);
    if (number < 0) rank.die();
    parent.destroy();
    Comm child(rank.device(), handle, 4, number);
    handle = split(child, number / 2, 0);
    child.destroy();
    check_child(rank, handle, 2, number % 2);
  });
}

TEST(HostSplit, OnlyANullConfigInherits) {
  run_processes(Memory::host, 2, [](Rank &rank) {
    ncclConfig_t fresh = NCCL_CONFIG_INITIALIZER;
    Comm parent(rank.device(), init_non_blocking(rank), 2, rank.number());
    for (ncclConfig_t *config : {&fresh, static_cast<ncclConfig_t *>(nullptr)}) {
      Comm child(rank.device(), split(parent, 0, 0, config), 2, rank.number());
      EXPECT_OK(parent.async_error());
      EXPECT_EQ(ncclCommFinalize(child.handle()), config ? ncclSuccess : ncclInProgress);
    }
  });
}

TEST_ON_BOTH(Split, SeveralInOneGroupOfOneThread) {
  run_alone(memory, [](Rank &rank) {
    Devices devices = open_devices(rank.memory(), 3);
    Comms parents = init_all(devices);
    ncclComm_t handles[2][3];
    EXPECT_OK(ncclGroupStart());
    for (int i = 0; i < 3; i++) {
      EXPECT_OK(ncclCommSplit(parents[i].handle(), 0, 0, &handles[0][i], nullptr));
      EXPECT_OK(ncclCommSplit(parents[i].handle(), 0, -i, &handles[1][2 - i], nullptr));
    }
    EXPECT_OK(ncclGroupEnd());
    parents.clear();
    for (int round = 0; round < 2; round++) {
      Comms children;
      for (int i = 0; i < 3; i++)
        children.emplace_back(*devices[round == 0 ? i : 2 - i], handles[round][i], 3, i);
      check_in_group(children, {1000});
    }
  });
}

// XLA: a thread for each rank, no groups, handles read at once, and Destroy without Finalize.
TEST_ON_BOTH(Xla, ThreadsInitAndSplit) {
  run_threads(memory, 4, [](Rank &rank) {
    for (int blocking : {1, 0}) {
      ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
      config.blocking = blocking;
      config.splitShare = 1;
      config.maxCTAs = 4;
      Device &device = rank.device();
      ncclComm_t handle = nullptr;
      EXPECT_EQ(ncclCommInitRankConfig(&handle, 4, rank.fresh_id(), rank.number(), &config),
                blocking ? ncclSuccess : ncclInProgress);
      EXPECT_OK(settled(handle));
      Comm parent(device, handle, 4, rank.number());
      handle = split(parent, rank.number() / 2, rank.number(), &config);
      EXPECT_OK(settled(handle));
      EXPECT_OK(parent.async_error());
      Comm child(device, handle, 2, rank.number() % 2);
      rank.barrier();
      check(child, {10001});
      check(parent, {10001});
      rank.barrier();
    }
  });
}

TEST(HostSplit, NonBlockingParentIsPolledAndAborted) {
  run_processes(Memory::host, 2, [](Rank &rank) {
    Comm parent(rank.device(), init_non_blocking(rank), 2, rank.number());
    if (rank.is_last()) rank.await(1);
    ncclComm_t handle = split(parent, 0, 0);
    if (!rank.is_last()) {
      int count = 0;
      EXPECT_EQ(parent.async_error(), ncclInProgress);
      EXPECT_EQ(state_of(handle), ncclInProgress);
      EXPECT_INVALID(ncclCommCount(parent.handle(), &count));
      rank.post();
    }
    check_child(rank, handle, 2, rank.number());
    if (rank.is_last()) {
      handle = split(parent, 0, 0);
      sleep_seconds(0.05);
      parent.abort();
      EXPECT_NE(settled(handle), ncclSuccess);
      EXPECT_OK(ncclCommAbort(handle));
    }
    rank.barrier();
  });
}

TEST(HostSplit, AbortOfTheChildTellsTheOthers) {
  run_processes(Memory::host, 2, [](Rank &rank) {
    Comm parent(rank.device(), init_non_blocking(rank), 2, rank.number());
    if (!rank.is_last()) rank.await(1);
    ncclComm_t handle = split(parent, 0, 0);
    if (!rank.is_last()) {
      EXPECT_EQ(settled(handle), ncclRemoteError);
      EXPECT_EQ(parent.async_error(), ncclRemoteError);
      expect_reported(rank, {"ncclCommSplit", "rank 1", "ncclCommAbort"});
    }
    EXPECT_OK(ncclCommAbort(handle));
    rank.post();
    rank.await(2);
    parent.abort();
  });
}

TEST(HostSplit, RankThatHasGoneIsNamed) {
  for (int gone : {0, 2}) {
    for (bool dies : {false, true}) {
      run_processes(Memory::host, 3, [&](Rank &rank) {
        Comm parent(rank);
        if (rank.number() == gone) {
          sleep_seconds(0.05);
          if (dies) rank.die();
          return;
        }
        ncclComm_t handle = nullptr;
        EXPECT_EQ(ncclCommSplit(parent.handle(), 0, 0, &handle, nullptr), ncclRemoteError);
        EXPECT_EQ(handle, nullptr);
        EXPECT_TRUE(mentions(ncclGetLastError(nullptr), {"ncclCommSplit"}));
        // A meeting point that dies can only be named by its process.
        EXPECT_TRUE(matches(ncclGetLastError(nullptr),
                            gone == 0 ? "rank 0|opened the meeting point" : "rank 2"));
        rank.post();
        rank.await(2);
      });
    }
  }
}

// The rank is stopped for longer than a question to it is given.
TEST(HostSplit, RankThatHasFinalizedIsNamed) {
  for (int finalized : {0, 2}) {
    for (double delay : {0.0, 0.1}) {
      run_processes(Memory::host, 3, [&](Rank &rank) {
        Comm parent(rank);
        if (rank.number() == finalized) {
          sleep_seconds(delay);
          EXPECT_OK(ncclCommFinalize(parent.handle()));
        } else {
          sleep_seconds(0.05);
          ncclComm_t handle = nullptr;
          EXPECT_EQ(ncclCommSplit(parent.handle(), 0, 0, &handle, nullptr), ncclRemoteError);
          expect_reported(rank, {"rank " + std::to_string(finalized) + " finalized"});
        }
        rank.barrier();
      });
    }
  }
}

TEST(HostSplit, StoppedRankIsOnlyLate) {
  run_processes(Memory::host, 2, [](Rank &rank) {
    Comm parent(rank);
    if (rank.is_last()) {
      std::string wake = "sleep 1.7; kill -CONT " + std::to_string(getpid());
      std::thread waker([&] { EXPECT_EQ(run_program({"sh", "-c", wake}).status, 0); });
      sleep_seconds(0.1);
      raise(SIGSTOP);
      waker.join();
    }
    check_child(rank, split(parent, 0, 0), 2, rank.number());
    EXPECT_EQ(rank.take_stderr(), "");
  });
}

TEST_ON_BOTH(Shrink, ExcludedRanksTakeNoPart) {
  run_processes(memory, 4, [](Rank &rank) {
    Comm parent(rank);
    int number = rank.number();
    if (number % 2 == 1) check_child(rank, shrink(parent, {2, 0, 2}), 2, number / 2);
    for (int round = 0; round < 2 && number != 2; round++)
      check_child(rank, shrink(parent, {2}), 3, std::min(number, 2));
    check(parent, {1000});
    EXPECT_EQ(rank.take_stderr(), "");
  });
}

TEST_ON_BOTH(Shrink, AbortReleasesCallsThatWaitForAStuckRank) {
  run_processes(memory, 3, [](Rank &rank) {
    for_each_transport(rank, [&](Transport) {
      Comm parent(rank);
      if (rank.number() > 0) {
        HangingCall hanging(parent);
        ncclComm_t handle = shrink(parent, {0}, NCCL_SHRINK_ABORT);
        hanging.expect_released();
        check_child(rank, handle, 2, rank.number() - 1);
        EXPECT_OK(parent.async_error());
        EXPECT_EQ(Call(parent, {1000}).issue(), ncclInvalidUsage);
      }
      rank.barrier();
      if (rank.number() == 0) parent.abort();
    });
  });
}

void check_recovery(Memory memory, int flags) {
  run_processes(memory, 3, [&](Rank &rank) {
    Comm parent(rank);
    check(parent, {1000});
    rank.barrier();
    if (rank.number() == 0) rank.die();
    HangingCall hanging(parent);
    EXPECT_TRUE(eventually([&] { return parent.async_error() == ncclRemoteError; }));
    ncclComm_t handle = shrink(parent, {0}, flags);
    if (flags == NCCL_SHRINK_DEFAULT) parent.abort();
    hanging.expect_released();
    check_child(rank, handle, 2, rank.number() - 1);
  });
}

TEST(HostShrink, RecoversFromADeadRank) {
  check_recovery(Memory::host, NCCL_SHRINK_DEFAULT);
  check_recovery(Memory::host, NCCL_SHRINK_ABORT);
}

TEST(GpuFatalShrink, RecoversFromADeadRank) {
  SKIP_WITHOUT_GPU();
  SKIP_UNDER_MPS();
  check_recovery(Memory::gpu, NCCL_SHRINK_ABORT);
  check_recovery(Memory::gpu, NCCL_SHRINK_DEFAULT);
}

TEST(HostShrink, RanksThatExcludeOthersAreTold) {
  run_processes(Memory::host, 4, [](Rank &rank) {
    Comm parent(rank);
    int excluded[] = {3, 2};
    ncclComm_t handle = nullptr;
    if (rank.number() < 2) {
      EXPECT_EQ(ncclCommShrink(parent.handle(), excluded, 1 + rank.number(), &handle, nullptr, 0),
                ncclInvalidUsage);
      expect_reported(rank, {"disagree", "among 2 ranks", "among 3 ranks"});
    }
    rank.barrier();
  });
}

// Only rank 1 of the members has the id.
TEST_ON_BOTH(Grow, MembersKeepTheirRanks) {
  ncclUniqueId id;
  run_threads(memory, 3, [&](Rank &rank) {
    Device &device = rank.device();
    ncclUniqueId first_id = rank.fresh_id();
    ncclComm_t handle = nullptr;
    if (rank.is_last()) {
      rank.await(1);
      EXPECT_OK(ncclCommGrow(nullptr, 3, &id, 2, &handle, nullptr));
    } else {
      Comm parent(device, first_id, 2, rank.number());
      if (rank.number() == 1) {
        EXPECT_OK(ncclCommGetUniqueId(parent.handle(), &id));
        rank.post();
      }
      EXPECT_OK(ncclCommGrow(parent.handle(), 3, rank.number() == 1 ? &id : nullptr, -1, &handle,
                             nullptr));
    }
    rank.barrier();
    check_child(rank, handle, 3, rank.number());
  });
}

TEST(HostGrow, NewcomerIsToldWhenTheMembersCannotMeet) {
  ncclUniqueId id;
  run_threads(Memory::host, 3, [&](Rank &rank) {
    ncclUniqueId first_id = rank.fresh_id();
    ncclComm_t handle = nullptr;
    if (rank.is_last()) {
      rank.await(1);
      EXPECT_EQ(ncclCommGrow(nullptr, 3, &id, 2, &handle, nullptr), ncclRemoteError);
      EXPECT_TRUE(mentions(ncclGetLastError(nullptr), {"ncclCommGrow", "rank 1"}));
      return;
    }
    Comm parent(rank.device(), first_id, 2, rank.number());
    if (rank.number() == 1) return;
    EXPECT_OK(ncclCommGetUniqueId(parent.handle(), &id));
    rank.post();
    EXPECT_EQ(ncclCommGrow(parent.handle(), 3, &id, -1, &handle, nullptr), ncclRemoteError);
  });
}

ncclConfig_t *bad_config() {
  static ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.maxCTAs = 0;
  return &config;
}

Phrases refusal_on(int rank, const std::string &reason) {
  return {"rank " + std::to_string(rank) + " of the parent was refused", reason};
}

TEST(HostRefusal, SplitFailsEveryRankAndCanBeTriedAgain) {
  run_processes(Memory::host, 3, [](Rank &rank) {
    Comm parent(rank);
    for (int odd : {0, 2}) {
      for (bool is_early : {false, true}) {
        bool is_odd = rank.number() == odd;
        ncclComm_t handle = nullptr;
        rank.barrier();
        if (is_odd != is_early) sleep_seconds(0.05);
        EXPECT_INVALID(ncclCommSplit(parent.handle(), rank.number(), 0, &handle,
                                     is_odd ? bad_config() : nullptr));
        EXPECT_EQ(handle, nullptr);
        expect_reported(rank, is_odd
                                  ? Phrases{"config.maxCTAs is 0"}
                                  : refusal_on(odd, "config.maxCTAs is 0") + Phrases{named(odd)});
        check_child(rank, split(parent, 0, 0), 3, rank.number());
      }
    }
    check(parent, {1000});
  });
}

TEST(HostRefusal, SplitIsHeardAfterItsRankHasExited) {
  run_processes(Memory::host, 3, [](Rank &rank) {
    Comm parent(rank);
    if (rank.is_last()) {
      EXPECT_INVALID(ncclCommSplit(parent.handle(), 0, 0, nullptr, nullptr));
      parent.abort();
      rank.post();
      return;
    }
    ncclComm_t handle = nullptr;
    rank.await(1);
    EXPECT_INVALID(ncclCommSplit(parent.handle(), 0, 0, &handle, nullptr));
    expect_reported(rank, refusal_on(2, "newcomm is NULL"));
    rank.post();
    rank.await(3);
  });
}

TEST(HostRefusal, SplitThatItsGroupDiscardsIsHeardUnlessItWasSimulated) {
  run_processes(Memory::host, 2, [](Rank &rank) {
    Comm parent(rank);
    ncclComm_t handle = nullptr;
    if (rank.is_last()) {
      ncclSimInfo_t info = NCCL_SIM_INFO_INITIALIZER;
      EXPECT_OK(ncclGroupStart());
      EXPECT_OK(ncclCommSplit(parent.handle(), 0, 0, &handle, nullptr));
      EXPECT_OK(ncclGroupSimulateEnd(&info));
      EXPECT_OK(ncclGroupStart());
      EXPECT_OK(ncclCommSplit(parent.handle(), 0, 0, &handle, nullptr));
      EXPECT_INVALID(ncclSend(nullptr, 1, ncclInt8, 0, parent.handle(), nullptr));
      EXPECT_INVALID(ncclGroupEnd());
    } else {
      EXPECT_INVALID(ncclCommSplit(parent.handle(), 0, 0, &handle, nullptr));
      expect_reported(rank, refusal_on(1, "ncclSend: sendbuff is NULL"));
    }
    check_child(rank, split(parent, 0, 0), 2, rank.number());
  });
}

TEST(HostRefusal, OneThreadCanTryItsGroupOfSplitsAgain) {
  run_alone(Memory::host, [](Rank &rank) {
    Devices devices = open_devices(rank.memory(), 3);
    Comms parents = init_all(devices);
    ncclComm_t handles[3];
    for (ncclConfig_t *config : {bad_config(), static_cast<ncclConfig_t *>(nullptr)}) {
      EXPECT_OK(ncclGroupStart());
      for (int i = 0; i < 3; i++)
        ncclCommSplit(parents[i].handle(), 0, 0, &handles[i], i == 1 ? config : nullptr);
      EXPECT_EQ(ncclGroupEnd(), config ? ncclInvalidArgument : ncclSuccess);
    }
    Comms children;
    for (int i = 0; i < 3; i++) children.emplace_back(*devices[i], handles[i], 3, i);
    check_in_group(children, {1000});
  });
}

// With a bad list the refused rank cannot know whom to tell.
TEST(HostRefusal, ShrinkFailsTheRanksThatRemainAndCanBeTriedAgain) {
  run_processes(Memory::host, 4, [](Rank &rank) {
    Comm parent(rank);
    for (int odd : {1, 3}) {
      for (bool has_bad_list : {false, true}) {
        if (rank.number() == 0) continue;
        bool is_odd = rank.number() == odd;
        int excluded = is_odd && has_bad_list ? 4 : 0;
        int flags = is_odd && !has_bad_list ? 2 : NCCL_SHRINK_DEFAULT;
        int before = rank.posts() / 3 * 3;
        ncclComm_t handle = nullptr;
        EXPECT_INVALID(ncclCommShrink(parent.handle(), &excluded, 1, &handle, nullptr, flags));
        std::string reason = has_bad_list ? "excludeRanksList[0] is 4" : "shrinkFlags is 2";
        expect_reported(rank, is_odd ? Phrases{reason} : refusal_on(odd, reason));
        rank.post();
        rank.await(before + 3);
        check_child(rank, shrink(parent, {0}), 3, rank.number() - 1);
      }
    }
    check(parent, {1000});
  });
}

// The last rank is late for longer than the others wait before they ask after it.
TEST(HostRefusal, BadListIsNoFaultOfALaterShrink) {
  run_processes(Memory::host, 3, [](Rank &rank) {
    Comm parent(rank);
    ncclComm_t handle = nullptr;
    int excluded = 0;
    for (bool all_are_refused : {true, false}) {
      if (all_are_refused || rank.is_last()) {
        EXPECT_INVALID(ncclCommShrink(parent.handle(), &excluded, 0, &handle, nullptr, 0));
      }
      if (!all_are_refused) check(parent, {1000});
      if (rank.is_last()) sleep_seconds(0.7);
      if (rank.number() > 0) check_child(rank, shrink(parent, {0}), 2, rank.number() - 1);
    }
    rank.barrier();
  });
}

TEST(HostRefusal, RankThatExcludesItselfHarmsNoShrink) {
  run_processes(Memory::host, 3, [](Rank &rank) {
    Comm parent(rank);
    ncclComm_t handle = nullptr;
    int last = 2;
    if (rank.is_last()) {
      EXPECT_INVALID(ncclCommShrink(parent.handle(), &last, 1, &handle, nullptr, 0));
      sleep_seconds(0.8);
    } else {
      check_child(rank, shrink(parent, {last}), 2, rank.number());
    }
    if (rank.number() > 0) check_child(rank, shrink(parent, {0}), 2, rank.number() - 1);
    rank.barrier();
  });
}

TEST(HostRefusal, GrowFailsMembersAndNewcomers) {
  for (int odd : {0, 1}) {
    Noticeboard board;
    run_processes(Memory::host, 3, [&](Rank &rank) {
      ncclUniqueId first_id = rank.fresh_id();
      ncclUniqueId id = board.id_made_by(rank, 0);
      ncclComm_t handle = nullptr;
      std::optional<Comm> parent;
      if (rank.is_last()) {
        EXPECT_INVALID(ncclCommGrow(nullptr, 3, &id, 2, &handle, nullptr));
      } else {
        parent.emplace(rank.device(), first_id, 2, rank.number());
        EXPECT_INVALID(ncclCommGrow(parent->handle(), rank.number() == odd ? 1 : 3,
                                    rank.number() == 0 ? &id : nullptr, -1, &handle, nullptr));
      }
      expect_reported(
          rank, rank.number() == odd ? Phrases{"nRanks is 1"} : refusal_on(odd, "nRanks is 1"));
      rank.barrier();
    });
  }
}

TEST(HostChildren, MistakesHaveNcclsCodes) {
  run_processes(Memory::host, 2, [](Rank &rank) {
    Comm parent(rank);
    ncclComm_t comm = parent.handle();
    ncclComm_t handle = nullptr;
    ncclConfig_t junk = {};
    EXPECT_INVALID(ncclCommSplit(nullptr, 0, 0, &handle, nullptr));
    EXPECT_INVALID(ncclCommSplit(comm, 0, 0, nullptr, nullptr));
    EXPECT_INVALID(ncclCommSplit(comm, 0, 0, &handle, &junk));
    int other = 1 - rank.number();
    for (int excluded : {rank.number(), -1, 2})
      EXPECT_INVALID(ncclCommShrink(comm, &excluded, 1, &handle, nullptr, 0));
    EXPECT_INVALID(ncclCommShrink(comm, &other, 0, &handle, nullptr, 0));
    EXPECT_INVALID(ncclCommShrink(comm, nullptr, 1, &handle, nullptr, 0));
    EXPECT_INVALID(ncclCommShrink(comm, &other, 1, &handle, nullptr, 2));
    EXPECT_INVALID(ncclCommGetUniqueId(comm, nullptr));
    EXPECT_INVALID(ncclCommGrow(comm, 2, nullptr, -1, &handle, nullptr));
    EXPECT_INVALID(ncclCommGrow(comm, 3, nullptr, 0, &handle, nullptr));
    EXPECT_INVALID(ncclCommGrow(nullptr, 3, nullptr, 2, &handle, nullptr));
    EXPECT_INVALID(ncclCommGrow(comm, 3, nullptr, -1, &handle, nullptr));
    expect_reported(rank, {"NULL on every member"});
    EXPECT_EQ(handle, nullptr);
    check(parent, {1000});
    EXPECT_OK(ncclCommFinalize(comm));
    EXPECT_EQ(ncclCommSplit(comm, 0, 0, &handle, nullptr), ncclInvalidUsage);
  });
}

TEST(HostChildren, NothingLeaks) {
  run_processes(Memory::host, 3, [](Rank &rank) {
    Comm parent(rank);
    Belongings belongings;
    for (int round = 0; round < 30; round++) {
      EXPECT_OK(ncclCommDestroy(split(parent, (rank.number() + round) % 3 == 0 ? -1 : 0, 0)));
      if (rank.number() != round % 3) {
        EXPECT_OK(ncclCommAbort(shrink(parent, {round % 3})));
      }
    }
    EXPECT_TRUE(belongings.have_not_grown());
  });
}

}  // namespace

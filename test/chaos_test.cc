// Trouble at any moment ends in right results or the named cause, and leaves nothing behind.
#include <dlfcn.h>

#include <csignal>
#include <random>
#include <sstream>
#include <thread>

#include "doubles/scarce_system.h"
#include "support/belongings.h"
#include "support/init.h"
#include "support/interpose.h"
#include "support/preload.h"
#include "support/route.h"

namespace {

// A sanitizer starts a thread of its own along with the first other.
Belongings first_belongings() {
  std::thread([] {}).join();
  return {};
}

// Says whether init made as many calls.
bool fail_call(Rank &rank, const Noticeboard &board, int victim, int call) {
  auto *scarce = static_cast<scarcity *>(dlsym(RTLD_DEFAULT, "ncclScarcity"));
  ncclUniqueId id = rank.fresh_id();
  if (rank.number() == victim) __atomic_store_n(&scarce->calls_left, call, __ATOMIC_RELAXED);
  ncclComm_t handle = nullptr;
  ncclResult_t result = ncclCommInitRank(&handle, rank.size(), id, rank.number());
  __atomic_store_n(&scarce->calls_left, 0, __ATOMIC_RELAXED);
  const char *denied = __atomic_exchange_n(&scarce->denied, nullptr, __ATOMIC_RELAXED);
  SCOPED_TRACE("call " + std::to_string(call) + " of rank " + std::to_string(victim) + " " +
               (denied != nullptr ? denied : ""));
  EXPECT_TRUE(rank.all_hold(result)) << ncclGetLastError(nullptr);
  if (result == ncclSuccess) {
    Comm comm(rank.device(), handle, rank.size(), rank.number());
    check(comm, {1000});
  } else {
    std::string cause = ncclGetLastError(nullptr);
    std::string who = board.naming(victim)[1] + "|on rank " + std::to_string(victim);
    EXPECT_TRUE(mentions(cause, {"Cannot allocate memory"}));
    EXPECT_TRUE(rank.number() == victim || matches(cause, who)) << cause;
  }
  return !rank.all_hold(denied != nullptr);
}

// Rank 0 holds the meeting point.
void fail_each_call(Transport transport, int victim) {
  if (!runs_with_library(Memory::host, "libnccl_scarce.so")) return;
  Noticeboard board;
  run_processes(Memory::host, 2, [&](Rank &rank) {
    board.sign_in(rank);
    force(rank, transport);
    // A rank that went on without this file would disagree with the other.
    std::string file = getenv("XDG_STATE_HOME") + ("/" + std::to_string(rank.number()) + ".conf");
    write_file(file, "NCCL_PROTO=Simple\n");
    rank.configure("NCCL_CONF_FILE", file);
    Belongings belongings = first_belongings();
    int call = 1;
    while (fail_call(rank, board, victim, call)) call++;
    EXPECT_GT(call, 30);
    // A meeting point that has failed itself may stay a minute, for a rank that it never seated.
    if (victim == 0 && rank.number() == 0) return;
    EXPECT_TRUE(belongings.have_not_grown());
  });
}

TEST(HostSlowScarcity, EachCallOfInitFailsInTurnAtTheMeetingPoint) {
  fail_each_call(Transport::shm, 0);
}

TEST(HostSlowScarcity, EachCallOfInitFailsInTurnWithTcp) {
  fail_each_call(Transport::socket, 1);
}

TEST(HostSlowScarcity, EachCallOfInitFailsInTurnWithSharedMemory) {
  fail_each_call(Transport::shm, 1);
}

enum class Fate : uint8_t { killed, stopped, disagrees };

// Every rank draws the same.
class Chaos {
 public:
  explicit Chaos(int seed) : random_(scramble(seed)), fate_(static_cast<Fate>(seed % 3)) {}

  void run() {
    run_processes(Memory::host, ranks_, [&](Rank &rank) {
      board_.sign_in(rank);
      force(rank, transport_);
      Belongings belongings = first_belongings();
      judge(live(rank));
      if (killer_.joinable()) killer_.join();
      EXPECT_TRUE(belongings.have_not_grown());
    });
  }

 private:
  static constexpr int kCalls = 20;

  int below(int limit) { return static_cast<int>(random_() % limit); }

  static void signal_after(int signal, long microseconds, bool repeats) {
    sigevent event{};
    event.sigev_notify = SIGEV_SIGNAL;
    event.sigev_signo = signal;
    timer_t timer;
    timespec delay = {microseconds / 1000000, microseconds % 1000000 * 1000};
    itimerspec time = {repeats ? delay : timespec{}, delay};
    ASSERT_EQ(timer_create(CLOCK_MONOTONIC, &event, &timer), 0);
    ASSERT_EQ(timer_settime(timer, 0, &time, nullptr), 0);
  }

  void light_fuse(Rank &rank) {
    if (fate_ == Fate::stopped) {
      signal_after(SIGCONT, fuse_ + pause_, true);
      signal_after(SIGSTOP, fuse_, false);
    } else if (fate_ == Fate::killed) {
      killer_ = std::thread([&] {
        sleep_seconds(fuse_ * 1e-6);
        rank.die();
      });
    }
  }

  ncclResult_t make_call(Comm &comm, int number) {
    std::vector<Collective> collectives = all_collectives();
    Shape shape{static_cast<size_t>(below(1 << below(15)))};
    shape.collective = collectives[below(static_cast<int>(collectives.size()))];
    bool is_odd = fate_ == Fate::disagrees && number == odd_call_;
    if (is_odd) shape = {shape.count + (comm.rank() == victim_ ? 2 : 1)};
    Call call(comm, varied(comm, shape));
    ncclResult_t result = call.issue();
    EXPECT_FALSE(is_odd && result == ncclSuccess);
    if (result == ncclSuccess) call.expect_exact();
    return result;
  }

  // A rank that dies before it has come is only late, so the fuse burns from the meeting on.
  ncclResult_t live(Rank &rank) {
    ncclUniqueId id = rank.fresh_id();
    AtMessage met(rank.number() == victim_ ? kFirstMessageAfterMeeting : -1,
                  [&] { light_fuse(rank); });
    ncclComm_t handle = nullptr;
    ncclResult_t result = ncclCommInitRank(&handle, ranks_, id, rank.number());
    if (result != ncclSuccess) return result;
    Comm comm(rank.device(), handle, ranks_, rank.number());
    for (int call = 0; call < kCalls && result == ncclSuccess; call++)
      result = make_call(comm, call);
    if (result == ncclSuccess) result = ncclCommFinalize(handle);
    if (fate_ != Fate::stopped) comm.abort();
    return result;
  }

  void judge(ncclResult_t result) const {
    std::string cause = ncclGetLastError(nullptr);
    if (fate_ == Fate::disagrees) {
      EXPECT_EQ(result, ncclInvalidUsage);
      EXPECT_TRUE(mentions(cause, {"ranks disagree"}));
    } else if (result != ncclSuccess) {
      EXPECT_TRUE(fate_ == Fate::killed && result == ncclRemoteError) << cause;
      EXPECT_TRUE(mentions(cause, board_.naming(victim_)));
    }
  }

  std::mt19937_64 random_;
  Fate fate_;
  int ranks_ = 2 + below(4);
  int victim_ = below(ranks_);
  Transport transport_ =
      std::array{Transport::shm, Transport::socket, Transport::two_hosts}[below(3)];
  int fuse_ = 1 + below(1 << (10 + below(9)));  // microseconds
  int pause_ = 1000 << below(11);
  int odd_call_ = below(kCalls);
  Noticeboard board_;
  std::thread killer_;
};

TEST(HostSlowChaos, RankIsKilledStoppedOrDisagreesAtAnyMoment) {
  int first = 0, last = 14;
  if (const char *seeds = getenv("TEST_CHAOS_SEEDS")) std::istringstream(seeds) >> first >> last;
  for (int seed = first; seed <= last; seed++) {
    Chaos(seed).run();
    ASSERT_FALSE(HasFailure()) << "seed " << seed;
  }
}

}  // namespace

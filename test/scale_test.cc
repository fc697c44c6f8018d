// What init costs as a job grows. TEST_RANKS="32 64" prints the figures for other sizes too.
#include <sys/mman.h>

#include <algorithm>
#include <ctime>

#include "support/interpose.h"
#include "support/post.h"
#include "support/verdict.h"

namespace {

struct Cost {
  double bytes;
  double messages;
  double seconds;  // of a processor
};

double thread_seconds() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) * 1e-9;
}

Cost cost_of(Sent sent, double seconds) {
  return {static_cast<double>(sent.bytes), static_cast<double>(sent.messages), seconds};
}

Cost operator-(Cost a, Cost b) {
  return {a.bytes - b.bytes, a.messages - b.messages, a.seconds - b.seconds};
}

// The meeting point is a thread of rank 0's process.
struct Costs {
  Cost busiest_rank;
  Cost meeting;
};

void init_and_call(Rank &rank, Cost &own, Cost &meeting) {
  size_t descriptors = count_entries("/proc/self/fd");
  Cost thread = cost_of(sent_by_this_thread(), thread_seconds());
  Cost process = cost_of(sent_by_all_threads(), processor_seconds());
  ncclUniqueId id = rank.fresh_id();
  Cost before = cost_of(sent_by_this_thread(), thread_seconds());
  Comm comm(rank.device(), id, rank.size(), rank.number());
  Cost after = cost_of(sent_by_this_thread(), thread_seconds());
  own = after - before;
  if (rank.number() == 0)
    meeting = cost_of(sent_by_all_threads(), processor_seconds()) - process - (after - thread);
  rank.barrier();
  check(comm, {1000, ncclInt32});
  check_ring(comm, 1000, 100);
  if (rank.size() > 32) {  // up to there, all pairs of a host are linked
    EXPECT_LT(count_entries("/proc/self/fd") - descriptors, 40U);
  }
  rank.barrier();
  EXPECT_EQ(rank.take_stderr(), "");
}

Costs measure(int ranks) {
  size_t bytes = (ranks + 1) * sizeof(Cost);
  auto *all = static_cast<Cost *>(
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  run_processes(Memory::host, ranks,
                [&](Rank &rank) { init_and_call(rank, all[rank.number()], all[ranks]); });
  Costs costs = {{}, all[ranks]};
  Cost &most = costs.busiest_rank;
  double seconds = 0;
  for (const Cost *each = all; each < all + ranks; each++) {
    most = {std::max(most.bytes, each->bytes), std::max(most.messages, each->messages),
            std::max(most.seconds, each->seconds)};
    seconds += each->seconds;
  }
  munmap(all, bytes);
  printf(
      "%d ranks: busiest rank %.0f bytes, %.0f messages, %.1f ms (mean %.1f); meeting point %.0f "
      "bytes, %.0f messages, %.1f ms\n",
      ranks, most.bytes, most.messages, most.seconds * 1e3, seconds / ranks * 1e3,
      costs.meeting.bytes, costs.meeting.messages, costs.meeting.seconds * 1e3);
  fflush(stdout);
  return costs;
}

// Four times the ranks would mean 16 times the bytes, if those grew with the square. Messages are
// no measure, since ranks that wait say so twice a second, in a few bytes.
TEST(HostScale, DescriptorsAndBytesOfInitDoNotGrowWithTheSquare) {
  const char *others = getenv("TEST_RANKS");
  for (const std::string &ranks : words_of(others != nullptr ? others : "")) measure(stoi(ranks));
  Costs small = measure(64);
  Costs large = measure(256);
  EXPECT_GT(large.busiest_rank.bytes, small.busiest_rank.bytes);
  EXPECT_LT(large.busiest_rank.bytes, 5 * small.busiest_rank.bytes);
  // It sends a gather to every rank only while that is small. All profiles take six times as much.
  EXPECT_LT(large.meeting.bytes / 256, 16 << 10);
}

}  // namespace

// Groups of small collectives, several of which a GPU has under way at once.
#include "support/failure.h"
#include "support/route.h"
#include "support/verdict.h"

namespace {

// Issues the calls in groups of `length`.
void issue_in_groups(const Calls &calls, size_t length) {
  for (size_t first = 0; first < calls.size(); first += length) {
    ncclGroupStart();
    for (size_t i = first; i < std::min(first + length, calls.size()); i++) calls[i].issue();
    ncclGroupEnd();
  }
}

Calls short_calls(Comm &comm, size_t count) {
  Calls calls;
  while (calls.size() < count) calls.emplace_back(comm, Shape{100 + calls.size()});
  return calls;
}

// The sizes take different numbers of channels, and the flags wrap on the way.
TEST_ON_BOTH(Batch, RanksMayGroupDifferently) {
  run_processes(memory, 4, [](Rank &rank) {
    constexpr size_t kLengths[] = {64, 1, 7, 2};
    constexpr size_t kCounts[] = {1, 2500, 0, 77, 900, 3, 4001};
    constexpr Collective kCollectives[] = {Collective::all_reduce, Collective::all_gather,
                                           Collective::reduce_scatter};
    Comm comm(rank);
    for (ncclDataType_t type : {ncclFloat32, ncclFloat16, ncclBfloat16, ncclInt64}) {
      for (size_t kinds : {1, 3}) {
        Calls calls;
        for (size_t i = 0; i < 40; i++) {
          Shape shape{kCounts[i % 7], type, i % 5 ? ncclSum : ncclMax, Data::wild, i % 2 == 0};
          calls.emplace_back(comm, shape.as(kCollectives[i % kinds]));
        }
        issue_in_groups(calls, kLengths[rank.number()]);
        expect_all_exact(calls);
      }
    }
  });
}

TEST_ON_BOTH(Batch, FirstOfSeveralOddCallsIsNamed) {
  run_processes(memory, 3, [](Rank &rank) {
    Comm comm(rank);
    Calls calls = short_calls(comm, 6);
    for (size_t count : {200, 300, 400, 500})
      calls.emplace_back(comm, Shape{count + rank.is_last()});
    double start = start_together(rank);
    issue_in_groups(calls, calls.size());
    expect_verdict(rank, comm, start, ncclInvalidUsage, {"call 7", "count=200", "count=201"});
    EXPECT_TRUE(!comm.device().is_gpu() || comm.device().state(0) == StreamState::busy);
    rank.barrier();
    abort_and_drain(comm);
  });
}

// Rank 1 makes the sixth call alone, so rank 0 lacks its part of the later ones too.
TEST_ON_BOTH(Batch, OnlyTheRankThatHoldsUpTheOldestCallIsBlamed) {
  run_processes(memory, 3, [](Rank &rank) {
    rank.configure("LOCKSTEP_TIMEOUT", "1s");
    Comm comm(rank);
    Calls calls = short_calls(comm, rank.is_last() ? 5 : 12);
    double start = start_together(rank);
    issue_in_groups(calls, rank.number() == 0 ? calls.size() : 1);
    expect_verdict(rank, comm, start, ncclRemoteError, {named(2), "call 6"}, 4);
    rank.barrier();
    abort_and_drain(comm);
  });
}

TEST_ON_BOTH(Batch, LastOfTwoCallsWithOneOutputCounts) {
  run_processes(memory, 2, [memory](Rank &rank) {
    Comm comm(rank);
    Call call(comm, {100});
    std::function<void()> replay = comm.device().capture([&] {
      EXPECT_OK(ncclGroupStart());
      EXPECT_OK(ncclAllReduce(call.send(), call.receive(), 100, ncclFloat32, ncclMin, comm.handle(),
                              comm.device().stream(0)));
      EXPECT_OK(call.issue());
      EXPECT_OK(ncclGroupEnd());
    });
    EXPECT_EQ(comm.device().kernels_in_last_capture(), memory == Memory::gpu ? 2 : 0);
    rank.barrier();
    replay();
    call.expect_exact();
  });
}

}  // namespace

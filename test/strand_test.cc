// Links that have several TCP connections, as those of GPU ranks do, and the threads that move
// them.
#include <filesystem>

#include "support/blockade.h"
#include "support/failure.h"
#include "support/interpose.h"
#include "support/route.h"
#include "support/verdict.h"

namespace {

void use_strands(Rank &rank) {
  force(rank, Transport::socket);
  rank.configure("NCCL_MIN_NCHANNELS", "8");
}

size_t count_hands() {
  size_t count = 0;
  for (const auto &thread : std::filesystem::directory_iterator("/proc/self/task"))
    count += read_file(thread.path() / "comm") == "lockstep hand\n";
  return count;
}

TEST_ON_BOTH(Strands, HandsJoinLargeCallsAndEndWithTheCommunicator) {
  run_processes(memory, 3, [](Rank &rank) {
    use_strands(rank);
    Comm comm(rank);
    for (Collective collective : all_collectives()) {
      check(comm, Shape{400001}.as(collective));
      check(comm, Shape{333}.as(collective));
    }
    EXPECT_GE(count_hands(), 1);
    EXPECT_LE(count_hands(), 3);
    comm.destroy();
    EXPECT_TRUE(eventually([] { return count_hands() == 0; }));
  });
}

TEST(HostStrands, SendsThatLackMemoryAreTriedAgain) {
  run_processes(Memory::host, 2, [](Rank &rank) {
    use_strands(rank);
    starve_sends(rank.is_last() ? ENOBUFS : ENOMEM, 1);
    Comm comm(rank);
    check(comm, {400001});
    comm.destroy();
    EXPECT_EQ(rank.take_stderr(), "");
  });
}

TEST(HostStrands, LastingLackOfMemoryLeavesNoPeerWaiting) {
  run_processes(Memory::host, 2, [](Rank &rank) {
    force(rank, Transport::socket);
    Comm comm(rank);
    check(comm, {1000});
    rank.barrier();
    if (rank.is_last()) {
      starve_sends(ENOBUFS, 1000000);
      Call(comm, {1000}).issue();
    } else {
      expect_failure(rank, comm, {1000}, ncclRemoteError, {named(1)});
    }
    rank.barrier();
    abort_and_drain(comm);
  });
}

TEST_ON_BOTH(Strands, AllThatALeavingRankSentArrives) {
  run_processes(memory, 2, [](Rank &rank) {
    use_strands(rank);
    for (int i = 0; i < 5; i++) {
      Comm comm(rank);
      Call call(comm, Shape{1000001}.as(Collective::broadcast));
      EXPECT_OK(call.issue());
      if (rank.number() == 0) comm.destroy();
      if (rank.number() == 1) call.expect_exact();
    }
    EXPECT_EQ(rank.take_stderr(), "");
  });
}

TEST_ON_BOTH(Strands, OneThatEndsAloneIsNamed) {
  run_processes(memory, 2, [](Rank &rank) {
    use_strands(rank);
    Comm comm(rank);
    check(comm, {1000000});
    rank.barrier();
    if (rank.is_last()) end_busiest_connection();
    Call call(comm, {1000});
    double start = start_together(rank);
    if (!rank.is_last()) call.issue();
    expect_verdict(rank, comm, start, ncclRemoteError, {named(1), "lost its data connection"}, 3);
    abort_and_drain(comm);
  });
}

}  // namespace

// How a group is issued: the order of its calls, its communicators, streams and graphs.
#include "support/call.h"
#include "support/post.h"
#include "support/route.h"

namespace {

// Rank 0's Recv would wait for a Send that rank 1 makes only after the collective.
TEST_ON_BOTH(Issue, CollectivesGoAheadOfTransfers) {
  run_threads(memory, 2, [](Rank &rank) {
    Comm comm(rank);
    Call call(comm, {1000});
    Post post(comm);
    if (rank.number() == 0) {
      post.receive(1, 1000, 1);
      EXPECT_OK(ncclGroupStart());
      post.issue();
      EXPECT_OK(call.issue());
      EXPECT_OK(ncclGroupEnd());
    } else {
      post.send(0, 1000, 1);
      EXPECT_OK(call.issue());
      comm.finish();
      post.issue();
    }
    post.expect_delivered();
    call.expect_exact();
  });
}

// On one stream, and each rank's first call waits for the other's second.
TEST_ON_BOTH(Issue, TwoCommunicatorsInOppositeOrders) {
  run_threads(memory, 2, [](Rank &rank) {
    Comm first(rank);
    Comm second(rank);
    Post out(rank.is_last() ? second : first);
    Post in(rank.is_last() ? first : second);
    out.send(1 - rank.number(), 10000 * kKiB, 1);
    in.receive(1 - rank.number(), 10000 * kKiB, 1);
    EXPECT_OK(ncclGroupStart());
    out.issue();
    in.issue();
    EXPECT_OK(ncclGroupEnd());
    in.expect_delivered();
  });
}

// With one hardware queue a rank's kernels run in turn. Either communicator may have the lower id.
TEST_ON_BOTH(Issue, GroupedCollectivesMeetUngroupedOnes) {
  run_processes(memory, 2, [](Rank &rank) {
    setenv("CUDA_DEVICE_MAX_CONNECTIONS", "1", 1);
    Comm first(rank);
    Comm second(rank);
    for (auto [a, b] : {std::pair{&first, &second}, std::pair{&second, &first}}) {
      Calls calls;
      for (Comm *comm : {a, a, b, a, b}) calls.emplace_back(*comm, Shape{1000});
      if (rank.is_last()) {
        EXPECT_OK(ncclGroupStart());
      }
      for (const Call &call : calls) EXPECT_OK(call.issue());
      if (rank.is_last()) {
        EXPECT_OK(ncclGroupEnd());
      }
      expect_all_exact(calls);
    }
  });
}

TEST_ON_BOTH(Issue, OneThreadDrivesAllRanks) {
  run_alone(memory, [](Rank &rank) {
    Devices devices = open_devices(rank.memory(), 3);
    for_each_transport_in_process(rank, [&] {
      Comms comms = init_all(devices);
      Calls calls = make_calls(comms, {50000});
      std::deque<Post> posts;
      for (Comm &comm : comms) posts.emplace_back(comm).ring(6000 * kKiB, 1);
      EXPECT_OK(ncclGroupStart());
      for (const Post &post : posts) post.issue();
      for (const Call &call : calls) EXPECT_OK(call.issue());
      EXPECT_OK(ncclGroupEnd());
      for (Post &post : posts) post.expect_delivered();
      expect_all_exact(calls);
    });
  });
}

TEST(GpuIssue, RanksOfOneThreadOnOneStream) {
  SKIP_WITHOUT_GPU();
  run_alone(Memory::gpu, [](Rank &rank) {
    Device &device = rank.device();
    std::vector<int> numbers(2, device.number());
    std::vector<ncclComm_t> handles(2);
    EXPECT_OK(ncclCommInitAll(handles.data(), 2, numbers.data()));
    Comm first(device, handles[0], 2, 0);
    Comm second(device, handles[1], 2, 1);
    std::deque<Post> posts;
    for (Comm *comm : {&first, &second}) posts.emplace_back(*comm).ring(100000, 1);
    auto issue = [&] {
      EXPECT_OK(ncclGroupStart());
      for (const Post &post : posts) post.issue();
      EXPECT_OK(ncclGroupEnd());
    };
    issue();
    for (Post &post : posts) post.expect_delivered();
    std::function<void()> replay = device.capture(issue);
    for (Post &post : posts) post.refill();
    replay();
    for (Post &post : posts) post.expect_delivered();
  });
}

TEST(GpuIssue, AllStreamsOfAGroupWaitForItsWork) {
  SKIP_WITHOUT_GPU();
  run_processes(Memory::gpu, 2, [](Rank &rank) {
    Device &device = rank.device({.streams = 3});
    Comm comm(rank);
    Post post(comm);
    post.ring(100000, 1);
    if (rank.number() == 0) {
      post.issue_in_group(1, 2);
      sleep_seconds(0.05);
      EXPECT_EQ(device.state(1), StreamState::busy);
      EXPECT_EQ(device.state(2), StreamState::busy);
    }
    rank.barrier();
    if (rank.number() == 1) post.issue_in_group(1, 2);
    post.expect_delivered(2);

    device.capture([&] {
      EXPECT_OK(ncclGroupStart());
      post.issue(0, 2);
      EXPECT_EQ(ncclGroupEnd(), ncclInvalidUsage);
    });
    EXPECT_NE(std::string(ncclGetLastError(nullptr)).find("capture"), std::string::npos);
    check_ring(comm, 1000);
  });
}

TEST(GpuIssue, FailedCaptureLeavesTheCommunicatorWell) {
  SKIP_WITHOUT_GPU();
  run_processes(Memory::gpu, 2, [](Rank &rank) {
    Comm comm(rank);
    Post post(comm);
    post.ring(1000, 1);
    auto spoil_and_issue = [&] {
      EXPECT_EQ(comm.device().state(0), StreamState::failed) << "a query invalidates the capture";
      EXPECT_OK(ncclGroupStart());
      post.issue();
      EXPECT_EQ(ncclGroupEnd(), ncclUnhandledCudaError);
    };
    EXPECT_THROW(comm.device().capture(spoil_and_issue), std::runtime_error);
    EXPECT_EQ(comm.async_error(), ncclSuccess);
    post.run();
  });
}

TEST(GpuIssue, SmallCallsOfAGroupShareOneLaunch) {
  SKIP_WITHOUT_GPU();
  run_processes(Memory::gpu, 2, [](Rank &rank) {
    Comm comm(rank);
    Calls calls;
    for (size_t count = 1; count <= 20; count++)
      calls.emplace_back(
          comm, Shape{count}.as(count % 2 ? Collective::all_reduce : Collective::all_gather));
    std::function<void()> replay = comm.device().capture([&] {
      EXPECT_OK(ncclGroupStart());
      issue_all(calls);
      EXPECT_OK(ncclGroupEnd());
    });
    EXPECT_EQ(comm.device().kernels_in_last_capture(), 1);
    rank.barrier();
    replay();
    expect_all_exact(calls);
  });
}

// The second call leaves a right result as it is. It uses one thread block, and the end of the
// first call's output comes from another.
TEST_ON_BOTH(Issue, ACallWaitsForTheOneWhoseOutputItReads) {
  run_processes(memory, 2, [memory](Rank &rank) {
    constexpr size_t kCount = 40000;
    Comm comm(rank);
    Call first(comm, {kCount, ncclInt32});
    uint8_t *end = first.receive() + (kCount - 1) * sizeof(int32_t);
    std::function<void()> replay = comm.device().capture([&] {
      EXPECT_OK(ncclGroupStart());
      EXPECT_OK(first.issue());
      EXPECT_OK(
          ncclAllReduce(end, end, 1, ncclInt32, ncclMax, comm.handle(), comm.device().stream(0)));
      EXPECT_OK(ncclGroupEnd());
    });
    EXPECT_EQ(comm.device().kernels_in_last_capture(), memory == Memory::gpu ? 2 : 0);
    rank.barrier();
    replay();
    first.expect_exact();
  });
}

// Between hosts, the link is first used during the capture. The long group outgrows the arguments.
TEST(GpuIssue, GraphsOfTransfersMixWithDirectCalls) {
  SKIP_WITHOUT_GPU();
  run_processes(Memory::gpu, 2, [](Rank &rank) {
    for (Transport transport : {Transport::p2p, Transport::socket}) {
      SCOPED_TRACE(transport_label(transport));
      force(rank, transport);
      Comm comm(rank);
      Post brief(comm);
      Post lengthy(comm);
      brief.ring(200001, 0);
      for (uint64_t number = 1; number <= 200; number++) lengthy.ring(number * 3, number);
      std::function<void()> replay = comm.device().capture([&] {
        brief.issue_in_group();
        lengthy.issue_in_group();
      });
      rank.barrier();
      for (int i = 0; i < 3; i++) {
        brief.refill();
        lengthy.refill();
        replay();
        check_shuffled(comm, 30, 40 * kKiB);
        brief.expect_delivered();
        lengthy.expect_delivered();
      }
      rank.barrier();
    }
  });
}

}  // namespace

// A communicator's life: non-blocking init, Abort, Finalize, Revoke, Suspend, and the questions.
#include <algorithm>
#include <cstring>

#include "support/belongings.h"
#include "support/polling.h"
#include "support/route.h"

namespace {

#define EXPECT_INVALID(call) EXPECT_EQ(call, ncclInvalidArgument)
#define EXPECT_MISUSE(call) EXPECT_EQ(call, ncclInvalidUsage)

ncclResult_t empty_call(ncclComm_t handle, ncclDataType_t type = ncclFloat32) {
  return ncclAllReduce(nullptr, nullptr, 0, type, ncclSum, handle, nullptr);
}

TEST_ON_BOTH(NonBlocking, InitGoesOnInTheBackground) {
  run_processes(memory, 2, [](Rank &rank) {
    Device &device = rank.device();
    ncclUniqueId id = rank.fresh_id();
    if (rank.is_last()) rank.await(1);
    ncclComm_t handle = start_init(device, id, 2, rank.number());
    if (!rank.is_last()) {
      int count = 0;
      EXPECT_EQ(state_of(handle), ncclInProgress);
      EXPECT_INVALID(ncclCommCount(handle, &count));
      expect_reported(rank, {"ncclInProgress"});
      EXPECT_INVALID(empty_call(handle));
      EXPECT_INVALID(ncclCommDestroy(handle));
      rank.post();
    }
    EXPECT_OK(settled(handle));
    Comm comm(device, handle, 2, rank.number());
    check(comm, {1000});
    EXPECT_EQ(ncclCommFinalize(handle), ncclInProgress);
    EXPECT_OK(settled(handle));
  });
}

TEST(HostNonBlocking, OneThreadNeedsNoGroupButMayUseOne) {
  run_alone(Memory::host, [](Rank &rank) {
    Devices devices = open_devices(Memory::host, 3);
    ncclConfig_t config = non_blocking();
    for (bool grouped : {false, true}) {
      ncclUniqueId id = rank.fresh_id();
      ncclComm_t handles[3];
      if (grouped) ncclGroupStart();
      for (int i = 0; i < 3; i++) {
        EXPECT_EQ(ncclCommInitRankConfig(&handles[i], 3, id, i, &config),
                  grouped ? ncclSuccess : ncclInProgress);
      }
      EXPECT_EQ(grouped ? ncclGroupEnd() : ncclInProgress, ncclInProgress);
      Comms comms;
      for (int i = 0; i < 3; i++) {
        EXPECT_OK(settled(handles[i]));
        comms.emplace_back(*devices[i], handles[i], 3, i);
      }
      check_in_group(comms, {1000});
      // Destroy waits for a Finalize that nobody has polled.
      for (ncclComm_t handle : handles) EXPECT_EQ(ncclCommFinalize(handle), ncclInProgress);
    }
  });
}

TEST(HostNonBlocking, VariableBeatsTheConfig) {
  run_alone(Memory::host, [](Rank &rank) {
    ncclComm_t handle = nullptr;
    rank.configure("NCCL_COMM_BLOCKING", "0");
    EXPECT_EQ(ncclCommInitRank(&handle, 1, rank.fresh_id(), 0), ncclInProgress);
    EXPECT_OK(ncclCommAbort(handle));
    rank.configure("NCCL_COMM_BLOCKING", "1");
    ncclConfig_t config = non_blocking();
    Comm comm(rank, &config);
  });
}

TEST(HostNonBlocking, FailuresBecomeTheState) {
  run_processes(Memory::host, 2, [](Rank &rank) {
    ncclComm_t handle = init_non_blocking(rank);
    EXPECT_INVALID(empty_call(handle, ncclNumTypes));
    EXPECT_INVALID(state_of(handle));
    EXPECT_INVALID(empty_call(handle));
    expect_reported(rank, {"already failed", "datatype"});
    EXPECT_OK(ncclGroupStart());
    EXPECT_INVALID(ncclCommFinalize(handle));
    EXPECT_INVALID(ncclGroupEnd());
    expect_reported(rank, {"ncclCommFinalize", "already failed", "datatype"});
    EXPECT_INVALID(ncclCommDestroy(handle));
    expect_reported(rank, {"ncclCommDestroy", "already failed", "datatype"});
    EXPECT_OK(ncclCommAbort(handle));

    rank.configure("NCCL_PROTO", rank.is_last() ? "LL" : "Simple");
    handle = start_init(rank.device(), rank.fresh_id(), 2, rank.number());
    EXPECT_MISUSE(settled(handle));
    expect_reported(rank, {"NCCL_PROTO"});
    int count = 0;
    EXPECT_MISUSE(ncclCommCount(handle, &count));
    EXPECT_MISUSE(ncclCommDestroy(handle));
    EXPECT_OK(ncclCommAbort(handle));
  });
}

TEST(HostNonBlocking, GroupCannotManageBothKinds) {
  run_alone(Memory::host, [](Rank &rank) {
    ncclConfig_t config = non_blocking();
    ncclComm_t handles[2] = {};
    EXPECT_OK(ncclGroupStart());
    EXPECT_OK(ncclCommInitRankConfig(&handles[0], 1, rank.fresh_id(), 0, &config));
    EXPECT_INVALID(ncclCommInitRank(&handles[1], 1, rank.fresh_id(), 0));
    EXPECT_INVALID(ncclGroupEnd());
    EXPECT_TRUE(handles[0] == nullptr && handles[1] == nullptr);

    handles[0] = init_non_blocking(rank);
    EXPECT_OK(ncclCommInitRank(&handles[1], 1, rank.fresh_id(), 0));
    EXPECT_OK(ncclGroupStart());
    for (ncclComm_t handle : handles) EXPECT_OK(empty_call(handle));
    for (ncclComm_t handle : handles) EXPECT_OK(ncclCommDestroy(handle));
    EXPECT_OK(ncclGroupEnd());
  });
}

// Rank 2 never comes.
TEST_ON_BOTH(AbortInit, OthersAreTold) {
  run_processes(memory, 2, [](Rank &rank) {
    Device &device = rank.device();
    ncclComm_t handle = start_init(device, rank.fresh_id(), 3, rank.number());
    if (!rank.is_last()) {
      EXPECT_EQ(settled(handle), ncclRemoteError);
      expect_reported(rank, {"rank 1", "ncclCommAbort"});
    } else {
      sleep_seconds(0.1);
    }
    EXPECT_OK(ncclCommAbort(handle));
    if (rank.is_last()) {
      EXPECT_EQ(rank.take_stderr(), "");
    }
  });
}

TEST(HostAbortInit, AtAnyMomentLeavesNothing) {
  run_processes(Memory::host, 2, [](Rank &rank) {
    Comm(rank).destroy();
    Belongings belongings;
    for (int round = 0; round < 60; round++) {
      ncclComm_t handle = start_init(rank.device(), rank.fresh_id(), 2, rank.number());
      if (round % 2 == rank.number()) {
        sleep_seconds(round * 50e-6);
      } else {
        EXPECT_NE(settled(handle), ncclInProgress);
      }
      EXPECT_OK(ncclCommAbort(handle));
    }
    EXPECT_TRUE(belongings.have_not_grown());
  });
}

// Rank 0 never comes, so that under NCCL_COMM_ID there is not even a meeting point.
TEST(HostAbortInit, ReleasesABlockedThread) {
  run_alone(Memory::host, [](Rank &rank) {
    ReservedPort port;
    rank.configure("NCCL_COMM_ID", port.address());
    ncclUniqueId id = rank.fresh_id();
    ncclComm_t handle = nullptr;
    std::thread blocked([&] { EXPECT_NE(ncclCommInitRank(&handle, 2, id, 1), ncclSuccess); });
    EXPECT_TRUE(eventually([&] { return __atomic_load_n(&handle, __ATOMIC_ACQUIRE) != nullptr; }));
    sleep_seconds(0.05);
    EXPECT_OK(ncclCommAbort(__atomic_load_n(&handle, __ATOMIC_ACQUIRE)));
    blocked.join();
    EXPECT_EQ(handle, nullptr);
  });
}

TEST(HostScalable, SpareIdsAreClosed) {
  run_processes(Memory::host, 3, [](Rank &rank) {
    Comm(rank).destroy();
    size_t threads = count_entries("/proc/self/task");
    ncclUniqueId ids[3] = {rank.fresh_id(), rank.fresh_id(), rank.fresh_id()};
    ncclComm_t handle = nullptr;
    ncclUniqueId spoiled = rank.fresh_id();
    for (int count : {0, 4})
      EXPECT_INVALID(ncclCommInitRankScalable(&handle, 3, rank.number(), count, &spoiled, nullptr));
    EXPECT_INVALID(ncclCommInitRankScalable(&handle, 3, rank.number(), 3, nullptr, nullptr));
    EXPECT_OK(ncclCommInitRankScalable(&handle, 3, rank.number(), 3, ids, nullptr));
    Comm comm(rank.device(), handle, 3, rank.number());
    check(comm, {1000});
    comm.destroy();
    EXPECT_TRUE(eventually([&] { return count_entries("/proc/self/task") <= threads; }));

    ids[0] = ids[1] = rank.fresh_id();
    EXPECT_MISUSE(
        ncclCommInitRankScalable(&handle, 3, rank.number(), rank.is_last() ? 2 : 1, ids, nullptr));
    expect_reported(rank, {"rank 2", "nId=2", "nId=1"});
  });
}

TEST(HostEnding, MistakesHaveNcclsCodes) {
  run_alone(Memory::host, [](Rank &rank) {
    EXPECT_OK(ncclCommFinalize(nullptr));
    EXPECT_OK(ncclCommRevoke(nullptr, 0));
    Comm finalized(rank);
    Comm revoked(rank);
    EXPECT_INVALID(ncclCommRevoke(revoked.handle(), 1));
    EXPECT_OK(ncclCommFinalize(finalized.handle()));
    EXPECT_OK(ncclCommRevoke(revoked.handle(), NCCL_REVOKE_DEFAULT));
    for (Comm *comm : {&finalized, &revoked}) {
      EXPECT_INVALID(ncclCommFinalize(comm->handle()));
      EXPECT_INVALID(ncclCommRevoke(comm->handle(), 0));
      EXPECT_MISUSE(empty_call(comm->handle()));
      expect_reported(rank, {comm == &revoked ? "revoked" : "finalized"});
      EXPECT_OK(comm->async_error());
    }
  });
}

TEST(HostEnding, FailedGroupDropsAllButAbort) {
  run_alone(Memory::host, [](Rank &rank) {
    Comm kept(rank);
    size_t threads = count_entries("/proc/self/task");
    Comm aborted(rank);
    EXPECT_OK(ncclGroupStart());
    EXPECT_OK(ncclCommRevoke(kept.handle(), 0));
    EXPECT_OK(ncclCommDestroy(kept.handle()));
    EXPECT_OK(empty_call(aborted.handle()));
    aborted.abort();
    EXPECT_INVALID(empty_call(nullptr));
    EXPECT_INVALID(ncclGroupEnd());
    check(kept, {1000});
    EXPECT_TRUE(eventually([&] { return count_entries("/proc/self/task") <= threads; }));
  });
}

TEST_ON_BOTH(Ending, GroupFinalizesAndDestroysAfterItsCalls) {
  run_alone(memory, [](Rank &rank) {
    Devices devices = open_devices(rank.memory(), 2);
    Comms comms = init_all(devices);
    Calls calls = make_calls(comms, {100000});
    EXPECT_OK(ncclGroupStart());
    for (Comm &comm : comms) EXPECT_OK(ncclCommFinalize(comm.handle()));
    for (Call &call : calls) EXPECT_OK(call.issue());
    EXPECT_OK(ncclGroupEnd());
    for (const auto &device : devices) EXPECT_EQ(device->state(0), StreamState::idle);
    expect_all_exact(calls);
    EXPECT_OK(ncclGroupStart());
    for (Comm &comm : comms) comm.destroy();
    EXPECT_OK(ncclGroupEnd());
  });
}

TEST(GpuEnding, HungCallBlocksOnlyItsOwnDestroyUntilAbort) {
  SKIP_WITHOUT_GPU();
  run_processes(Memory::gpu, 2, [](Rank &rank) {
    Comm hung(rank);
    Comm idle(rank);
    if (rank.number() == 0) {
      HangingCall hanging(hung);
      idle.destroy();
      ncclComm_t handle = hung.handle();
      std::thread destroyer([&] { EXPECT_MISUSE(ncclCommDestroy(handle)); });
      sleep_seconds(0.2);
      hung.abort();
      destroyer.join();
      hanging.expect_released();
    }
    rank.barrier();
  });
}

TEST(GpuEnding, GraphOutlivesAnAbort) {
  SKIP_WITHOUT_GPU();
  run_processes(Memory::gpu, 2, [](Rank &rank) {
    Device &device = rank.device();
    Comm comm(rank);
    Call call(comm, {100000});
    std::function<void()> replay = device.capture([&] { EXPECT_OK(call.issue()); });
    comm.abort();
    if (rank.number() == 0) replay();
    EXPECT_TRUE(eventually([&] { return device.state(0) != StreamState::busy; }));
    EXPECT_EQ(device.state(0), StreamState::idle) << "the replay touched freed memory";
  });
}

TEST_ON_BOTH(Revoke, ReleasesCallsAndLeavesSplit) {
  run_processes(memory, 2, [](Rank &rank) {
    for_each_transport(rank, [&](Transport) {
      Comm comm(rank);
      if (rank.number() == 0) {
        HangingCall hanging(comm);
        EXPECT_OK(ncclCommRevoke(comm.handle(), 0));
        hanging.expect_released();
      }
      rank.barrier();
      if (rank.number() == 1) {
        EXPECT_OK(ncclCommRevoke(comm.handle(), 0));
      }
      EXPECT_OK(comm.async_error());
      ncclComm_t handle = nullptr;
      EXPECT_OK(ncclCommSplit(comm.handle(), 0, 0, &handle, nullptr));
      Comm child(rank.device(), handle, 2, rank.number());
      check(child, {1000});
    });
  });
}

TEST(HostRevoke, PeerThatStillWaitsIsTold) {
  run_processes(Memory::host, 2, [](Rank &rank) {
    for_each_transport(rank, [&](Transport) {
      for (bool revokes : {true, false}) {
        Comm comm(rank);
        if (rank.is_last()) {
          EXPECT_OK(revokes ? ncclCommRevoke(comm.handle(), 0) : ncclCommFinalize(comm.handle()));
        } else {
          EXPECT_EQ(Call(comm, {1000}).issue(), ncclRemoteError);
          expect_reported(rank, {"rank 1", revokes ? "revoked" : "finalized"});
          comm.abort();
        }
        rank.barrier();
      }
    });
  });
}

// PyTorch's abort comes from another thread, in a group.
TEST_ON_BOTH(PyTorch, AbortWithHungCalls) {
  run_processes(memory, 2, [](Rank &rank) {
    Comm first(rank.device(), init_non_blocking(rank), 2, rank.number());
    std::unique_ptr<Device> other_stream = open_device(rank.memory(), rank.number());
    Comm second(*other_stream, rank.fresh_id(), 2, rank.number());
    if (rank.number() == 0) {
      void *registration = nullptr;
      EXPECT_OK(ncclCommRegister(first.handle(), rank.device().memory(0), 4096, &registration));
      HangingCall one(first);
      HangingCall other(second);
      EXPECT_OK(first.async_error());
      std::thread([&] {
        EXPECT_OK(ncclGroupStart());
        EXPECT_OK(ncclCommDeregister(first.handle(), registration));
        second.abort();
        first.abort();
        EXPECT_OK(ncclGroupEnd());
      }).join();
      one.expect_released();
      other.expect_released();
    }
    rank.barrier();
  });
}

// Its watchdog polls all the while.
TEST_ON_BOTH(PyTorch, CleanShutdown) {
  run_processes(memory, 3, [](Rank &rank) {
    for_each_transport(rank, [&](Transport) {
      Comm comm(rank.device(), init_non_blocking(rank), 3, rank.number());
      void *registration = nullptr;
      EXPECT_OK(ncclCommRegister(comm.handle(), rank.device().memory(0), 4096, &registration));
      std::atomic<bool> watches = true;
      std::thread watchdog([&] {
        for (; watches; sleep_seconds(0.001)) {
          ncclResult_t state = comm.async_error();
          EXPECT_TRUE(state == ncclSuccess || state == ncclInProgress) << ncclGetLastError(nullptr);
        }
      });
      Call call(comm, {1000001});
      EXPECT_OK(call.issue());
      EXPECT_EQ(ncclCommFinalize(comm.handle()), ncclInProgress);
      EXPECT_OK(settled(comm.handle()));
      EXPECT_EQ(rank.device().state(0), StreamState::idle) << "Finalize did not wait for the call";
      call.expect_exact();
      EXPECT_OK(ncclCommDeregister(comm.handle(), registration));
      watches = false;
      watchdog.join();
    });
    EXPECT_EQ(rank.take_stderr(), "");
  });
}

uint64_t statistic(const Comm &comm, ncclCommMemStat_t stat) {
  uint64_t value = UINT64_MAX;
  EXPECT_OK(ncclCommMemStats(comm.handle(), stat, &value));
  return value;
}

// A graph is captured before the suspension, and a message is left unreceived across it.
TEST_ON_BOTH(Suspend, GraphsAndMessagesOutlastIt) {
  run_processes(memory, 3, [](Rank &rank) {
    Device &device = rank.device();
    Comm comm(rank);
    Call call(comm, {100001});
    std::function<void()> replay = device.capture([&] { EXPECT_OK(call.issue()); });
    size_t message = device.lease(1000);
    for (int round = 1; round <= 2; round++) {
      memset(device.mirror(message), rank.number() == 0 ? round : 0, 1000);
      device.upload(message, 1000);
      if (rank.number() == 0) {
        EXPECT_OK(
            ncclSend(device.memory(message), 1000, ncclUint8, 1, comm.handle(), device.stream(0)));
      }
      EXPECT_OK(ncclCommSuspend(comm.handle(), NCCL_SUSPEND_MEM));
      EXPECT_EQ(statistic(comm, ncclStatGpuMemSuspended), 1U);
      EXPECT_MISUSE(empty_call(comm.handle()));
      EXPECT_MISUSE(ncclCommSuspend(comm.handle(), NCCL_SUSPEND_MEM));
      EXPECT_OK(ncclCommResume(comm.handle()));
      EXPECT_EQ(statistic(comm, ncclStatGpuMemSuspended), 0U);
      if (rank.number() == 1) {
        EXPECT_OK(
            ncclRecv(device.memory(message), 1000, ncclUint8, 0, comm.handle(), device.stream(0)));
        comm.finish();
        device.download(message, 1000);
        EXPECT_EQ(std::count(device.mirror(message), device.mirror(message + 1000), round), 1000);
      }
      call.fill(round);
      replay();
      call.expect_exact();
    }
    device.release();
    EXPECT_MISUSE(ncclCommResume(comm.handle()));
    EXPECT_INVALID(ncclCommSuspend(comm.handle(), 2));
    EXPECT_INVALID(ncclCommMemStats(comm.handle(), ncclStatGpuMemTotal, nullptr));
    EXPECT_EQ(statistic(comm, ncclStatGpuMemSuspend) > 0, device.is_gpu());
    EXPECT_EQ(statistic(comm, ncclStatGpuMemTotal),
              statistic(comm, ncclStatGpuMemSuspend) + statistic(comm, ncclStatGpuMemPersist));
    EXPECT_OK(ncclCommSuspend(comm.handle(), NCCL_SUSPEND_MEM));
  });
}

TEST(GpuSuspend, ReleasesWhatMemStatsSays) {
  SKIP_WITHOUT_GPU();
  run_alone(Memory::gpu, [](Rank &) {
    Devices devices = open_devices(Memory::gpu, 2);
    Comms comms = init_all(devices);
    check_in_group(comms, {1000});
    int64_t before = devices[0]->free_bytes();
    int64_t promised = 0;
    EXPECT_OK(ncclGroupStart());
    for (Comm &comm : comms) {
      if (comm.device().number() == devices[0]->number())
        promised += static_cast<int64_t>(statistic(comm, ncclStatGpuMemSuspend));
      EXPECT_OK(ncclCommSuspend(comm.handle(), NCCL_SUSPEND_MEM));
    }
    EXPECT_OK(ncclGroupEnd());
    EXPECT_GE(devices[0]->free_bytes() - before, promised * 9 / 10)
        << "or is another program on this GPU?";
    EXPECT_OK(ncclGroupStart());
    for (Comm &comm : comms) EXPECT_OK(ncclCommResume(comm.handle()));
    EXPECT_OK(ncclGroupEnd());
    check_in_group(comms, {1000001});
  });
}

float estimate(const std::function<void()> &calls) {
  ncclSimInfo_t info = NCCL_SIM_INFO_INITIALIZER;
  EXPECT_OK(ncclGroupStart());
  calls();
  EXPECT_OK(ncclGroupSimulateEnd(&info));
  return info.estimatedTime;
}

// Only one rank simulates, so the last call shows that nothing was issued.
TEST(HostSimulate, EstimatesAndDiscards) {
  run_processes(Memory::host, 2, [](Rank &rank) {
    Comm comm(rank);
    Call small(comm, {10});
    Call large(comm, {1000000});
    if (rank.is_last()) {
      float brief = estimate([&] { EXPECT_OK(small.issue()); });
      float lengthy = estimate([&] { EXPECT_OK(large.issue()); });
      EXPECT_EQ(estimate([] {}), 0);
      EXPECT_GT(brief, 0);
      EXPECT_GT(lengthy, 10 * brief);
      EXPECT_GT(estimate([&] { large.issue(), large.issue(); }), lengthy);
      EXPECT_GT(
          estimate([&] { ncclSend(large.send(), 1000, ncclInt8, 0, comm.handle(), nullptr); }), 0);

      ncclSimInfo_t info = NCCL_SIM_INFO_INITIALIZER;
      EXPECT_MISUSE(ncclGroupSimulateEnd(&info));
      info.magic = 0;
      EXPECT_OK(ncclGroupStart());
      EXPECT_OK(small.issue());
      EXPECT_INVALID(ncclGroupSimulateEnd(&info));
      EXPECT_MISUSE(ncclGroupEnd());
      large.expect_not_run();
    }
    check(comm, {1000});
  });
}

TEST_ON_BOTH(Properties, FitTheCallersLayout) {
  run_processes(memory, 2, [](Rank &rank) {
    Comm comm(rank);
    ncclCommProperties_t properties = NCCL_COMM_PROPERTIES_INITIALIZER;
    for (size_t size : {40, 56, 152}) {
      std::vector<uint8_t> bytes(160, 0xee);
      properties.size = size;
      memcpy(bytes.data(), &properties, 16);
      EXPECT_OK(ncclCommQueryProperties(comm.handle(),
                                        reinterpret_cast<ncclCommProperties_t *>(bytes.data())));
      for (size_t i = std::min(size, sizeof properties); i < bytes.size(); i++)
        EXPECT_EQ(bytes[i], i < size ? 0 : 0xee) << "byte " << i << " of " << size;
      memcpy(&properties, bytes.data(), std::min(size, sizeof properties));
      EXPECT_EQ(properties.size, size);
      EXPECT_EQ(properties.rank, rank.number());
      EXPECT_EQ(properties.nRanks, 2);
      EXPECT_EQ(properties.cudaDev, rank.device().number());
      EXPECT_EQ(properties.nvmlDev >= 0, rank.device().is_gpu()) << "is NVML missing?";
      EXPECT_FALSE(properties.deviceApiSupport || properties.hostRmaSupport);
    }
    EXPECT_TRUE(rank.all_hold(properties.commHash));
    EXPECT_INVALID(ncclCommQueryProperties(comm.handle(), nullptr));
    properties.magic = 0;
    EXPECT_MISUSE(ncclCommQueryProperties(comm.handle(), &properties));
  });
}

}  // namespace

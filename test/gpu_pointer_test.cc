// The kinds of pointer that a GPU rank is given: those that must work, and those that cannot.
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <sys/mman.h>

#include <numeric>

#include "support/call.h"

#define EXPECT_CUDA(call) EXPECT_EQ(static_cast<int>(call), 0)
#define DRIVER(name) reinterpret_cast<decltype(&(name))>(dlsym(driver(), #name))

namespace {

using Values = std::vector<int32_t>;

constexpr size_t kCount = 300007;
constexpr size_t kBytes = kCount * sizeof(int32_t);
constexpr size_t kPiece = size_t{2} << 20;

void *driver() {
  static void *const library = dlopen("libcuda.so.1", RTLD_NOW);
  return library;
}

template <typename Allocate>
int32_t *obtain(Allocate allocate) {
  void *memory = nullptr;
  EXPECT_CUDA(allocate(&memory));
  return static_cast<int32_t *>(memory);
}

int32_t *device_memory(size_t bytes = kBytes) {
  return obtain([&](void **memory) { return cudaMalloc(memory, bytes); });
}

// Like one of PyTorch's expandable segments: 'x' is a piece that is mapped, and '.' one that is
// not.
int32_t *segment(const std::string &pieces, int device) {
  CUmemAllocationProp properties{};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
  properties.location = {CU_MEM_LOCATION_TYPE_DEVICE, device};
  CUmemAccessDesc access{properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  CUdeviceptr start = 0;
  EXPECT_CUDA(DRIVER(cuMemAddressReserve)(&start, pieces.size() * kPiece, 0, 0, 0));
  for (size_t i = 0; i < pieces.size(); i++) {
    if (pieces[i] != 'x') continue;
    CUmemGenericAllocationHandle handle = 0;
    EXPECT_CUDA(DRIVER(cuMemCreate)(&handle, kPiece, &properties, 0));
    EXPECT_CUDA(DRIVER(cuMemMap)(start + i * kPiece, kPiece, 0, handle, 0));
    EXPECT_CUDA(DRIVER(cuMemSetAccess)(start + i * kPiece, kPiece, &access, 1));
  }
  return reinterpret_cast<int32_t *>(start);
}

Values counting(size_t count, int32_t first) {
  Values values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

// Of two ranks that count from `first` and from `first` + 1.
Values sums(size_t count, int32_t first) {
  Values values = counting(count, first);
  for (int32_t &value : values) value = 2 * value + 1;
  return values;
}

ncclResult_t sum(const Comm &comm, const void *send, void *receive, size_t count = kCount) {
  return ncclAllReduce(send, receive, count, ncclInt32, ncclSum, comm.handle(),
                       comm.device().stream(0));
}

void copy(const Comm &comm, void *target, const void *source, size_t bytes) {
  EXPECT_CUDA(cudaMemcpyAsync(target, source, bytes, cudaMemcpyDefault, comm.device().stream(0)));
  comm.finish();
}

void check_sum(Comm &comm, int32_t *send, int32_t *receive, size_t count = kCount) {
  auto first = static_cast<int32_t>(comm.next_seed());
  Values values = counting(count, first + comm.rank());
  copy(comm, send, values.data(), count * sizeof *send);
  EXPECT_OK(sum(comm, send, receive, count));
  comm.finish();
  copy(comm, values.data(), receive, count * sizeof *send);
  EXPECT_TRUE(values == sums(count, first));
}

void expect_refused(Rank &rank, ncclResult_t result, const std::vector<std::string> &phrases) {
  EXPECT_EQ(result, ncclInvalidArgument);
  expect_reported(rank, phrases);
}

void run_pair(const std::function<void(Rank &, Comm &)> &body) {
  SKIP_WITHOUT_GPU();
  run_processes(Memory::gpu, 2, [&](Rank &rank) {
    Comm comm(rank);
    body(rank, comm);
  });
}

TEST(GpuPointers, EveryPairOfKindsWorks) {
  run_pair([](Rank &, Comm &comm) {
    Values pageable(kCount + 1);
    Values half_pinned(kCount);
    EXPECT_CUDA(cudaHostRegister(half_pinned.data(), kBytes / 2, cudaHostRegisterDefault));
    cudaStream_t stream = comm.device().stream(0);
    const std::vector<std::pair<std::string, int32_t *>> kinds = {
        {"device", device_memory()},
        {"pageable", pageable.data() + 1},
        {"pinned", obtain([](void **memory) { return cudaMallocHost(memory, kBytes); })},
        {"managed", obtain([](void **memory) { return cudaMallocManaged(memory, kBytes); })},
        {"pooled", obtain([&](void **memory) { return cudaMallocAsync(memory, kBytes, stream); })},
        {"two pieces", segment("xx.", comm.device().number()) + kPiece / 4 - 1001},
    };
    for (const auto &send : kinds) {
      for (const auto &receive : kinds) {
        SCOPED_TRACE("from " + send.first + " to " + receive.first);
        check_sum(comm, send.second, receive.second);
      }
    }
    std::iota(half_pinned.begin(), half_pinned.end(), comm.rank());
    EXPECT_OK(sum(comm, half_pinned.data(), half_pinned.data()));
    comm.finish();
    EXPECT_TRUE(half_pinned == sums(kCount, 0));
    EXPECT_CUDA(cudaHostUnregister(half_pinned.data()));
  });
}

TEST(GpuPointers, PageableIsStagedInStreamOrderWithoutWaiting) {
  run_pair([](Rank &rank, Comm &comm) {
    Values first = counting(kCount, rank.number());
    Values second(kCount);
    Values larger = counting(8 * kCount, rank.number());
    if (rank.is_last()) rank.await(1);
    EXPECT_OK(sum(comm, first.data(), second.data()));
    EXPECT_OK(sum(comm, second.data(), first.data()));
    EXPECT_OK(sum(comm, larger.data(), larger.data(), larger.size()));
    rank.post();
    comm.finish();
    EXPECT_TRUE(second == sums(kCount, 0));
    for (int32_t &value : second) value *= 2;
    EXPECT_TRUE(first == second);
    EXPECT_TRUE(larger == sums(larger.size(), 0));
  });
}

TEST(GpuPointers, PageableInPlaceAndInAGroup) {
  run_pair([](Rank &rank, Comm &comm) {
    cudaStream_t stream = comm.device().stream(0);
    size_t own = kCount * rank.number();
    int peer = 1 - rank.number();
    Values gathered(2 * kCount, -1);
    std::iota(&gathered[own], &gathered[own] + kCount, own);
    Values scattered = counting(2 * kCount, rank.number());
    Values expected = scattered;
    std::copy_n(&sums(2 * kCount, 0)[own], kCount, &expected[own]);
    const Values sent = counting(kCount, rank.number());
    Values received(kCount);
    EXPECT_OK(ncclGroupStart());
    EXPECT_OK(
        ncclAllGather(&gathered[own], gathered.data(), kCount, ncclInt32, comm.handle(), stream));
    EXPECT_OK(ncclReduceScatter(scattered.data(), &scattered[own], kCount, ncclInt32, ncclSum,
                                comm.handle(), stream));
    EXPECT_OK(ncclSend(sent.data(), kCount, ncclInt32, peer, comm.handle(), stream));
    EXPECT_OK(ncclRecv(received.data(), kCount, ncclInt32, peer, comm.handle(), stream));
    EXPECT_OK(ncclGroupEnd());
    comm.finish();
    EXPECT_TRUE(gathered == counting(2 * kCount, 0));
    EXPECT_TRUE(scattered == expected);
    EXPECT_TRUE(received == counting(kCount, peer));
  });
}

TEST(GpuPointers, WhatCannotWorkIsRefusedByName) {
  run_pair([](Rank &rank, Comm &comm) {
    constexpr size_t kWide = 3 * kPiece / sizeof(int32_t);
    int32_t *good = device_memory(3 * kPiece);
    int32_t *holed = segment("x.x", comm.device().number());
    int32_t *freed = device_memory(64 << 20);
    EXPECT_CUDA(cudaFree(freed));
    auto *host = static_cast<char *>(
        mmap(nullptr, 3 * kPiece, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    ASSERT_EQ(mprotect(host + kPiece, kPiece, PROT_NONE), 0);

    expect_refused(rank, sum(comm, freed, good), {"sendbuff", "freed"});
    expect_refused(rank, sum(comm, good, good, size_t{1} << 36), {"sendbuff", "ends before"});
    expect_refused(rank, sum(comm, good, holed, kWide), {"recvbuff", std::to_string(kPiece)});
    expect_refused(rank, sum(comm, good, holed + kWide / 3), {"recvbuff"});
    expect_refused(rank, sum(comm, host, good, kWide), {"sendbuff", std::to_string(kPiece)});
    expect_refused(rank, sum(comm, host + kPiece, good), {"sendbuff"});
    expect_refused(rank, sum(comm, good, host), {"recvbuff", "writable"});
    check_sum(comm, good, holed);
  });
}

TEST(GpuPointers, AnotherGpusMemoryIsRefused) {
  if (gpu_count() < 2) GTEST_SKIP() << "needs two GPUs";
  run_alone(Memory::gpu, [](Rank &rank) {
    Comm comm(rank);
    int32_t *good = device_memory();
    EXPECT_CUDA(cudaSetDevice(1));
    expect_refused(rank, sum(comm, device_memory(), good), {"sendbuff", "GPU 1"});
    expect_refused(rank, sum(comm, good, segment("x", 1)), {"recvbuff", "GPU 1"});
    check(comm, {1001});
  });
}

TEST(GpuPointers, CaptureRefusesOnlyPageableMemory) {
  run_pair([](Rank &rank, Comm &comm) {
    cudaStream_t stream = comm.device().stream(0);
    int32_t *pinned = obtain([](void **memory) { return cudaMallocHost(memory, kBytes); });
    Values pageable(kCount);
    int reads_pageable = 0;
    EXPECT_CUDA(cudaDeviceGetAttribute(&reads_pageable,
                                       cudaDevAttrPageableMemoryAccessUsesHostPageTables,
                                       comm.device().number()));
    std::function<void()> replay = comm.device().capture([&] {
      int32_t *pooled =
          obtain([&](void **memory) { return cudaMallocAsync(memory, kBytes, stream); });
      if (!reads_pageable) {
        expect_refused(rank, sum(comm, pooled, pageable.data()), {"recvbuff", "pageable"});
      }
      EXPECT_OK(sum(comm, pinned, pooled));
      EXPECT_CUDA(cudaMemcpyAsync(pinned, pooled, kBytes, cudaMemcpyDefault, stream));
      EXPECT_CUDA(cudaFreeAsync(pooled, stream));
    });
    for (int32_t first : {0, 7}) {
      std::iota(pinned, pinned + kCount, first + rank.number());
      replay();
      comm.finish();
      EXPECT_TRUE(Values(pinned, pinned + kCount) == sums(kCount, first));
    }
  });
}

TEST(GpuWindow, MaySpanAllocations) {
  SKIP_WITHOUT_GPU();
  run_processes(Memory::gpu, 2, [](Rank &rank) {
    rank.start_log("REG");
    Comm comm(rank);
    int32_t *values = segment("xxx.", comm.device().number()) + 1024 * (1 + rank.number());
    size_t count = 2 * kPiece / sizeof *values;
    ncclWindow_t window = nullptr;
    EXPECT_OK(ncclCommWindowRegister(comm.handle(), values, count * sizeof *values, &window, 0));
    EXPECT_TRUE(mentions(rank.take_log(), {"mapped by all ranks"}));
    check_sum(comm, values, values, count);
    EXPECT_OK(ncclCommWindowDeregister(comm.handle(), window));
  });
}

}  // namespace

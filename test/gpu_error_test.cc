// CUDA errors name the driver's call and the GPU, say if they were there before, and reach all.
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>

#include "support/init.h"

namespace {

const Phrases kOlderError = {"was there before this call", "CUDA_LAUNCH_BLOCKING=1"};

// Makes a GPU rank of a host job's process. Its buffers stay where they are.
void use_failing_driver() {
  ASSERT_NE(dlopen(build_path("lib/test/libfailing_driver.so").c_str(), RTLD_NOW), nullptr)
      << dlerror();
  set_env("LOCKSTEP_DEVICE", "");
}

void make_fail(const char *call, CUresult result) {
  set_env("FAILING_CALL", call);
  set_env("FAILING_RESULT", std::to_string(result));
}

void expect_driver_failure(const char *call, CUresult result, const Phrases &phrases) {
  SCOPED_TRACE(call);
  Noticeboard board;
  run_processes(Memory::host, 3, [&](Rank &rank) {
    board.sign_in(rank);
    ncclUniqueId id = rank.fresh_id();
    if (rank.number() == 1) {
      rlimit locked = {65536, 65536};
      ASSERT_EQ(setrlimit(RLIMIT_MEMLOCK, &locked), 0);
      use_failing_driver();
      make_fail(call, result);
    }
    expect_init_failure(rank, id, ncclUnhandledCudaError,
                        board.naming(1) + phrases + Phrases{call, std::to_string(result)});
    EXPECT_EQ(static_cast<bool>(mentions(ncclGetLastError(nullptr), kOlderError)),
              std::count(phrases.begin(), phrases.end(), kOlderError[0]) > 0);
  });
}

TEST(HostCudaError, InInitReachesAllRanks) {
  const Phrases gpu = {"on GPU 0 (0000:3B:00.0)"};
  expect_driver_failure("cuInit", CUDA_ERROR_SYSTEM_DRIVER_MISMATCH, {"LOCKSTEP_DEVICE=host"});
  expect_driver_failure("cuDevicePrimaryCtxRetain", CUDA_ERROR_DEVICE_UNAVAILABLE, gpu);
  expect_driver_failure("cuMemAlloc", CUDA_ERROR_OUT_OF_MEMORY, gpu);
  expect_driver_failure("cuMemHostRegister", CUDA_ERROR_OPERATING_SYSTEM,
                        gpu + Phrases{"RLIMIT_MEMLOCK", "65536 bytes", "ulimit -l"});
  expect_driver_failure("cuCtxGetDevice", CUDA_ERROR_LAUNCH_FAILED, gpu + kOlderError);
  expect_driver_failure("cuModuleLoadData", CUDA_ERROR_ILLEGAL_ADDRESS, gpu + kOlderError);
  expect_driver_failure("cuStreamSynchronize", CUDA_ERROR_ILLEGAL_ADDRESS,
                        gpu + Phrases{"while Lockstep waited"});
}

// `old` is one of the failing driver's variables, and `load` its answer to the kernels.
void expect_misfit(const char *old, int value, CUresult load, const Phrases &phrases) {
  Noticeboard board;
  run_processes(Memory::host, 2, [&](Rank &rank) {
    board.sign_in(rank);
    ncclUniqueId id = rank.fresh_id();
    if (rank.is_last()) {
      use_failing_driver();
      set_env(old, std::to_string(value));
      make_fail("cuModuleLoadData", load);
    }
    expect_init_failure(rank, id, ncclUnhandledCudaError, board.naming(1) + phrases);
  });
}

TEST(HostCudaError, NamesAGpuOrDriverThatIsTooOld) {
  expect_misfit("FAILING_VERSION", 12020, CUDA_SUCCESS,
                {"driver is too old", "for CUDA 12.2", "needs 12.3", "LOCKSTEP_DEVICE=host"});
  expect_misfit("FAILING_ARCHITECTURE", 70, CUDA_ERROR_NO_BINARY_FOR_GPU,
                {"GPU is too old", "Model T", "capability 7.0", "needs 7.5", "0000:3B:00.0"});
  expect_misfit("FAILING_ARCHITECTURE", 86, CUDA_ERROR_NO_BINARY_FOR_GPU,
                {"no kernels for Model T", "-DLOCKSTEP_CUDA_ARCHS=86"});
  if (CUDA_VERSION > 12030) {
    expect_misfit("FAILING_VERSION", 12030, CUDA_ERROR_UNSUPPORTED_PTX_VERSION,
                  {"driver is too old for this build", "for CUDA 12.3", "Update"});
  }
}

void expect_all_hear(Rank &rank, ncclComm_t handle, const Phrases &phrases) {
  ncclResult_t state = ncclSuccess;
  EXPECT_TRUE(eventually(
      [&] { return ncclCommGetAsyncError(handle, &state) != ncclSuccess || state != ncclSuccess; },
      2));
  EXPECT_NE(state, ncclSuccess);
  expect_reported(rank, phrases);
  rank.barrier();
  EXPECT_OK(ncclCommAbort(handle));
}

TEST(HostCudaError, InALaterCallReachesAllRanks) {
  for (const char *call : {"cuPointerGetAttributes", "cuLaunchKernelEx"}) {
    Noticeboard board;
    run_processes(Memory::host, 2, [&](Rank &rank) {
      board.sign_in(rank);
      ncclUniqueId id = rank.fresh_id();
      if (rank.is_last()) use_failing_driver();
      ncclComm_t handle = nullptr;
      EXPECT_OK(ncclCommInitRank(&handle, 2, id, rank.number()));
      rank.barrier();
      make_fail(call, CUDA_ERROR_ASSERT);
      float value = 0;
      EXPECT_NE(ncclAllReduce(&value, &value, 1, ncclFloat, ncclSum, handle, nullptr), ncclSuccess);
      expect_all_hear(rank, handle, board.naming(1) + kOlderError + Phrases{call, "GPU 0"});
    });
  }
}

ncclComm_t init_alone() {
  ncclUniqueId id;
  ncclComm_t handle = nullptr;
  EXPECT_OK(ncclGetUniqueId(&id));
  EXPECT_OK(ncclCommInitRank(&handle, 1, id, 0));
  return handle;
}

// A communicator is often freed long after its Destroy, and so after the program's reset.
void outlive_resets(const std::function<void()> &reset) {
  ncclComm_t first = init_alone();
  reset();
  EXPECT_OK(ncclCommDestroy(first));
  EXPECT_OK(ncclCommDestroy(init_alone()));
  reset();
  EXPECT_OK(ncclCommDestroy(init_alone()));
}

TEST(HostCudaError, AResetLeavesNothingThatLaterCallsTouch) {
  run_processes(Memory::host, 1, [](Rank &) {
    use_failing_driver();
    int resets = 0;
    outlive_resets([&] { set_env("FAILING_RESETS", std::to_string(++resets)); });
  });
}

TEST(GpuReset, LeavesNothingThatLaterCallsTouch) {
  SKIP_WITHOUT_GPU();
  run_processes(Memory::gpu, 1, [](Rank &) {
    ASSERT_EQ(cudaSetDevice(0), cudaSuccess);
    outlive_resets([] { EXPECT_EQ(cudaDeviceReset(), cudaSuccess); });
  });
}

#define DRIVER(name) \
  reinterpret_cast<decltype(&name)>(dlsym(dlopen("libcuda.so.1", RTLD_NOW), #name))

// Runs a kernel that stores to address 8.
void break_context(Device &device) {
  static const char kKernel[] =
      ".version 7.0\n.target sm_75\n.address_size 64\n"
      ".visible .entry stray() {\n"
      "  .reg .u64 address;\n  mov.u64 address, 8;\n  st.global.u64 [address], address;\n  "
      "ret;\n}\n";
  CUmodule module = nullptr;
  CUfunction kernel = nullptr;
  device.select();
  ASSERT_EQ(DRIVER(cuModuleLoadData)(&module, kKernel), CUDA_SUCCESS);
  ASSERT_EQ(DRIVER(cuModuleGetFunction)(&kernel, module, "stray"), CUDA_SUCCESS);
  ASSERT_EQ(DRIVER(cuLaunchKernel)(kernel, 1, 1, 1, 1, 1, 1, 0, device.stream(0), nullptr, nullptr),
            CUDA_SUCCESS);
  ASSERT_TRUE(eventually([&] { return device.state(0) == StreamState::failed; }));
}

Phrases stray_store_on(const Noticeboard &board) {
  return board.naming(1) + kOlderError +
         Phrases{"CUDA_ERROR_ILLEGAL_ADDRESS", "failed on GPU " + std::to_string(1 % gpu_count())};
}

TEST(GpuFatalCudaError, LeftByTheProgramBeforeInit) {
  SKIP_WITHOUT_GPU();
  SKIP_UNDER_MPS();
  Noticeboard board;
  run_processes(Memory::gpu, 2, [&](Rank &rank) {
    board.sign_in(rank);
    ncclUniqueId id = rank.fresh_id();
    if (rank.is_last()) break_context(rank.device());
    rank.barrier();
    expect_init_failure(rank, id, ncclUnhandledCudaError, stray_store_on(board), 5);
  });
}

TEST(GpuFatalCudaError, LeftByTheProgramBeforeACall) {
  SKIP_WITHOUT_GPU();
  SKIP_UNDER_MPS();
  Noticeboard board;
  run_processes(Memory::gpu, 2, [&](Rank &rank) {
    board.sign_in(rank);
    ncclComm_t handle = nullptr;
    ncclUniqueId id = rank.fresh_id();
    EXPECT_OK(ncclCommInitRank(&handle, 2, id, rank.number()));
    Device &device = rank.device();
    if (rank.is_last()) break_context(device);
    rank.barrier();
    ncclResult_t result = ncclAllReduce(device.memory(0), device.memory(0), 1000, ncclFloat,
                                        ncclSum, handle, device.stream(0));
    EXPECT_TRUE(!rank.is_last() || result == ncclUnhandledCudaError) << result;
    expect_all_hear(rank, handle, stray_store_on(board));
  });
}

// The program never asks the library how its call went.
TEST(GpuFatalCudaError, IsWhatASynchroniseGivesAfterADisagreement) {
  SKIP_WITHOUT_GPU();
  SKIP_UNDER_MPS();
  run_processes(Memory::gpu, 2, [](Rank &rank) {
    Comm comm(rank);
    Call call(comm, {rank.is_last() ? 1001U : 1000U});
    rank.barrier();
    double start = seconds_now();
    EXPECT_OK(call.issue());
    EXPECT_NE(cudaStreamSynchronize(comm.device().stream(0)), cudaSuccess);
    EXPECT_LT(seconds_now() - start, 20);
    EXPECT_TRUE(mentions(rank.take_stderr(), {"disagree", "count=1000", "count=1001"}));
    rank.barrier();
    _exit(0);  // the context is lost, and nothing in it can be freed
  });
}

}  // namespace

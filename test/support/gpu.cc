// The only file of the tests that calls CUDA, apart from those named gpu_*_test.cc.
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <stdexcept>
#include <string>
#include <vector>

#include "support/device.h"

namespace {

void check(cudaError_t error, const char *call) {
  if (error != cudaSuccess) {
    throw std::runtime_error(std::string(call) + ": " + cudaGetErrorString(error));
  }
}
#define CUDA_OK(call) check(call, #call)

// The driver is opened at run time, so that the tests load where there is none.
template <typename... Arguments>
void call_driver(const char *name, Arguments... arguments) {
  static void *const driver = dlopen("libcuda.so.1", RTLD_NOW);
  void *function = driver != nullptr ? dlsym(driver, name) : nullptr;
  if (function == nullptr) throw std::runtime_error(std::string("the driver lacks ") + name);
  CUresult result = reinterpret_cast<CUresult (*)(Arguments...)>(function)(arguments...);
  if (result != CUDA_SUCCESS) {
    throw std::runtime_error(std::string(name) + ": error " + std::to_string(result));
  }
}

CUcontext current_context() {
  CUcontext context = nullptr;
  call_driver("cuCtxGetCurrent", &context);
  return context;
}

// Its memory, streams and context last until the process ends: freeing them would synchronise the
// GPU under the other ranks of the process.
class Gpu : public Device {
 public:
  Gpu(int number, const DeviceOptions &options) : Device(options), number_(number) {
    if (options.own_context) {
      CUdevice device = 0;
      call_driver("cuInit", 0U);
      call_driver("cuDeviceGet", &device, number);
      call_driver("cuCtxCreate_v2", &context_, 0U, device);
    } else {
      CUDA_OK(cudaSetDevice(number));
    }
    void *memory = nullptr;
    void *mirror = nullptr;
    if (options.from_library) {
      memory = allocate_in_library(options.capacity);
    } else {
      CUDA_OK(cudaMalloc(&memory, options.capacity));
    }
    CUDA_OK(cudaMallocHost(&mirror, options.capacity));
    adopt(memory, mirror);
    streams_.resize(options.streams);
    for (cudaStream_t &stream : streams_) {
      CUDA_OK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    }
    if (!options.own_context) context_ = current_context();
  }

  int number() const override { return number_; }
  void select() override { call_driver("cuCtxSetCurrent", context_); }
  bool is_selected() const override { return current_context() == context_; }
  cudaStream_t stream(int index) const override { return streams_[index]; }

  int64_t free_bytes() override {
    select();
    size_t free = 0;
    size_t total = 0;
    CUDA_OK(cudaMemGetInfo(&free, &total));
    return static_cast<int64_t>(free);
  }

  StreamState state(int index) override {
    select();
    switch (cudaStreamQuery(streams_[index])) {
      case cudaSuccess: return StreamState::idle;
      case cudaErrorNotReady: return StreamState::busy;
      default: return StreamState::failed;
    }
  }

  void upload(size_t offset, size_t bytes) override {
    copy(memory(offset), mirror(offset), bytes, cudaMemcpyHostToDevice);
  }

  void download(size_t offset, size_t bytes) override {
    copy(mirror(offset), memory(offset), bytes, cudaMemcpyDeviceToHost);
  }

  // The global mode is the strictest: it refuses any unsafe call that the library makes meanwhile.
  std::function<void()> capture(const std::function<void()> &work) override {
    select();
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t executable = nullptr;
    CUDA_OK(cudaStreamBeginCapture(streams_[0], cudaStreamCaptureModeGlobal));
    work();
    CUDA_OK(cudaStreamEndCapture(streams_[0], &graph));
    kernels_ = count_kernels(graph);
    CUDA_OK(cudaGraphInstantiateWithFlags(&executable, graph, 0));
    CUDA_OK(cudaGraphDestroy(graph));
    std::shared_ptr<CUgraphExec_st> owner(executable, cudaGraphExecDestroy);
    return [this, owner] { CUDA_OK(cudaGraphLaunch(owner.get(), streams_[0])); };
  }

  int kernels_in_last_capture() const override { return kernels_; }

 private:
  static int count_kernels(cudaGraph_t graph) {
    size_t count = 0;
    CUDA_OK(cudaGraphGetNodes(graph, nullptr, &count));
    std::vector<cudaGraphNode_t> nodes(count);
    if (count > 0) CUDA_OK(cudaGraphGetNodes(graph, nodes.data(), &count));
    int kernels = 0;
    for (cudaGraphNode_t node : nodes) {
      cudaGraphNodeType type = cudaGraphNodeTypeEmpty;
      CUDA_OK(cudaGraphNodeGetType(node, &type));
      kernels += type == cudaGraphNodeTypeKernel;
    }
    return kernels;
  }

  void copy(void *to, const void *from, size_t bytes, cudaMemcpyKind kind) {
    select();
    CUDA_OK(cudaMemcpyAsync(to, from, bytes, kind, streams_[0]));
    CUDA_OK(cudaStreamSynchronize(streams_[0]));
  }

  int number_;
  int kernels_ = 0;
  CUcontext context_ = nullptr;
  std::vector<cudaStream_t> streams_;
};

int count_in_child() {
  pid_t child = fork();
  if (child == 0) {
    int count = 0;
    _exit(cudaGetDeviceCount(&count) == cudaSuccess ? count : 0);
  }
  int status = 0;
  if (child < 0 || waitpid(child, &status, 0) != child || !WIFEXITED(status)) {
    throw std::runtime_error("could not count the GPUs");
  }
  return WEXITSTATUS(status);
}

}  // namespace

int gpu_count() {
  static const int count = count_in_child();
  return count;
}

std::unique_ptr<Device> open_gpu(int rank, const DeviceOptions &options) {
  int count = gpu_count();
  if (count == 0) throw std::logic_error("there is no GPU");
  return std::make_unique<Gpu>(rank % count, options);
}

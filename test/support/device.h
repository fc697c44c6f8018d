// Where a rank keeps its buffers. Tests see host memory and a GPU through this one interface.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "nccl.h"

enum class Memory : uint8_t { host, gpu };

enum class StreamState : uint8_t { idle, busy, failed };

struct DeviceOptions {
  size_t capacity = size_t{32} << 20;
  bool own_context = false;  // from cuCtxCreate, in place of the GPU's primary context
  int streams = 1;  // few, because streams beyond the hardware's queues wait for each other
  bool from_library = false;  // the memory comes from ncclMemAlloc
};

// All memory is allocated at the start, because allocating synchronises a GPU, on which a peer's
// kernel may be waiting for this rank. Tests read and write a host mirror of that memory.
// The defaults are those of host memory, which is its own mirror and has no streams.
class Device {
 public:
  Device(const Device &) = delete;
  Device &operator=(const Device &) = delete;
  virtual ~Device() = default;

  bool is_gpu() const { return number() >= 0; }
  virtual int number() const { return -1; }

  // Makes this device's context the calling thread's.
  virtual void select() {}
  virtual bool is_selected() const { return true; }

  // What no process uses of a GPU's memory.
  virtual int64_t free_bytes() { return 0; }

  // All are non-blocking.
  int streams() const { return stream_count_; }
  virtual cudaStream_t stream(int /*index*/) const { return nullptr; }
  virtual StreamState state(int /*index*/) { return StreamState::idle; }

  // Both are complete when they return.
  virtual void upload(size_t /*offset*/, size_t /*bytes*/) {}
  virtual void download(size_t /*offset*/, size_t /*bytes*/) {}

  // Records what `work` puts on stream 0, and returns a function that replays it there.
  virtual std::function<void()> capture(const std::function<void()> &work) { return work; }
  virtual int kernels_in_last_capture() const { return 0; }

  uint8_t *memory(size_t offset) const { return memory_ + offset; }
  uint8_t *mirror(size_t offset) const { return mirror_ + offset; }

  // Returns an aligned offset. The space is used again once every lease has been released.
  size_t lease(size_t bytes);
  void release();
  size_t leased() const { return used_; }

  static constexpr size_t kAlignment = 256;
  static size_t align(size_t bytes) { return (bytes + kAlignment - 1) / kAlignment * kAlignment; }

 protected:
  explicit Device(const DeviceOptions &options)
      : capacity_(options.capacity), stream_count_(options.streams) {}
  void adopt(void *memory, void *mirror);
  static void *allocate_in_library(size_t bytes);

 private:
  uint8_t *memory_ = nullptr;
  uint8_t *mirror_ = nullptr;
  size_t capacity_;
  int stream_count_;
  size_t used_ = 0;
  int leases_ = 0;
};

// Rank i gets GPU i modulo the number of GPUs, and is left selected.
std::unique_ptr<Device> open_device(Memory memory, int rank, const DeviceOptions &options = {});
std::unique_ptr<Device> open_gpu(int rank, const DeviceOptions &options);

// Asks in a child process, since a process that has started CUDA cannot fork ranks that use it.
int gpu_count();

bool under_mps();

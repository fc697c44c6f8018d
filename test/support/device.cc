#include "support/device.h"

#include <sys/mman.h>

#include <cstdlib>
#include <stdexcept>

namespace {

// Page faults would take most of the time of a test on gigabytes.
void *allocate(size_t bytes) {
  constexpr size_t kHugePage = size_t{2} << 20;
  void *block = nullptr;
  if (posix_memalign(&block, kHugePage, bytes) != 0) return nullptr;
  if (bytes >= 512 * kHugePage) madvise(block, bytes, MADV_HUGEPAGE);
  return block;
}

class HostDevice : public Device {
 public:
  explicit HostDevice(const DeviceOptions &options)
      : Device(options), from_library_(options.from_library) {
    void *block =
        from_library_ ? allocate_in_library(options.capacity) : allocate(options.capacity);
    if (block == nullptr) throw std::bad_alloc();
    adopt(block, block);
  }
  ~HostDevice() override { from_library_ ? (void)ncclMemFree(memory(0)) : std::free(memory(0)); }

 private:
  bool from_library_;
};

}  // namespace

void Device::adopt(void *memory, void *mirror) {
  memory_ = static_cast<uint8_t *>(memory);
  mirror_ = static_cast<uint8_t *>(mirror);
}

void *Device::allocate_in_library(size_t bytes) {
  void *memory = nullptr;
  if (ncclMemAlloc(&memory, bytes) != ncclSuccess) {
    throw std::runtime_error(ncclGetLastError(nullptr));
  }
  return memory;
}

size_t Device::lease(size_t bytes) {
  if (align(bytes) > capacity_ - used_) throw std::length_error("raise DeviceOptions::capacity");
  size_t offset = used_;
  used_ += align(bytes);
  leases_++;
  return offset;
}

void Device::release() {
  if (--leases_ == 0) used_ = 0;
}

std::unique_ptr<Device> open_device(Memory memory, int rank, const DeviceOptions &options) {
  if (memory == Memory::gpu) return open_gpu(rank, options);
  return std::make_unique<HostDevice>(options);
}

bool under_mps() {
  return std::getenv("CUDA_MPS_PIPE_DIRECTORY") != nullptr;
}

/* Where a rank's buffers live and its calls run: a GPU, or the host. Every failure is fatal. */
#pragma once

#include <nccl.h>

enum { DEVICE_HOST = -1, DEVICE_VIEW_BYTES = 4 << 20 };

typedef struct Device Device;

typedef struct {
  char name[48];
  char uuid[16];
  bool under_mps;
} DeviceIdentity;

typedef struct {
  void (*open)(Device *device, bool null_stream);
  void (*close)(Device *device);
  void (*identify)(const Device *device, DeviceIdentity *identity);
  void *(*allocate)(const Device *device, size_t bytes);
  /* This alone still works after close. */
  void (*release)(const Device *device, void *memory);
  /* Copies in stream order, from the device or from host memory, which is free again on return. */
  void (*copy)(const Device *device, void *to, const void *from, size_t bytes);
  /* Makes up to DEVICE_VIEW_BYTES readable by the CPU until the next view. No collective may be
   * pending. */
  const void *(*view)(const Device *device, const void *memory, size_t bytes);
  bool (*is_idle)(const Device *device);

  /* The rest is for GPUs only. A device holds one graph, which the next capture replaces. */
  void (*begin_capture)(Device *device);
  void (*end_capture)(Device *device);
  void (*replay)(const Device *device);
  /* Records the time, in stream order, under a number from 0 to OPTIONS_MAX_REPEATS. */
  void (*mark)(Device *device, int number);
  double (*seconds_to_next_mark)(const Device *device, int number);
} DeviceOps;

struct Device {
  const DeviceOps *ops;
  int number; /* CUDA's, or DEVICE_HOST */
  cudaStream_t stream;
  struct GpuState *gpu;
};

extern const DeviceOps device_host_ops, device_gpu_ops;

/* Makes GPU `local_rank`, modulo their number, this thread's current one, if GPUs are in use. */
void device_select(int local_rank);
void device_gpu_select(int local_rank);

Device device_open(int number, bool null_stream);

/* Fills `bytes` of device memory with copies of `period`. */
void device_fill(const Device *device, void *memory, size_t bytes, const void *period,
                 size_t period_bytes);

/* Counts the elements of device memory that differ from such a fill. */
size_t device_count_wrong(const Device *device, const void *memory, size_t bytes,
                          const void *period, size_t period_bytes, size_t element_bytes);

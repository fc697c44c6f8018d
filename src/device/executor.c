#include "device/executor.h"

#include <stdlib.h>

#include "collectives/place.h"
#include "device/arguments.h"
#include "device/fit.h"
#include "device/ledger.h"
#include "device/module.h"
#include "device/order.h"
#include "os/gpu_memory.h"

struct device {
  const struct module *module;
  struct proxy *proxy;
  bool is_far;
  struct order order;
  uint32_t *team_order; /* the place's, in GPU memory */
  size_t bytes;
  struct arguments arguments;
  struct work_batch batch;
  CUfunction checked; /* runs all tasks, unless it is NULL */
  struct ledger ledger;
};

ncclResult_t device_open(struct device **device, struct status *status, struct journal *journal) {
  struct device *made = calloc(1, sizeof *made);
  if (!made) return error_system("cannot allocate memory");
  *device = made;
  TRY(module_get(&made->module));
  TRY(order_open(&made->order, journal));
  size_t bytes = sizeof(struct link_state) * MAX_CHANNELS * MAX_PEERS;
  TRY(gpu_memory_take((void **)&made->arguments.states, bytes, &made->bytes));
  made->arguments.status = status;
  return gpu_memory_zero(made->arguments.states, bytes);
}

void device_close(struct device *device) {
  gpu_memory_release(device->arguments.states);
  gpu_memory_release(device->team_order);
  ledger_close(&device->ledger);
  order_close(&device->order);
  free(device);
}

ncclResult_t device_copy(const struct device *device, void *target, const void *source,
                         size_t bytes) {
  uint32_t pairs = (uint32_t)(bytes / sizeof(struct word_pair));
  void *parameters[] = {&target, &source, &pairs};
  CUstream stream = NULL;
  CUDA_TRY(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
  ncclResult_t result =
      module_launch(device->module, device->module->copy, 1, 8, stream, parameters);
  if (result == ncclSuccess) result = CUDA_CALL(cuStreamSynchronize, stream);
  cuda.cuStreamDestroy(stream);
  return result;
}

void device_wire(struct device *device, const struct wiring *wiring, enum fabric fabric,
                 struct proxy *proxy) {
  device->is_far = fabric != FABRIC_GPU;
  device->arguments.wiring = *wiring;
  device->proxy = proxy;
}

ncclResult_t device_check_data(struct device *device, uint32_t channels) {
  const struct wiring *wiring = &device->arguments.wiring;
  size_t shadows = (size_t)2 * channels * wiring->peers * wiring->shape.channel_stride;
  TRY(ledger_open(&device->ledger, 1, shadows, &device->bytes));
  return CUDA_CALL(cuModuleGetFunction, &device->checked, device->module->image,
                   "lockstep_checked");
}

ncclResult_t device_learn_order(struct device *device, const struct place *place) {
  if (!place->order) return ncclSuccess;
  size_t bytes = place_order_bytes(place);
  TRY(gpu_memory_take((void **)&device->team_order, bytes, &device->bytes));
  return gpu_memory_copy(device->team_order, place->order, bytes);
}

size_t device_gpu_bytes(const struct device *device) {
  return device->bytes;
}

ncclResult_t device_launch(struct device *device, const struct task *tasks, uint32_t count,
                           const struct windows_in_call *windows, cudaStream_t stream) {
  static const struct windows_in_call no_windows;
  const struct module *module = device->module;
  struct fit fit = fit_tasks(module, tasks, count, device->is_far, &device->batch);
  uint32_t calls = 0;
  for (uint32_t i = 0; i < count; i++) {
    device->batch.works[i].task.job.place.order = device->team_order;
    calls += tasks[i].calls;
  }
  CUfunction kernel = device->checked ? device->checked : fit.kernel;
  /* The driver reads only the parameters that the kernel has. */
  void *parameters[] = {
      &device->arguments, count > 1 ? (void *)&device->batch : (void *)device->batch.works,
      device->checked ? (void *)&device->ledger : (void *)(windows ? windows : &no_windows)};
  struct turn turn;
  TRY(order_before(&device->order, stream, tasks[count - 1].signature, &turn));
  device->arguments.ticket = turn.ticket;
  TRY(module_launch(module, kernel, fit.blocks, fit.warps, stream, parameters));
  if (device->proxy && turn.is_captured) proxy_expect_replays(device->proxy);
  if (device->proxy && !turn.is_captured) proxy_expect_launch(device->proxy, calls);
  return order_after(&device->order, turn);
}

struct order *device_order(struct device *device) {
  return &device->order;
}

const uint32_t *device_call_number(const struct device *device) {
  return &device->arguments.states->call;
}

bool device_is_idle(const struct device *device) {
  return order_is_idle(&device->order);
}

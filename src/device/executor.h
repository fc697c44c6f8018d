/* The GPU executor's host side. All of it runs inside gpu_enter. */
#pragma once

#include "collectives/in_place.h"
#include "collectives/plan.h"
#include "collectives/task.h"
#include "control/journal.h"
#include "os/gpu.h"
#include "protocol/status.h"
#include "transport/proxy.h"

struct device;

/* `status` is at its address for the GPU. On failure `device` may be half built: close it. */
ncclResult_t device_open(struct device **device, struct status *status, struct journal *journal);
void device_close(struct device *device);

/* Copies whole word pairs with a kernel, and waits for it. */
ncclResult_t device_copy(const struct device *device, void *target, const void *source,
                         size_t bytes);

/* `proxy` may be NULL. */
void device_wire(struct device *device, const struct wiring *wiring, enum fabric fabric,
                 struct proxy *proxy);

/* After device_wire: from now on, slots have checksums. */
ncclResult_t device_check_data(struct device *device, uint32_t channels);

ncclResult_t device_learn_order(struct device *device, const struct place *place);

/* What the executor itself has allocated on the GPU. */
size_t device_gpu_bytes(const struct device *device);

/* One kernel for all the tasks. Several must all use LL, and none may depend on another's buffers.
 * `windows` may be NULL. */
ncclResult_t device_launch(struct device *device, const struct task *tasks, uint32_t count,
                           const struct windows_in_call *windows, cudaStream_t stream);

struct order *device_order(struct device *device);

/* Where the GPU keeps the number of the latest collective. */
const uint32_t *device_call_number(const struct device *device);

bool device_is_idle(const struct device *device);

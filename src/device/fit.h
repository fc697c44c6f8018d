/* Fits tasks to a kernel: which one, how many threads, and how those share out a piece. */
#pragma once

#include "device/arguments.h"
#include "device/module.h"

struct fit {
  CUfunction kernel;
  uint32_t blocks;
  uint32_t warps;
};

/* Fills `batch`. Several tasks must all use LL, and none may depend on another's buffers. `is_far`
 * says that some inboxes are across the bus. */
struct fit fit_tasks(const struct module *module, const struct task *tasks, uint32_t count,
                     bool is_far, struct work_batch *batch);

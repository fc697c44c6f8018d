// How a GPU thread waits. Every wait says whether it ended well; if not, the block leaves the call.
// A call that has failed goes on waiting until it is told to leave, so it never looks finished.
#pragma once

#include "device/arguments.h"

// A few milliseconds of polling. The status is across the bus, so it is not read more often.
constexpr uint32_t POLLS_BEFORE_LOOKING = 4096;
constexpr uint32_t NOBODY = ~0U;
constexpr uint32_t WHOLE_WARP = ~0U;

// By way of a shuffle, which tells the compiler that a warp's threads branch alike on it.
static __device__ __forceinline__ uint32_t warp_in_block() {
  return __shfl_sync(WHOLE_WARP, threadIdx.x / WARP, 0);
}

// Read anew each time, or what follows from it would be kept in registers that data needs.
static __device__ __forceinline__ uint32_t threads_in_block() {
  uint32_t threads;
  asm volatile("mov.u32 %0, %%ntid.x;" : "=r"(threads));
  return threads;
}

// The launch lets a kernel start while the one before it is still ending (see module.h).
static __device__ __forceinline__ void wait_for_stream() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// Lets the stream's next kernel take its place on the GPU, once all blocks have said so. That is
// only for a block that awaits nobody any more: the place may be the one that a peer needs.
static __device__ __forceinline__ void wait_is_over() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

static __device__ __forceinline__ bool wait_may_go_on(status *status) {
  uint32_t command = word_load(&status->command);
  if (command == COMMAND_TRAP) __trap();
  return command == COMMAND_RUN;
}

struct Look {
  vigil vigil;
  bool goes_on;
};

// The compiler puts rare code in the way of the usual, and a jump over it costs a trip to memory.
// So such code is called.
static __device__ __noinline__ Look wait_look(status *status, uint32_t peer, vigil vigil) {
  bool goes_on = wait_may_go_on(status);
  if (goes_on && peer != NOBODY) status_note_wait(status, blockIdx.x, peer, &vigil);
  return {vigil, goes_on};
}

// A whole warp polls until all its threads say yes. Now and then `awaited` is told what this one
// said, and names a peer or NOBODY.
template <class Poll, class Awaited>
__device__ __forceinline__ bool wait_for(status *status, Poll poll, Awaited awaited) {
  Look look = {};
  bool is_ready = false;
  bool is_over = false;
#pragma unroll 1
  do {
    uint32_t polls = 0;
#pragma unroll 1
    do {
      is_ready = poll();
      is_over = __all_sync(WHOLE_WARP, is_ready);
    } while (!is_over & (++polls < POLLS_BEFORE_LOOKING));
    if (!is_over) look = wait_look(status, awaited(is_ready), look.vigil);
  } while (!is_over && __all_sync(WHOLE_WARP, look.goes_on));
  return is_over;
}

// For a call that has failed.
static __device__ __forceinline__ void wait_to_leave(status *status) {
  while (wait_may_go_on(status)) __nanosleep(1000000);
}

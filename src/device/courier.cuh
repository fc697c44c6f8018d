// The GPU's executor for transfers. Lanes are dealt to the blocks, and a block never waits for any
// one of them, nor for another block. Each thread of its first warp is the steward of a lane. In a
// round the stewards find the pieces that are ready, the whole block moves them, and the stewards
// post them.
#pragma once

#include "device/courier_lanes.cuh"
#include "device/haul.cuh"

constexpr uint32_t POLLS_IN_ROUND = 16;
constexpr uint32_t ROUNDS_BEFORE_LOOKING = POLLS_BEFORE_LOOKING / POLLS_IN_ROUND;

// In shared memory, which leaves the registers to the data. The masks have a bit for each steward.
struct Dispatch {
  lane lanes[WARP];
  track tracks[WARP];
  haul outs[WARP];
  haul ins[WARP];
  uint32_t sending;
  uint32_t receiving;
  bool is_done;
};

static __device__ __forceinline__ int lowest(uint32_t mask) {
  return __ffs(static_cast<int>(mask)) - 1;
}

// Moves the pieces of a round, with all threads. If one says no, the receives count as not made.
struct Hauler {
  // Sends go first, since the peers wait for them.
  __device__ __forceinline__ bool move(const Dispatch &dispatch, uint32_t sending,
                                       uint32_t receiving) const {
    bool arrived = true;
#pragma unroll 1
    for (; sending; sending &= sending - 1) haul_out(dispatch.outs[lowest(sending)]);
#pragma unroll 1
    for (; receiving; receiving &= receiving - 1)
      arrived &= haul_in(dispatch.ins[lowest(receiving)]);
    return arrived;
  }
};

// As many of a block's lanes as it has stewards, from `first_lane` on. Between shifts, and between
// launches, lanes rest in GPU memory.
class Shift {
 public:
  __device__ __forceinline__ Shift(const courier_arguments &arguments, const char *table,
                                   Dispatch &dispatch, uint32_t first_lane, bool begins)
      : arguments_(arguments),
        dispatch_(dispatch),
        has_lane_(threadIdx.x < WARP && first_lane + threadIdx.x * gridDim.x < arguments.lanes) {
    if (!has_lane_) return;
    uint32_t index = first_lane + threadIdx.x * gridDim.x;
    dispatch.tracks[threadIdx.x] = courier_track(arguments, table, index);
    *own_lane() = kept();
    if (begins) lane_begin(own_lane(), own_track(), arguments.status);
  }

  __device__ __forceinline__ ~Shift() {
    if (has_lane_) kept() = *own_lane();
  }

  // Goes on until the lanes are done, which it says, or have been idle for `patience` rounds.
  template <class AnyHauler>
  __device__ __forceinline__ bool work(uint32_t patience, AnyHauler hauler) {
#pragma unroll 1
    for (uint32_t idle = 0; idle < patience;) {
      if (threadIdx.x < WARP) find_work();
      __syncthreads();
      uint32_t sending = dispatch_.sending;
      uint32_t receiving = dispatch_.receiving;
      bool is_done = dispatch_.is_done;
      // An LL slot that is signed will be whole in a moment, so the round's receives just go again.
      if (!__syncthreads_and(hauler.move(dispatch_, sending, receiving))) receiving = 0;
      if (is_done) return true;
      if (has_lane_) post(bit_test(sending, threadIdx.x), bit_test(receiving, threadIdx.x));
      idle = sending | receiving ? 0 : idle + 1;
    }
    return false;
  }

  // After a long wait: tells the monitor of a lane that is stuck, and says whether to go on.
  __device__ __forceinline__ bool look() {
    if (has_lane_) courier_look(arguments_, own_lane(), own_track());
    return __syncthreads_and(threadIdx.x != 0 || wait_may_go_on(arguments_.status));
  }

 private:
  __device__ __forceinline__ void find_work() {
    bool is_done = __all_sync(WHOLE_WARP, !has_lane_ || lane_is_done(own_lane()));
    uint32_t sending = 0;
    uint32_t receiving = 0;
#pragma unroll 1
    for (uint32_t poll = 0; !is_done && !(sending | receiving) && poll < POLLS_IN_ROUND; poll++) {
      bool sends = false;
      bool receives = false;
      if (has_lane_) {
        sends = lane_can_send(own_lane(), own_track(), &dispatch_.outs[threadIdx.x]);
        // A small message leaves at once, without a trip to memory for an answer to it.
        if (!sends || dispatch_.outs[threadIdx.x].protocol == PROTOCOL_SIMPLE)
          receives = lane_can_receive(own_lane(), own_track(), &dispatch_.ins[threadIdx.x]);
      }
      sending = __ballot_sync(WHOLE_WARP, sends);
      receiving = __ballot_sync(WHOLE_WARP, receives);
    }
    if (threadIdx.x != 0) return;
    dispatch_.sending = sending;
    dispatch_.receiving = receiving;
    dispatch_.is_done = is_done;
  }

  // After the round's closing barrier, as in poster.cuh.
  __device__ __forceinline__ void post(bool sent, bool received) {
    if (received) lane_received(own_lane(), own_track());
    if (sent && dispatch_.outs[threadIdx.x].protocol == PROTOCOL_SIMPLE) word_fence();
    if (sent) lane_sent(own_lane(), own_track());
  }

  __device__ __forceinline__ lane *own_lane() const { return &dispatch_.lanes[threadIdx.x]; }
  __device__ __forceinline__ const track *own_track() const {
    return &dispatch_.tracks[threadIdx.x];
  }
  __device__ __forceinline__ lane &kept() const { return courier_kept(arguments_, *own_track()); }

  const courier_arguments &arguments_;
  Dispatch &dispatch_;
  const bool has_lane_;
};

// A block with several shifts leaves each as soon as it is idle. All have begun before the block
// obeys a command to leave, so the next launch finds every lane that was left half done.
template <class AnyHauler>
__device__ __forceinline__ void courier_run(const courier_arguments &arguments, const char *table,
                                            Dispatch &dispatch, AnyHauler hauler) {
  uint32_t stride = WARP * gridDim.x;
  uint32_t patience = arguments.lanes <= stride ? ROUNDS_BEFORE_LOOKING : 1;
  bool is_left = true;
  bool may_go_on = true;
#pragma unroll 1
  for (uint64_t pass = 1; is_left && may_go_on; pass++) {
    is_left = false;
#pragma unroll 1
    for (uint32_t first = blockIdx.x; first < arguments.lanes; first += stride) {
      Shift shift(arguments, table, dispatch, first, pass == 1);
      if (shift.work(patience, hauler)) continue;
      is_left = true;
      if (pass * patience % ROUNDS_BEFORE_LOOKING == 0) may_go_on &= shift.look();
    }
  }
}

// Every acquire empties the multiprocessor's cache, so a small table is read from shared memory.
template <class AnyHauler>
__device__ __forceinline__ void courier_serve(const courier_arguments &arguments,
                                              AnyHauler hauler) {
  __shared__ Dispatch dispatch;
  alignas(16) __shared__ char table[COURIER_INLINE_BYTES];
  pack_copy_in_block(table, arguments.inline_table, arguments.inline_bytes);
  wait_for_stream();
  __syncthreads();
  // The first warp is needed soonest.
  if (threadIdx.x == blockDim.x - 1) courier_note_start(arguments);
  courier_run(arguments, arguments.inline_bytes ? table : arguments.table, dispatch, hauler);
  if (threadIdx.x == 0) courier_note_end(arguments);
}

extern "C" __global__ void __launch_bounds__(COURIER_WARPS *WARP, COURIER_BLOCKS_PER_MULTIPROCESSOR)
    lockstep_courier(const __grid_constant__ courier_arguments arguments) {
  courier_serve(arguments, Hauler{});
}

extern "C" __global__ void lockstep_courier_upload(const __grid_constant__ courier_upload upload) {
  wait_for_stream();
  pack_copy_in_block(upload.target, upload.part, upload.bytes);
}

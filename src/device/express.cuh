// The executor for a group whose messages all use LL, and which has no more lanes than the kernel
// has warps. A warp takes one lane and keeps it in registers, alike in all its threads, so it meets
// no other warp. The block's last warp only keeps the record.
#pragma once

#include "device/barrier.cuh"
#include "device/courier_lanes.cuh"
#include "device/haul.cuh"

class Express {
 public:
  __device__ __forceinline__ Express(const courier_arguments &arguments, uint32_t index)
      : arguments_(arguments), track_(courier_track(arguments, arguments.inline_table, index)) {}

  // Calls `is_sure` once the lane awaits nobody any more.
  template <class IsSure>
  __device__ __forceinline__ void run(IsSure is_sure) {
    lane *kept = &courier_kept(arguments_, track_);
    wait_for_stream();
    lane_ = *kept;
    if (!track_is_local(&track_)) lane_.credit = word_load(link_credit(track_.link.inbox));
    prefetch();
    lane_begin(&lane_, &track_, arguments_.status);
#pragma unroll 1
    for (uint32_t polls = 1; !lane_is_done(&lane_); polls++) {
      send();
      receive();
      if (polls % POLLS_BEFORE_LOOKING == 0 && !look()) break;
    }
    is_sure();
    if (OneWarp::index() == 0) *kept = lane_;
  }

 private:
  static constexpr int ROWS = 8;

  // The first piece's trip from memory overlaps the lane's.
  __device__ __forceinline__ void prefetch() const {
    if (track_.route->sends == track_.route->receives) return;
    const parcel &parcel = track_.parcels[track_.route->sends];
    uint32_t within = OneWarp::index() * 64;
    uint64_t at = static_cast<uint64_t>(track_.channel) * parcel.piece_bytes + within;
    if (within < parcel.piece_bytes && at < parcel.bytes)
      asm volatile("prefetch.L1 [%0];" ::"l"(parcel.buffer + at));
  }

  __device__ __forceinline__ void send() {
    haul haul;
    if (!__all_sync(WHOLE_WARP, lane_can_send(&lane_, &track_, &haul))) return;
    haul_out_ll<OneWarp, ROWS>(haul);
    lane_sent(&lane_, &track_);
  }

  __device__ __forceinline__ void receive() {
    haul haul;
    if (!__all_sync(WHOLE_WARP, lane_can_receive(&lane_, &track_, &haul))) return;
    if (track_is_local(&track_)) {
      haul_plain<OneWarp, false>(haul.buffer, haul.slot_data, haul.bytes);
    } else if (!__all_sync(WHOLE_WARP, haul_in_ll<OneWarp, ROWS>(haul))) {
      return;
    }
    if (OneWarp::index() == 0) lane_give_credit(&lane_, &track_);
    lane_take(&lane_, &track_);
  }

  __device__ __forceinline__ bool look() {
    if (OneWarp::index() == 0) courier_look(arguments_, &lane_, &track_);
    return __all_sync(WHOLE_WARP, wait_may_go_on(arguments_.status));
  }

  const courier_arguments &arguments_;
  const track track_;
  lane lane_;
};

extern "C" __global__ void __launch_bounds__((EXPRESS_WARPS + 1) * WARP, BLOCKS_PER_MULTIPROCESSOR)
    lockstep_express(const __grid_constant__ courier_arguments arguments) {
  uint32_t warp = warp_in_block();
  uint32_t index = warp * gridDim.x + blockIdx.x;
  auto meet = [] { barrier_arrive(1, blockDim.x); };
  if (warp == blockDim.x / WARP - 1) {
    wait_for_stream();
    if (OneWarp::index() == 0) courier_note_start(arguments);
    barrier_wait(1, blockDim.x);
    wait_is_over();
    if (OneWarp::index() == 0) courier_note_end(arguments);
  } else if (index < arguments.lanes) {
    Express(arguments, index).run(meet);
  } else {
    meet();
  }
}

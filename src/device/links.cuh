// A thread's view of the links with the peer that has its place in the warp. The warp's spare
// threads have peers that no move names.
#pragma once

#include "device/wait.cuh"

// A warp may be so late that the peer has already read the slot, if the warp has no part in it.
static __device__ __forceinline__ bool links_have_room(uint32_t step, uint32_t credit) {
  return static_cast<int32_t>(step - credit) < LINK_SLOTS;
}

struct Room {
  uint32_t credit;
  bool is_found;
};

static __device__ __noinline__ Room links_await_room(status *status, const uint32_t *source,
                                                     uint32_t step, uint32_t credit) {
  bool is_found = wait_for(
      status, [&] { return !source || links_have_room(step, credit = word_load(source)); },
      [&](bool has_room) { return has_room ? NOBODY : threadIdx.x % WARP; });
  if (source) link_claim(step);
  return {credit, is_found};
}

template <protocol PROTOCOL>
struct Links {
  const arguments &arguments_;
  const uint32_t peer = threadIdx.x % WARP;
  const link_ends ends =
      link_on_channel(arguments_.wiring.ends[has_peer() ? peer : 0], shape(), blockIdx.x);
  link_state state = {};  // as the task found it
  uint32_t credit = 0;
  bool may_be_early = false;  // the task may begin before the one before it has finished

  __device__ __forceinline__ bool has_peer() const { return peer < arguments_.wiring.peers; }
  __device__ __forceinline__ const link_shape *shape() const { return &arguments_.wiring.shape; }
  __device__ __forceinline__ link_state *kept_state() const {
    return arguments_.states + (blockIdx.x * MAX_PEERS + peer);
  }

  // The credit is loaded beside the counters, so that a small call pays for one trip to memory.
  __device__ __forceinline__ void load() {
    wait_for_stream();
    if (!has_peer()) return;
    state = *kept_state();
    credit = word_load(link_credit(ends.inbox));
  }

  __device__ __forceinline__ void keep(bool finished) const {
    if (has_peer()) *kept_state() = {state.sent, state.received, state.call, !finished};
  }

  __device__ __forceinline__ slot incoming(const move &move) const {
    return link_slot(ends.inbox, shape(), state.received + move_from_slot(&move, peer));
  }

  __device__ __forceinline__ slot outgoing(const move &move) const {
    return link_slot(ends.outbox, shape(), state.sent + move_to_slot(&move, peer));
  }

  __device__ __forceinline__ char *data(slot slot) const {
    return slot_data(slot, shape(), PROTOCOL);
  }

  // wait_for, for what the task receives. The record shows only the oldest unfinished call, so a
  // later one names no peer.
  template <class Poll, class Awaited>
  __device__ __forceinline__ bool await(Poll poll, Awaited awaited) const {
    return wait_for(arguments_.status, poll, [&](bool is_ready) {
      bool is_early = may_be_early && has_peer() && word_load(&kept_state()->call) != state.call;
      if (may_be_early && __any_sync(WHOLE_WARP, is_early)) return NOBODY;
      return is_ready ? NOBODY : awaited();
    });
  }

  // For a whole warp: returns once the slot of `step` is free, for those threads that `send`. The
  // peer's loads from it were over before its credit, and our stores depend on that, so it needs no
  // acquire.
  __device__ __forceinline__ bool make_room(bool sends, uint32_t step) {
    bool is_plain = !sends || (links_have_room(step, credit) && !link_scrubs(step - LINK_SLOTS));
    if (__all_sync(WHOLE_WARP, is_plain && !state.abandoned)) return true;
    if (__any_sync(WHOLE_WARP, state.abandoned)) return false;
    Room room = links_await_room(arguments_.status, sends ? link_credit(ends.inbox) : nullptr, step,
                                 credit);
    credit = room.credit;
    return __all_sync(WHOLE_WARP, room.is_found);
  }
};

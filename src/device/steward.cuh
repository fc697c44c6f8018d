// A steward is the thread that looks after one peer's two links on the block's channel: it waits
// for room, checks the peer's signatures, and keeps the counters. The first warp holds them.
#pragma once

#include "device/links.cuh"
#include "device/poster.cuh"

// For a slot that is not yet as it should be: names its sender, unless that has signed it
// otherwise. `first_step` is the call's on that link.
static __device__ __noinline__ uint32_t steward_examine(status *status, slot slot, signature ours,
                                                        uint32_t first_step) {
  uint32_t peer = threadIdx.x % WARP;
  signature theirs;
  if (!slot_signed(slot, PROTOCOL_LL, &theirs)) {
    status_note_lack(status, blockIdx.x, peer, slot.flag - link_flag(first_step),
                     signature_bytes(ours));
    return peer;
  }
  if (!signature_equal(ours, theirs)) status_note_mismatch(status, blockIdx.x, peer, ours, theirs);
  return NOBODY;
}

template <protocol PROTOCOL>
class Steward {
 public:
  __device__ __forceinline__ Steward(Links<PROTOCOL> &links, const task &task)
      : arguments_(links.arguments_), task_(task), links_(links) {}

  __device__ __forceinline__ const Links<PROTOCOL> &links() const { return links_; }

  __device__ __forceinline__ Poster poster() const {
    return Poster(arguments_, task_, links_.ends);
  }

  __device__ __forceinline__ void record() const {
    if (!is_first()) return;
    record_collective(&arguments_.status->record, task_.signature, call(), task_.calls,
                      arguments_.ticket);
  }

  // Counts the round's slots.
  __device__ __forceinline__ Duty take_duty(const job &job, const struct round &round) {
    Duty duty = {.received = links_.state.received + received_, .call = call()};
#pragma unroll
    for (int verb = 0; verb < VERB_COUNT; verb++) {
      const move &move = round.moves[verb];
      duty.sends |= bit_test(move.to, links_.peer) << verb;
      duty.receives |= bit_test(move.from, links_.peer) << verb;
      duty.to_steps[verb] = links_.state.sent + move_to_slot(&move, links_.peer);
      duty.bytes[verb] = move_piece(&job, &move, links_.peer).bytes;
    }
    sent_ += duty_count(duty.sends);
    received_ += duty_count(duty.receives);
    return duty;
  }

  // Returns once the round's outgoing slots are free. Like all that waits, it is for the whole
  // warp.
  __device__ __forceinline__ bool make_room(const struct round &round, const Duty &duty) {
#pragma unroll
    for (int verb = 0; verb < VERB_COUNT; verb++) {
      if (round.moves[verb].to &&
          !links_.make_room(bit_test(duty.sends, verb), duty.to_steps[verb]))
        return false;
    }
    return !__any_sync(WHOLE_WARP, links_.state.abandoned);
  }

  // Returns once the round's incoming slots have our signature.
  __device__ __forceinline__ bool check(const struct round &round, const Duty &duty) const {
    return check(round.moves[REDUCE], duty.bytes[REDUCE]) &&
           check(round.moves[TAKE], duty.bytes[TAKE]);
  }

  // A meeting of in_place.h, after a fence: that and the acquire order the block's accesses to the
  // windows. The movers wait meanwhile. What comes next numbers its slots from 0 again.
  __device__ __forceinline__ bool meet(const job &job, const offer *offer, bool *matches) {
    struct round meeting = in_place_meeting(&job, 0);
    meeting.moves[TAKE] = in_place_meeting(&job, 1).moves[TAKE];
    Duty duty = take_duty(job, meeting);
    if (!make_room(meeting, duty)) return false;
    if (offer && links_.has_peer())
      offer_put(links_.outgoing(meeting.moves[GIVE]), links_.shape(), offer);
    poster().sign(duty);
    if (!check(meeting, duty)) return false;
    if (offer && !compare(links_.incoming(meeting.moves[TAKE]), offer, matches)) return false;
    poster().give_credit(duty);
    count_slots();
    return true;
  }

  __device__ __forceinline__ void note_finished() const {
    if (is_first()) word_store(&arguments_.status->finished, call());
  }

  __device__ __forceinline__ void end(bool finished) {
    if (finished) note_finished();
    count_slots();
    links_.state.call = call();
    links_.keep(finished);
  }

 private:
  // No fence parts an offer from its greeting, so it may come later. If ours is empty it cannot
  // match, and no proxy would bring it.
  __device__ __forceinline__ bool compare(slot slot, const offer *offer, bool *matches) const {
    bool looks = offer_is_made(offer) && links_.has_peer();
    bool arrived = links_.await([&] { return !looks || offer_has_arrived(slot, links_.shape()); },
                                [&] { return links_.peer; });
    *matches = !links_.has_peer() || (looks && offer_is_matched(slot, links_.shape(), offer));
    return arrived;
  }

  __device__ __forceinline__ void count_slots() {
    links_.state.sent += sent_;
    links_.state.received += received_;
    sent_ = received_ = 0;
  }

  __device__ __forceinline__ uint32_t call() const { return links_.state.call + task_.calls; }
  __device__ __forceinline__ bool is_first() const {
    return blockIdx.x == 0 && links_.peer == 0 && links_.has_peer();
  }

  __device__ __forceinline__ bool check(const move &move, uint32_t bytes) const {
    if (!move.from) return true;
    slot slot = links_.incoming(move);
    signature ours = signature_for_slot(task_.signature, call(), bytes);
    auto is_ours = [&] {
      signature theirs;
      return !bit_test(move.from, links_.peer) ||
             (slot_signed(slot, PROTOCOL, &theirs) && signature_equal(ours, theirs));
    };
    return links_.await(is_ours, [&] {
      return steward_examine(arguments_.status, slot, ours, links_.state.received);
    });
  }

  const arguments &arguments_;
  const task &task_;
  Links<PROTOCOL> &links_;
  uint32_t sent_ = 0;  // in this call
  uint32_t received_ = 0;
};

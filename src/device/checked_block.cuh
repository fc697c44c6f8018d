// One block's part in a task under LOCKSTEP_CHECK=data. The stewards post for themselves, and the
// movers see only shadows: private links of the same shape. A round is
//
//   stewards   plan, make room, check |          | verify |      |           | seal, post
//   movers                            | ferry in |        | move | ferry out |
//
// with a barrier at each bar, so nothing is reduced or passed on before it has been verified.
#pragma once

#include "device/barrier.cuh"
#include "device/ferry.cuh"
#include "device/ledger.cuh"
#include "device/scribe.cuh"
#include "device/simple_mover.cuh"
#include "device/steward.cuh"

// One slot and its shadow. It is empty where a move has no such slot.
struct Passage {
  char *slot_data;
  char *shadow;
  uint32_t bytes;
  FerrySum sum;
};

// In shared memory.
struct Crossing {
  Sheet sheet;
  Passage passages[2][VERB_COUNT][MAX_PEERS];  // coming in, and going out
};

class CheckedBlock {
 public:
  __device__ __forceinline__ CheckedBlock(const arguments &arguments, const work &work,
                                          const ledger &ledger, Crossing &crossing)
      : arguments_(arguments),
        work_(work),
        job_(work.task.job),
        ledger_(ledger),
        crossing_(crossing) {}

  __device__ __forceinline__ void run() const {
    barrier_begin();
    wait_for_stream();
    if (threadIdx.x < WARP) {
      keep_links();
    } else if (threadIdx.x >= FIRST_MOVER) {
      move_data();
    }
    if (ledger_is_last(ledger_)) ledger_.counts[0] += work_.task.calls;
  }

 private:
  using SimpleSteward = Steward<PROTOCOL_SIMPLE>;
  static constexpr uint32_t FIRST_MOVER = SIMPLE_SERVICE_WARPS * WARP;

  struct OpenGate {
    __device__ __forceinline__ bool reach(Stage) const { return true; }
  };

  static __device__ __forceinline__ bool meet(bool well = true) {
    return barrier_meet(1, blockDim.x - (SIMPLE_SERVICE_WARPS - 1) * WARP, well);
  }

  __device__ __forceinline__ void keep_links() const {
    Links<PROTOCOL_SIMPLE> links = {arguments_};
    SimpleSteward steward(links, work_.task);
    links.load();
    steward.record();
    bool well = true;
    uint32_t rounds = algorithm_rounds(&job_, blockIdx.x);
#pragma unroll 1
    for (uint32_t index = 0; well && index < rounds; index++)
      well = lead_round(steward, algorithm_round(&job_, blockIdx.x, index), index + 1 == rounds);
    steward.end(well);
  }

  __device__ __forceinline__ bool lead_round(SimpleSteward &steward, const struct round &round,
                                             bool ends) const {
    Duty duty = steward.take_duty(job_, round);
    if (threadIdx.x == 0) crossing_.sheet.stages.ends_task = ends;
    plan(steward, round, duty);
    if (!meet(steward.make_room(round, duty) && steward.check(round, duty))) return false;
    meet();
    if (!meet(verify(steward, round, duty))) return false;
    meet();
    meet();
    // The fence in the post releases the seals with the data.
    duty_each(duty.sends, [&](int verb) {
      slot_seal(steward.links().outgoing(round.moves[verb]), shape(),
                passage(true, verb).sum.take());
    });
    steward.poster().post(duty);
    return true;
  }

  // Nothing stays in a shadow from one round to the next, so each verb has a slot of it.
  __device__ __forceinline__ void plan(const SimpleSteward &steward, const struct round &round,
                                       const Duty &duty) const {
    uint64_t stride = shape()->channel_stride;
    char *boxes =
        ledger_.shadows + 2 * stride * (blockIdx.x * arguments_.wiring.peers + threadIdx.x);
    auto shadow = [&](bool sends, const move &move) {
      return steward.links().data(link_slot(boxes + sends * stride, shape(), &move - round.moves));
    };
    Scribe scribe(work_, job_, crossing_.sheet);
    scribe.write_pieces(round);
    scribe.write_places(
        round, [&](const move &move) { return shadow(false, move); },
        [&](const move &move) { return shadow(true, move); });
    duty_each(steward.links().has_peer() ? ~0U : 0, [&](int verb) {
      const move &move = round.moves[verb];
      passage(false, verb) = {steward.links().data(steward.links().incoming(move)),
                              shadow(false, move),
                              bit_test(duty.receives, verb) ? duty.bytes[verb] : 0};
      passage(true, verb) = {steward.links().data(steward.links().outgoing(move)),
                             shadow(true, move), bit_test(duty.sends, verb) ? duty.bytes[verb] : 0};
    });
  }

  __device__ __forceinline__ bool verify(const SimpleSteward &steward, const struct round &round,
                                         const Duty &duty) const {
    bool is_sound = true;
    duty_each(duty.receives, [&](int verb) {
      checksums checksums = slot_checksums(steward.links().incoming(round.moves[verb]), shape(),
                                           passage(false, verb).sum.take());
      if (checksums.sent == checksums.received) return;
      is_sound = false;
      ledger_report(ledger_, 0, arguments_.status,
                    {checksums, threadIdx.x, job_.collective, work_.task.calls, duty.bytes[verb]});
    });
    return __all_sync(WHOLE_WARP, is_sound);
  }

  // With Simple a mover never waits, so it cannot fail.
  __device__ __forceinline__ void move_data() const {
    OpenGate gate;
#pragma unroll 1
    for (bool ends = false; !ends && meet();) {
      ends = crossing_.sheet.stages.ends_task;
      ferry_all<false>();
      if (!meet()) return;  // the stewards verify
      if (!meet()) return;
      SimpleMover<OpenGate, false>(work_.task, gate).run(crossing_.sheet);
      if (!meet()) return;
      ferry_all<true>();
      if (!meet()) return;
    }
  }

  template <bool SENDS>
  __device__ __forceinline__ void ferry_all() const {
#pragma unroll 1
    for (uint32_t i = 0; i < VERB_COUNT * arguments_.wiring.peers; i++) {
      Passage &passage = crossing_.passages[SENDS][i % VERB_COUNT][i / VERB_COUNT];
      if (passage.bytes == 0) continue;
      ferry<SENDS, WholePacks<FERRY_PACK>, FIRST_MOVER>(passage.slot_data, passage.shadow,
                                                        passage.bytes, passage.sum);
    }
  }

  // A steward's own.
  __device__ __forceinline__ Passage &passage(bool sends, int verb) const {
    return crossing_.passages[sends][verb][threadIdx.x];
  }

  __device__ __forceinline__ const link_shape *shape() const { return &arguments_.wiring.shape; }

  const arguments &arguments_;
  const work &work_;
  const job &job_;
  const ledger &ledger_;
  Crossing &crossing_;
};

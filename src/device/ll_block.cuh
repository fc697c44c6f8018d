// One block's part in a task with LL. It never waits for another block. Its first warp holds a
// steward for each peer, and the others move the data. Both walk the rounds, and meet twice in one
// that receives:
//
//   stewards   make room, sign, check |             | give credit
//   movers     give, load the words   | store, send |
//
// So the words are read alongside their signature, and nothing is made of them before it matches.
// The second barrier is left out where the movers load all their words before the first.
#pragma once

#include "device/barrier.cuh"
#include "device/ll_mover.cuh"
#include "device/steward.cuh"

// A warp that fails comes to one more barrier, and no warp goes on after that.
static __device__ __forceinline__ bool ll_meet(bool well) {
  return barrier_meet(1, blockDim.x, well);
}

static __device__ __forceinline__ bool ll_receives(const struct round &round) {
  return move_is_active(&round.moves[REDUCE]) || move_is_active(&round.moves[TAKE]);
}

// The movers' side of a round's first barrier, which each warp passes once.
struct LlGate {
  bool is_passed = false;
  bool is_open = true;

  __device__ __forceinline__ bool pass(bool well = true) {
    if (!is_passed) is_open = ll_meet(well);
    is_passed = true;
    return is_open && well;
  }

  // Ends the round.
  __device__ __forceinline__ bool close(bool well, bool meets_twice) {
    pass(well);
    return is_open && (!meets_twice || ll_meet(well));
  }
};

// The stewards' part in a round, up to its barriers.
static __device__ __forceinline__ bool ll_open(Steward<PROTOCOL_LL> &steward,
                                               const struct round &round, const Duty &duty) {
  if (!steward.make_room(round, duty)) return false;
  steward.poster().sign(duty);
  return steward.check(round, duty);
}

// What the launch has seen to for a brief task, so that the compiler knows it too.
static __device__ __forceinline__ job ll_brief_job(job job, algorithm algorithm) {
  job.algorithm = algorithm;
  job.tiles = 1;
  job.longer_channels = 0;
  job.bytes %= BRIEF_BYTES;
  job.tile_bytes %= BRIEF_BYTES;
  job.piece_bytes %= BRIEF_BYTES;
  __builtin_assume(blockIdx.x < MAX_CHANNELS);
  __builtin_assume(!bit_test(DIRECT_ALGORITHMS, job.algorithm) || job.place.everyone != 0);
  return job;
}

// BRIEF says that the algorithm is direct and each block has one tile. Then none of a constant
// schedule is left to compute.
template <class Format, bool BRIEF>
class LlBlock {
 public:
  // `job` is the work's, perhaps with constants put in.
  __device__ __forceinline__ LlBlock(const arguments &arguments, const work &work, const job &job,
                                     Ports *ports)
      : arguments_(arguments), work_(work), job_(job), ports_(ports) {}

  // Says whether the task finished. `is_last` is for the launch.
  __device__ __forceinline__ bool run(bool is_last) const {
    return warp_in_block() == 0 ? keep_links(is_last) : move_data();
  }

 private:
  static constexpr uint32_t MOST_BRIEF_ROUNDS = 3;

  __device__ __forceinline__ bool meets_twice() const {
    // Only these have at most one move that receives in a round.
    bool is_lean = BRIEF || (job_.algorithm == ALGORITHM_RING && !job_has_teams(&job_));
    return !is_lean || !work_.gait.ll.is_one_pass;
  }

  // Calls visit(round, meets, ends) for each round, while it returns true. The last always meets,
  // since the stewards then overwrite the counters that the movers began with.
  template <class Visit>
  __device__ __forceinline__ bool each_round(Visit visit) const {
    uint32_t rounds = algorithm_rounds(&job_, blockIdx.x);
    auto step = [&](uint32_t index) INLINED {
      struct round round = algorithm_round(&job_, blockIdx.x, index);
      return visit(round, ll_receives(round) || index + 1 == rounds, index + 1 == rounds);
    };
    if constexpr (BRIEF) {
#pragma unroll
      for (uint32_t index = 0; index < MOST_BRIEF_ROUNDS; index++) {
        if (index < rounds && !step(index)) return false;
      }
    } else {
#pragma unroll 1
      for (uint32_t index = 0; index < rounds; index++) {
        if (!step(index)) return false;
      }
    }
    return true;
  }

  __device__ __forceinline__ bool keep_links(bool is_last) const {
    Links<PROTOCOL_LL> links = {arguments_};
    Steward steward(links, work_.task);
    links.load();
    steward.record();
    bool finished = each_round([&](const struct round &round, bool meets, bool ends) INLINED {
      Duty duty = steward.take_duty(job_, round);
      bool well = ll_open(steward, round, duty);
      // A rank signs before it has what it passes on, so only a direct call has heard from all.
      if (well && ends && is_last && bit_test(DIRECT_ALGORITHMS, job_.algorithm)) wait_is_over();
      if ((meets || !well) && !LlGate().close(well, meets_twice())) return false;
      steward.poster().give_credit(duty);
      return true;
    });
    steward.end(finished);
    return finished;
  }

  __device__ __forceinline__ bool move_data() const {
    Links<PROTOCOL_LL> links = {arguments_};
    LlMover<Format> mover(links, work_, job_, warp_in_block() - 1, ports_);
    links.load();
    return each_round([&](const struct round &round, bool meets, bool) INLINED {
      LlGate gate;
      bool well = mover.give(round);
      if (meets && work_.gait.ll.is_patient) well = gate.pass(well);
      well = well && mover.receive(round, gate);
      return (!meets && well) || gate.close(well, meets_twice());
    });
  }

  const arguments &arguments_;
  const work &work_;
  const job &job_;
  Ports *ports_;
};

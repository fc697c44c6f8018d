// One block's part in a task with Simple. It never waits for another block. Its first warp holds a
// steward for each peer, its second a poster for each, and the others move the data:
//
//   stewards   plan |  make room  |   check   | plan the next round ...
//   movers          | load inputs | give      | reduce, take |
//   posters     fence and sign the round before              | give credit, fence, sign ...
//
// Each bar is a barrier between the movers and one of the two warps. So the movers work while a
// fence drains and a signature travels.
#pragma once

#include "device/barrier.cuh"
#include "device/scribe.cuh"
#include "device/simple_mover.cuh"
#include "device/steward.cuh"

static __device__ __forceinline__ bool simple_open(bool well) {
  return barrier_meet(1, blockDim.x - WARP, well);
}
static __device__ __forceinline__ bool simple_close(bool well) {
  return barrier_meet(2, blockDim.x - WARP, well);
}

// The movers' side of the stewards' barriers. After one that fails, the stewards come to no more.
struct Gate {
  uint32_t stage;
  bool is_open = true;

  __device__ __forceinline__ bool reach(Stage wanted) {
#pragma unroll 1
    for (; is_open && stage < wanted; stage++) is_open = simple_open(true);
    return is_open;
  }
};

static __device__ __forceinline__ void simple_move(const task &task, Sheets sheets) {
#pragma unroll 1
  for (bool ends = false; !ends;) {
    Gate gate = {.is_open = simple_open(true)};
    const Sheet &sheet = sheets.next();
    wait_for_stream();
    gate.stage = sheet.stages.first;
    if (gate.is_open) SimpleMover<Gate, true>(task, gate).run(sheet);
    ends = sheet.stages.ends_task;
    if (simple_close(gate.is_open)) continue;
    if (gate.is_open) simple_open(false);
    return;
  }
  simple_open(true);
}

static __device__ __forceinline__ void simple_post(const arguments &arguments, const task &task,
                                                   Sheets sheets) {
  Links<PROTOCOL_SIMPLE> links = {arguments};
  Poster poster(arguments, task, links.ends);
#pragma unroll 1
  for (bool ends = false; !ends && simple_close(true);) {
    const Sheet &sheet = sheets.next();
    ends = sheet.stages.ends_task;
    if (links.has_peer()) poster.post(sheet.duties[links.peer]);
  }
}

// The stewards' way through a task.
class SimpleLead {
 public:
  __device__ __forceinline__ SimpleLead(const arguments &arguments, const work &work, Sheets sheets)
      : work_(work), sheets_(sheets), links_{arguments}, steward_(links_, work.task) {}

  __device__ __forceinline__ void run(const windows_in_call &windows) {
    const job &job = work_.task.job;
    bool matches = has_begun_ = windows.meets;
    if (matches) {
      links_.load();
      word_fence();
      steward_.record();
    }
    bool well = !matches || steward_.meet(job, &windows.offer, &matches);
    if (!well) {
      simple_open(false);
    } else if (__all_sync(WHOLE_WARP, matches)) {
      walk_in_place(windows);
      word_fence();
      well = steward_.meet(job, nullptr, nullptr);
    } else {
      well = with_constant_schedule(job, [&](const struct job &job) INLINED { return walk(job); });
    }
    steward_.end(well);
  }

 private:
  // A warp runs few instructions in a microsecond, so each schedule has its own copy of the rounds,
  // from which the others have folded away.
  template <class Body>
  static __device__ __forceinline__ bool with_constant_schedule(job job, Body body) {
    static_assert(ALGORITHM_COUNT == 4, "each algorithm needs a line here");
    auto as = [&](int collective, int algorithm) INLINED {
      job.collective = collective;
      job.algorithm = algorithm;
      return body(job);
    };
    bool is_two_shot = job.algorithm == ALGORITHM_TWO_SHOT;
    if (job_has_root(&job)) {
      bool reduces = job.collective == COLLECTIVE_REDUCE;
      if (is_two_shot)
        return reduces ? as(COLLECTIVE_REDUCE, ALGORITHM_TWO_SHOT)
                       : as(COLLECTIVE_BROADCAST, ALGORITHM_TWO_SHOT);
      return reduces ? as(COLLECTIVE_REDUCE, job.algorithm)
                     : as(COLLECTIVE_BROADCAST, job.algorithm);
    }
    if (is_two_shot) return as(COLLECTIVE_ALL_REDUCE, ALGORITHM_TWO_SHOT);
    if (job.algorithm == ALGORITHM_TREE) return as(COLLECTIVE_ALL_REDUCE, ALGORITHM_TREE);
    if (job.algorithm == ALGORITHM_RING) return as(job.collective, ALGORITHM_RING);
    return as(job.collective, ALGORITHM_ONE_SHOT);
  }

  __device__ __forceinline__ bool walk(const job &job) {
    uint32_t rounds = algorithm_rounds(&job, blockIdx.x);
#pragma unroll 1
    for (uint32_t index = 0; index < rounds; index++) {
      if (!lead_round(job, index, index + 1 == rounds)) return false;
    }
    wait_is_over();
    return simple_open(true);
  }

  // The movers hear of the round at the first stage that gives them something to do.
  __device__ __forceinline__ bool lead_round(const job &job, uint32_t index, bool ends) {
    struct round round = algorithm_round(&job, blockIdx.x, index);
    bool gives = move_is_active(&round.moves[GIVE]);
    bool takes = move_is_active(&round.moves[REDUCE]) || move_is_active(&round.moves[TAKE]);
    Sheet &sheet = sheets_.next();
    if (threadIdx.x == 0)
      sheet.stages = {gives ? STAGE_PLANNED : STAGE_SIGNED,
                      gives && !takes ? STAGE_ROOMY : STAGE_SIGNED, ends};
    Scribe scribe(work_, job, sheet);
    scribe.write_pieces(round);
    if (gives) simple_open(true);
    if (!has_begun_) {
      links_.load();
      steward_.record();
      has_begun_ = true;
    }
    scribe.write_places(
        round, [&](const move &move) { return links_.data(links_.incoming(move)); },
        [&](const move &move) { return links_.data(links_.outgoing(move)); });
    Duty duty = steward_.take_duty(job, round);
    // A greeting has no data, so it waits neither for what the round receives nor for a fence.
    bool greets = job_has_root(&job) && round.moves[GIVE].at >= job.bytes;
    uint32_t at_once = greets ? 1 << GIVE : 0;
    if (links_.has_peer()) sheet.duties[links_.peer] = duty_sending(duty, ~at_once);
    bool well = steward_.make_room(round, duty);
    if (well && greets) steward_.poster().sign(duty_sending(duty, at_once));
    if (gives && !simple_open(well)) return false;
    if (gives && !takes) return true;
    well = well && steward_.check(round, duty);
    return simple_open(well);
  }

  // No slot is used, so nothing can fail.
  __device__ __forceinline__ void walk_in_place(const windows_in_call &windows) {
    job job = in_place_job(work_.task.job);
    __builtin_assume(!job_has_root(&job) && job.algorithm <= ALGORITHM_TWO_SHOT);
    uint32_t peer = threadIdx.x;
    uint32_t rounds = algorithm_rounds(&job, blockIdx.x);
#pragma unroll 1
    for (uint32_t index = 0; index < rounds; index++) {
      struct round round = in_place_round(&job, algorithm_round(&job, blockIdx.x, index));
      bool ends = index + 1 == rounds;
      if (!ends && !move_is_active(&round.moves[GIVE]) && !move_is_active(&round.moves[REDUCE]))
        continue;
      Sheet &sheet = sheets_.next();
      if (peer == 0) sheet.stages = {STAGE_SIGNED, STAGE_SIGNED, ends};
      Scribe scribe(work_, job, sheet);
      scribe.write_pieces(round);
      scribe.write_places(
          round,
          [&](const move &move) {
            return windows.inputs[peer] + move_piece(&job, &move, peer).input;
          },
          [&](const move &move) {
            return windows.outputs[peer] + move_piece(&job, &move, peer).output;
          });
      if (links_.has_peer()) sheet.duties[peer] = {};
      simple_open(true);
    }
    simple_open(true);
  }

  const work &work_;
  Sheets sheets_;
  Links<PROTOCOL_SIMPLE> links_;
  Steward<PROTOCOL_SIMPLE> steward_;
  bool has_begun_ = false;
};

static __device__ __forceinline__ void simple_block(const arguments &arguments, const work &work,
                                                    const windows_in_call &windows) {
  __shared__ Sheet all[Sheets::COUNT];
  barrier_begin();
  uint32_t warp = warp_in_block();
  if (warp == 0) return SimpleLead(arguments, work, Sheets(all)).run(windows);
  if (warp == 1) return simple_post(arguments, work.task, Sheets(all));
  simple_move(work.task, Sheets(all));
}

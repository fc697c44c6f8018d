// One block's part in a batch of one-shot tasks that have one tile for each block, and no root.
// Each such task takes one slot of every link, so as many can be under way as a link has slots. The
// block has a squad for each, with stewards and movers of its own, and they take the tasks in turn:
//
//   squad 0   give 0, receive 0 | finish 0 | give 4, receive 4 | finish 4 ...
//   squad 1   give 1, receive 1 |            finish 1 | give 5, receive 5 ...
//
// Tasks finish in order, as the stewards hand on a baton. The wire is the same as if each task had
// its own launch.
#pragma once

#include "device/ll_block.cuh"

// A relay for one format serves only AllReduce.
template <class Format>
class LlRelay {
 public:
  __device__ __forceinline__ LlRelay(const arguments &arguments, const work_batch &batch,
                                     Ports *ports)
      : batch_(batch), ports_(ports), links_{.arguments_ = arguments, .may_be_early = true} {}

  // The first warps are the stewards. All have the counters before a task overwrites them.
  __device__ __forceinline__ void run() {
    links_.load();
    __syncthreads();
    find_task();
    pass_tasks(squad_);
    warp_ < RELAY_SQUADS ? keep_links() : move_data();
  }

 private:
  __device__ __forceinline__ bool has_task() const { return index_ < batch_.count; }
  __device__ __forceinline__ const work &own_work() const { return batch_.works[index_]; }

  __device__ __forceinline__ void find_task() {
#pragma unroll 1
    while (has_task() && blockIdx.x >= own_work().task.job.channels) index_++;
  }

  // Steps over so many of this block's tasks.
  __device__ __forceinline__ void pass_tasks(uint32_t count) {
    links_.state.sent += count;
    links_.state.received += count;
#pragma unroll 1
    for (; count > 0 && has_task(); count--) {
      links_.state.call += own_work().task.calls;
      index_++;
      find_task();
    }
  }

  __device__ __forceinline__ job own_job() const {
    job job = ll_brief_job(own_work().task.job, ALGORITHM_ONE_SHOT);
    if (!Format::IS_ANY) job.collective = COLLECTIVE_ALL_REDUCE;
    __builtin_assume(!job_has_root(&job));
    return job;
  }

  __device__ __forceinline__ bool meet(bool well) const {
    return barrier_meet(1 + squad_, blockDim.x / RELAY_SQUADS, well);
  }

  static __device__ __forceinline__ uint32_t baton_of(uint32_t squad) {
    return 1 + RELAY_SQUADS + squad;
  }

  // After a failure the baton still goes round, so that no squad waits for it in vain.
  __device__ __forceinline__ void keep_links() {
    if (squad_ == 0 && has_task()) Steward(links_, own_work().task).record();
    bool has_movers = true;
    bool well = true;
#pragma unroll 1
    for (bool is_first = squad_ == 0; has_task(); is_first = false) {
      Steward steward(links_, own_work().task);
      job job = own_job();
      struct round round = algorithm_round(&job, blockIdx.x, 1);
      round.moves[GIVE] = algorithm_round(&job, blockIdx.x, 0).moves[GIVE];
      Duty duty = steward.take_duty(job, round);
      if (has_movers) well = has_movers = meet(well && ll_open(steward, round, duty));
      if (!is_first) barrier_wait(baton_of(squad_), 2 * WARP);
      well = well && barrier_is_well();
      if (well) steward.poster().give_credit(duty);
      if (well) steward.note_finished();
      pass_tasks(1);
      links_.keep(well);
      if (!has_task()) return;
      if (well) Steward(links_, own_work().task).record();
      barrier_arrive(baton_of((squad_ + 1) % RELAY_SQUADS), 2 * WARP);
      pass_tasks(RELAY_SQUADS - 1);
    }
  }

  // The output is stored alongside the signature's check. After a mismatch the call never finishes,
  // so it is no result, and no task that is given meanwhile reads it.
  __device__ __forceinline__ void move_data() {
#pragma unroll 1
    for (; has_task(); pass_tasks(RELAY_SQUADS)) {
      job job = own_job();
      LlMover<Format> mover(links_, own_work(), job, warp_ / RELAY_SQUADS - 1,
                            ports_ + squad_ * RELAY_MOVER_WARPS);
      LlGate open = {.is_passed = true};
      if (!meet(mover.give(algorithm_round(&job, blockIdx.x, 0)) &&
                mover.receive(algorithm_round(&job, blockIdx.x, 1), open)))
        return;
    }
  }

  const work_batch &batch_;
  Ports *ports_;
  Links<PROTOCOL_LL> links_;
  const uint32_t warp_ = warp_in_block();
  const uint32_t squad_ = warp_ % RELAY_SQUADS;
  uint32_t index_ = 0;  // of the task at hand, in the batch
};

// One block's part in a batch of one-shot tasks that have one tile for each block, and no root.
// Each such task takes one slot of every link, and has a round that gives and one that receives. So
// one half of the block gives a task, while the other half receives the task before it:
//
//   front   stewards and movers   give 0 | give 1    | give 2    |
//   back    stewards and movers          | receive 0 | receive 1 | receive 2
//
// The wire is the same as if each task had its own launch.
#pragma once

#include "device/ll_block.cuh"

class LlRelay {
 public:
  __device__ __forceinline__ LlRelay(const arguments &arguments, const work_batch &batch,
                                     Ports *ports)
      : batch_(batch), ports_(ports), links_{arguments} {}

  // The first two warps are the stewards of the two halves. A task's gait tells the movers apart.
  __device__ __forceinline__ void run() {
    links_.load();
    if (warp_ == 0) {
      keep_front();
    } else if (warp_ == 1) {
      keep_back();
    } else if (warp_ - 2 < batch_.works[0].gait.ll.first_receiver) {
      give();
    } else {
      receive();
    }
  }

 private:
  // Calls visit(work, job, round) for round INDEX of each task of this block's, while it says yes.
  template <int INDEX, class Visit>
  __device__ __forceinline__ bool each_task(Visit visit) {
#pragma unroll 1
    for (const work *work = batch_.works; work < batch_.works + batch_.count; work++) {
      if (blockIdx.x >= work->task.job.channels) continue;
      job job = ll_brief_job(work->task.job);
      job.algorithm = ALGORITHM_ONE_SHOT;
      __builtin_assume(!job_has_root(&job));
      if (!visit(*work, job, algorithm_round(&job, blockIdx.x, INDEX))) return false;
      links_.state.sent++;
      links_.state.received++;
      links_.state.call += work->task.calls;
    }
    return true;
  }

  __device__ __forceinline__ void keep_front() {
    bool well =
        each_task<0>([&](const work &work, const job &job, const struct round &round) INLINED {
          Steward steward(links_, work.task);
          return ll_meet(ll_open(steward, round, steward.take_duty(job, round)));
        });
    if (well) ll_meet(true);
  }

  __device__ __forceinline__ void give() {
    bool well =
        each_task<0>([&](const work &work, const job &job, const struct round &round) INLINED {
          return ll_meet(LlMover<AnyNumber>(links_, work, job, warp_ - 2, ports_).give(round));
        });
    if (well) ll_meet(true);
  }

  __device__ __forceinline__ void keep_back() {
    if (blockIdx.x == 0) Steward(links_, batch_.works[0].task).record();
    bool finished = ll_meet(true) && each_task<1>([&](const work &work, const job &job,
                                                      const struct round &round) INLINED {
                      Steward steward(links_, work.task);
                      steward.record();
                      Duty duty = steward.take_duty(job, round);
                      if (!ll_meet(steward.check(round, duty))) return false;
                      steward.poster().give_credit(duty);
                      steward.note_finished();
                      return true;
                    });
    links_.keep(finished);
  }

  // The output is stored alongside the signature's check. After a mismatch the call never finishes,
  // so it is no result, and no task that is given meanwhile reads it.
  __device__ __forceinline__ void receive() {
    if (!ll_meet(true)) return;
    each_task<1>([&](const work &work, const job &job, const struct round &round) INLINED {
      LlGate open = {.is_passed = true};
      return ll_meet(LlMover<AnyNumber>(links_, work, job, warp_ - 2, ports_).receive(round, open));
    });
  }

  const work_batch &batch_;
  Ports *ports_;
  Links<PROTOCOL_LL> links_;
  const uint32_t warp_ = warp_in_block();
};

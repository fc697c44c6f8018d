#include "device/fit.h"

static bool is_direct(const struct job *job) {
  return bit_test(DIRECT_ALGORITHMS, job->algorithm);
}

/* The most pieces that one of the job's moves has. */
static uint32_t most_pieces(const struct job *job) {
  return is_direct(job) ? (uint32_t)larger(job->place.ranks - 1, 1) : 1;
}

/* Warps take a row each, and those that are left over take the same rows for other peers. Returns
 * how many of them a move can keep busy. Polls across the bus would hold up the stores that they
 * wait for. */
static uint32_t set_crews(struct ll_gait *gait, const struct job *job, uint32_t warps,
                          bool is_far) {
  uint64_t rows = divide_up(job->piece_bytes, (uint64_t)WARP * LL_PAIR_BYTES);
  uint32_t shift = bit_ceiling_log((uint32_t)smaller(rows, warps));
  uint32_t crews = (uint32_t)smaller(warps >> shift, most_pieces(job));
  *gait = (struct ll_gait){
      .rows_shift = (uint8_t)shift,
      .crews = (uint8_t)crews,
      .is_patient = is_far,
      .is_one_pass = !is_far && rows <= warps && most_pieces(job) <= crews * LL_PIECES_AT_ONCE};
  return crews << shift;
}

/* Where there are warps to spare, some get ready to receive while the others give. */
static uint32_t set_ll_gait(struct ll_gait *gait, const struct job *job, uint32_t warps,
                            bool is_far) {
  uint32_t givers = set_crews(gait, job, warps, is_far);
  bool only_reduces =
      job->algorithm == ALGORITHM_ONE_SHOT && job->collective != COLLECTIVE_ALL_GATHER;
  uint32_t receivers = only_reduces ? 1U << gait->rows_shift : givers;
  if (is_far || !is_direct(job) || givers + receivers > warps) return givers;
  gait->first_receiver = (uint8_t)givers;
  return givers + receivers;
}

/* The shortest units that give no warp two of so many rows, as far as its registers allow. */
static uint32_t simple_rows_shift(uint64_t rows) {
  return bit_ceiling_log((uint32_t)smaller(divide_up(rows, SIMPLE_MOVER_WARPS), SIMPLE_COPY_ROWS));
}

static uint32_t set_simple_gait(struct simple_gait *gait, const struct job *job) {
  uint32_t row_shift = bit_ceiling_log(WARP * SIMPLE_PACK_BYTES);
  uint64_t rows = divide_up(job->piece_bytes, 1U << row_shift);
  gait->shift = (uint16_t)(row_shift + simple_rows_shift(rows));
  gait->spread_shift = (uint16_t)(row_shift + simple_rows_shift(rows * most_pieces(job)));
  gait->spread_units = (uint32_t)divide_up(job->piece_bytes, 1U << gait->spread_shift);
  gait->spread_inverse = (1U << 31) / gait->spread_units + 1;
  return (uint32_t)smaller(rows * most_pieces(job), SIMPLE_MOVER_WARPS);
}

static bool is_brief(const struct job *job) {
  return job_tiles(job, 0) == 1 && job->tile_bytes * job->channels < BRIEF_BYTES;
}

/* Whether a kernel for one format may run it. */
static bool is_common(const struct task *task) {
  const struct job *job = &task->job;
  return is_brief(job) && !task->factor.applies && most_pieces(job) < BRIEF_RANKS;
}

/* NULL if only a general kernel can run the task. */
static CUfunction special_kernel(const struct module *module, const struct task *task) {
  const struct job *job = &task->job;
  if (is_direct(job) ? !is_brief(job) : job_has_teams(job)) return NULL;
  CUfunction common = module->common[job->collective][job->algorithm][task->arithmetic.number];
  if (common && is_common(task)) return common;
  return module->special[job->collective][job->algorithm];
}

static struct fit fit_one(const struct module *module, struct work *work, bool is_far) {
  const struct job *job = &work->task.job;
  if (work->task.protocol == PROTOCOL_SIMPLE) {
    return (struct fit){module->general[PROTOCOL_SIMPLE], job->channels,
                        SIMPLE_SERVICE_WARPS + set_simple_gait(&work->gait.simple, job)};
  }
  CUfunction special = special_kernel(module, &work->task);
  uint32_t movers =
      set_ll_gait(&work->gait.ll, job,
                  special && is_direct(job) ? module->ll_movers : LL_GENERAL_MOVER_WARPS, is_far);
  return (struct fit){special ? special : module->general[PROTOCOL_LL], job->channels, 1 + movers};
}

/* See ll_relay.cuh. */
static bool can_relay(const struct task *tasks, uint32_t count) {
  for (const struct task *task = tasks; task < tasks + count; task++) {
    const struct job *job = &task->job;
    if (job->algorithm != ALGORITHM_ONE_SHOT || job_has_root(job) || !is_brief(job)) return false;
  }
  return true;
}

static CUfunction relay_kernel(const struct module *module, const struct task *tasks,
                               uint32_t count) {
  CUfunction common = module->common_relay[tasks->arithmetic.number];
  for (const struct task *task = tasks; task < tasks + count; task++) {
    if (!is_common(task) || task->job.collective != COLLECTIVE_ALL_REDUCE ||
        task->arithmetic.number != tasks->arithmetic.number)
      return module->relay;
  }
  return common ? common : module->relay;
}

static struct fit fit_several(const struct module *module, const struct task *tasks, bool is_far,
                              struct work_batch *batch) {
  bool relays = !is_far && can_relay(tasks, batch->count);
  uint32_t warps = relays ? module->ll_movers / RELAY_SQUADS : LL_GENERAL_MOVER_WARPS;
  uint64_t blocks = 0;
  uint64_t movers = 0;
  for (struct work *work = batch->works; work < batch->works + batch->count; work++) {
    blocks = larger(blocks, work->task.job.channels);
    movers = larger(movers, set_crews(&work->gait.ll, &work->task.job, warps, is_far));
  }
  if (!relays) return (struct fit){module->batch, (uint32_t)blocks, 1 + (uint32_t)movers};
  return (struct fit){relay_kernel(module, tasks, batch->count), (uint32_t)blocks,
                      RELAY_SQUADS * (1 + (uint32_t)movers)};
}

struct fit fit_tasks(const struct module *module, const struct task *tasks, uint32_t count,
                     bool is_far, struct work_batch *batch) {
  batch->count = count;
  for (uint32_t i = 0; i < count; i++) batch->works[i].task = tasks[i];
  return count == 1 ? fit_one(module, batch->works, is_far)
                    : fit_several(module, tasks, is_far, batch);
}

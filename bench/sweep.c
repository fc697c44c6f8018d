#include "sweep.h"

#include <stdlib.h>
#include <unistd.h>

#include "fail.h"
#include "kinds.h"
#include "report.h"

static_assert(sizeof(RankInfo) <= TEAM_RECORD_BYTES, "a RankInfo must fit the mailbox");

static RankInfo *gather_ranks(const Team *team) {
  RankInfo *mine = calloc_or_fail((size_t)team->size, sizeof *mine);
  FOR_EACH_RANK(rank, team) {
    RankInfo *info = &mine[rank - team->ranks];
    info->pid = getpid();
    info->device = rank->device.number;
    gethostname(info->host, sizeof info->host - 1);
    rank->device.ops->identify(&rank->device, &info->identity);
  }
  RankInfo *all = team_gather(team, mine, (size_t)team->size * sizeof *mine);
  free(mine);
  return all;
}

/* Replays issue more calls than the other methods do, so either all ranks use graphs or none. */
static bool can_use_graph(const Job *job, const RankInfo *ranks) {
  for (int i = 0; i < job->ranks; i++) {
    if (ranks[i].device == DEVICE_HOST) return false;
  }
  return job->options.replays > 0;
}

static size_t next_size(const Options *options, size_t bytes) {
  if (options->step_factor == 1) return bytes + options->step_bytes;
  if (bytes == 0) return 1;
  size_t factor = (size_t)options->step_factor;
  size_t parts = (size_t)options->parts;
  size_t power = options->min_bytes ? options->min_bytes : 1;
  while (power * factor <= bytes) power *= factor;
  size_t next = bytes + (power * (factor - 1) + parts - 1) / parts;
  return next < power * factor ? next : power * factor;
}

static void sweep_sizes(const Team *team, Case test, bool use_graph, Report *report) {
  const Options *options = &team->job->options;
  for (size_t size = options->min_bytes; size <= options->max_bytes;
       size = next_size(options, size)) {
    collectives_fit(team->job->collective, team->job->ranks, size, &test);
    Row row = {.test = test};
    if (report->prints) progress_show(&report->progress, report->rows, test.size);
    for (Placement placement = OUT_OF_PLACE; placement < PLACEMENT_COUNT; placement++) {
      for (int library = 0; library < team->job->library_count; library++) {
        row.results[library][placement] = measure(team, &test, library, placement, use_graph);
      }
    }
    if (report->prints) progress_hide(&report->progress);
    report_row(report, &row);
  }
}

static bool is_chosen(int choice, int value) {
  return choice == OPTIONS_ALL || choice == value;
}

static int chosen_op(const Job *job) {
  return job->collective->source == FROM_ALL_REDUCED ? job->options.op : ncclSum;
}

/* Zero if the run never stops. */
static uint64_t count_rows(const Job *job) {
  const Options *options = &job->options;
  uint64_t sizes = 0;
  if (options->step_factor == 1) {
    sizes = (options->max_bytes - options->min_bytes) / options->step_bytes + 1;
  } else {
    for (size_t size = options->min_bytes; size <= options->max_bytes;
         size = next_size(options, size))
      sizes++;
  }
  uint64_t types = options->type == OPTIONS_ALL ? ncclNumTypes : 1;
  uint64_t ops = chosen_op(job) == OPTIONS_ALL ? KINDS_OP_COUNT : 1;
  return sizes * types * ops * (uint64_t)options->cycles;
}

static void sweep_cases(const Team *team, bool use_graph, Report *report) {
  const Options *options = &team->job->options;
  const Collective *collective = team->job->collective;
  int op = chosen_op(team->job);
  Case test = {.root = collectives_has_root(collective) ? options->root : -1};
  for (test.type = 0; test.type < ncclNumTypes; test.type++) {
    for (test.op = 0; test.op < KINDS_OP_COUNT; test.op++) {
      if (is_chosen(options->type, (int)test.type) && is_chosen(op, test.op)) {
        sweep_sizes(team, test, use_graph, report);
      }
    }
  }
}

bool sweep_run(const Team *team) {
  RankInfo *ranks = gather_ranks(team);
  bool use_graph = can_use_graph(team->job, ranks);
  Report report = report_begin(team, ranks, use_graph);
  free(ranks);
  report.progress = progress_begin(count_rows(team->job));
  int cycles = team->job->options.cycles;
  for (long cycle = 0; cycles == 0 || cycle < cycles; cycle++) {
    sweep_cases(team, use_graph, &report);
  }
  bool passed = report_end(&report);
  /* A launcher ends the whole job when one process fails, so none leaves before the footer. */
  team_barrier(team);
  return passed;
}

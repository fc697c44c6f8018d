#include "measure.h"

#include <math.h>
#include <stdlib.h>

#include "buffers.h"
#include "fail.h"
#include "kinds.h"

typedef struct {
  const Team *team;
  const Options *options;
  const Collective *collective;
  const Case *test;
  int library;
  Placement placement;
  bool use_graph;
  int iterations;
  int input_blocks, output_blocks;
  size_t element_bytes, block_bytes, period_bytes, offset, stride;
  char *period; /* room for one */
} Trial;

/* In place, the smaller buffer is the rank's own block of the larger. */
static char *locate(const Trial *trial, const Rank *rank, int side, bool is_smaller) {
  bool in_place = trial->placement == IN_PLACE;
  char *start = rank->buffers[trial->library][in_place ? SIDE_OUTPUT : side].memory + trial->offset;
  return in_place && is_smaller ? start + (size_t)rank->number * trial->block_bytes : start;
}

static char *input_of(const Trial *trial, const Rank *rank, int block) {
  char *start = locate(trial, rank, SIDE_INPUT, trial->input_blocks < trial->output_blocks);
  return start + (size_t)block * trial->block_bytes;
}

static char *output_of(const Trial *trial, const Rank *rank, int block) {
  char *start = locate(trial, rank, SIDE_OUTPUT, trial->output_blocks < trial->input_blocks);
  return start + (size_t)block * trial->block_bytes;
}

/* Each call of a group has the same data, in its own part of the buffers. */
static void fill(const Trial *trial, const Rank *rank, char *block, const char *period) {
  for (int i = 0; i < trial->options->group_size; i++, block += trial->stride)
    device_fill(&rank->device, block, trial->block_bytes, period, trial->period_bytes);
}

static char *input_period(const Rank *rank, int block) {
  return rank->input_periods + (size_t)block * PATTERN_MAX_BYTES;
}

static int written_blocks(const Trial *trial, const Rank *rank) {
  bool is_idle = trial->collective->output_only_at_root && rank->number != trial->test->root;
  return is_idle ? 0 : trial->output_blocks;
}

/* Each round has new data, so that nothing left over from an earlier call can pass for a result. */
static Pattern pattern_for(const Trial *trial, int round) {
  uint64_t variant = ((uint64_t)round * LIBRARY_COUNT + (uint64_t)trial->library) * PLACEMENT_COUNT;
  return (Pattern){.type = trial->test->type,
                   .op = trial->test->op,
                   .ranks = trial->team->job->ranks,
                   .length = trial->period_bytes / trial->element_bytes,
                   .seed = ((variant + trial->placement) << 41) + trial->block_bytes};
}

static char *expected_period(const Trial *trial, int round, const Rank *rank, int block) {
  Pattern pattern = pattern_for(trial, round);
  collectives_expect(trial->collective, &pattern, trial->test->root, rank->number, block,
                     trial->period);
  return trial->period;
}

static void write_inputs(const Trial *trial) {
  FOR_EACH_RANK(rank, trial->team) {
    for (int block = 0; block < trial->input_blocks; block++) {
      fill(trial, rank, input_of(trial, rank, block), input_period(rank, block));
    }
  }
}

/* Gives the ranks outputs in which every bit is wrong, and then the round's inputs. */
static void prepare(const Trial *trial, int round) {
  Pattern pattern = pattern_for(trial, round);
  FOR_EACH_RANK(rank, trial->team) {
    for (int block = 0; block < written_blocks(trial, rank); block++) {
      char *poison = expected_period(trial, round, rank, block);
      for (size_t i = 0; i < trial->period_bytes; i++) poison[i] = (char)~poison[i];
      fill(trial, rank, output_of(trial, rank, block), poison);
    }
    for (pattern.block = 0; pattern.block < trial->input_blocks; pattern.block++) {
      pattern_input(&pattern, rank->number, input_period(rank, pattern.block));
    }
  }
  write_inputs(trial);
}

static uint64_t count_wrong(const Trial *trial, int round) {
  uint64_t wrong = 0;
  FOR_EACH_RANK(rank, trial->team) {
    for (int block = 0; block < written_blocks(trial, rank); block++) {
      const char *expected = expected_period(trial, round, rank, block);
      char *output = output_of(trial, rank, block);
      for (int i = 0; i < trial->options->group_size; i++, output += trial->stride) {
        wrong += device_count_wrong(&rank->device, output, trial->block_bytes, expected,
                                    trial->period_bytes, trial->element_bytes);
      }
    }
  }
  return wrong;
}

static int root_at(const Trial *trial, int left) {
  int ranks = trial->team->job->ranks;
  return (trial->test->root + (trial->options->moves_root ? ranks - left % ranks : 0)) % ranks;
}

/* Works out an iteration's arguments. `left` more follow it, so the last has the case's own root
 * and the first communicator. */
static void aim(const Trial *trial, int left) {
  FOR_EACH_RANK(rank, trial->team) {
    rank->call = (Call){.input = input_of(trial, rank, 0),
                        .output = output_of(trial, rank, 0),
                        .count = trial->test->count,
                        .type = trial->test->type,
                        .op = (ncclRedOp_t)trial->test->op,
                        .root = root_at(trial, left),
                        .rank = rank->number,
                        .ranks = trial->team->job->ranks,
                        .comm = rank->comms[trial->library][left % trial->options->communicators],
                        .stream = rank->device.stream};
  }
}

/* As in nccl-tests, mulsum's operator is made for each call. */
static void call_with_scalar(const Trial *trial, Call call) {
  const Team *team = trial->team;
  const Library *api = &team->job->libraries[trial->library];
  uint64_t scalar = pattern_scalar(call.type, call.rank);
  ncclResult_t result = api->ncclRedOpCreatePreMulSum(&call.op, &scalar, call.type,
                                                      ncclScalarHostImmediate, call.comm);
  team_check(team, trial->library, result, "ncclRedOpCreatePreMulSum");
  team_check(team, trial->library, trial->collective->call(api, &call), trial->collective->name);
  team_check(team, trial->library, api->ncclRedOpDestroy(call.op, call.comm), "ncclRedOpDestroy");
}

/* The iteration that is aimed: a group of calls on each rank. */
static void fire(const Trial *trial) {
  int calls = trial->options->group_size;
  const Team *team = trial->team;
  const Library *api = &team->job->libraries[trial->library];
  team_begin_group(team, trial->library, calls);
  for (int i = 0; i < calls; i++) {
    FOR_EACH_RANK(rank, team) {
      if (i > 0) rank->call.input += trial->stride;
      if (i > 0) rank->call.output += trial->stride;
      if (trial->test->op == KINDS_MULSUM) {
        call_with_scalar(trial, rank->call);
      } else {
        team_check(team, trial->library, trial->collective->call(api, &rank->call),
                   trial->collective->name);
      }
    }
  }
  team_end_group(team, trial->library, calls);
}

static void issue(const Trial *trial, int left) {
  aim(trial, left);
  fire(trial);
}

static void capture(const Trial *trial, int iterations) {
  FOR_EACH_RANK(rank, trial->team) rank->device.ops->begin_capture(&rank->device);
  for (int left = iterations; left-- > 0;) issue(trial, left);
  FOR_EACH_RANK(rank, trial->team) rank->device.ops->end_capture(&rank->device);
}

static void replay(const Trial *trial) {
  FOR_EACH_RANK(rank, trial->team) rank->device.ops->replay(&rank->device);
}

/* Each of the three methods stores, for each repeat, the seconds that all its iterations took. */

static void time_graph(const Trial *trial, double *seconds) {
  const Options *options = trial->options;
  capture(trial, trial->iterations);
  team_barrier(trial->team);
  /* Ranks leave the barrier at different times, but they finish this untimed replay together. */
  replay(trial);
  for (int repeat = 0; repeat <= options->repeats; repeat++) {
    FOR_EACH_RANK(rank, trial->team) rank->device.ops->mark(&rank->device, repeat);
    for (int i = 0; repeat < options->repeats && i < options->replays; i++) replay(trial);
  }
  team_wait(trial->team, trial->library);
  for (int repeat = 0; repeat < options->repeats; repeat++) {
    seconds[repeat] = 0;
    FOR_EACH_RANK(rank, trial->team) {
      double taken = rank->device.ops->seconds_to_next_mark(&rank->device, repeat);
      seconds[repeat] = fmax(seconds[repeat], taken / options->replays);
    }
  }
}

static void time_stream(const Trial *trial, double *seconds) {
  for (int repeat = 0; repeat < trial->options->repeats; repeat++) {
    team_barrier(trial->team);
    double start = team_clock();
    for (int left = trial->iterations; left-- > 0;) {
      issue(trial, left);
      if (trial->options->blocking) team_wait(trial->team, trial->library);
    }
    double enqueued = team_clock();
    team_wait(trial->team, trial->library);
    seconds[repeat] = (trial->options->cpu_time ? enqueued : team_clock()) - start;
  }
}

/* A program has just written its inputs. Unwritten ones would stay in the peers' caches. */
static void time_host(const Trial *trial, double *seconds) {
  int left = trial->options->repeats * trial->iterations;
  for (int repeat = 0; repeat < trial->options->repeats; repeat++) {
    team_barrier(trial->team);
    seconds[repeat] = 0;
    for (int i = 0; i < trial->iterations; i++) {
      write_inputs(trial);
      aim(trial, --left);
      double start = team_clock();
      fire(trial);
      seconds[repeat] += team_clock() - start;
    }
  }
}

static int compare_doubles(const void *a, const void *b) {
  double x = *(const double *)a, y = *(const double *)b;
  return (x > y) - (x < y);
}

double measure_median(double *values, int count) {
  qsort(values, (size_t)count, sizeof *values, compare_doubles);
  return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

static double time_one_call(const Trial *trial) {
  const Options *options = trial->options;
  team_barrier(trial->team);
  for (int left = options->warmups; left-- > 0;) issue(trial, left);
  team_wait(trial->team, trial->library);

  double seconds[OPTIONS_MAX_REPEATS];
  if (trial->use_graph) {
    time_graph(trial, seconds);
  } else if (trial->team->ranks->device.number == DEVICE_HOST) {
    time_host(trial, seconds);
  } else {
    time_stream(trial, seconds);
  }
  return measure_median(seconds, options->repeats) / trial->iterations / options->group_size;
}

/* Returns the most wrong elements that any one check found. */
static uint64_t check(const Trial *trial) {
  /* In place, the timed calls fed on their own results, so only fresh calls can be checked. */
  uint64_t worst = trial->placement == OUT_OF_PLACE ? count_wrong(trial, 0) : 0;
  if (trial->use_graph) {
    /* What a library wrongly fixes at capture is still right in the first replay. */
    capture(trial, 1);
    team_barrier(trial->team);
    replay(trial);
    team_wait(trial->team, trial->library);
  }
  for (int round = 1; round <= trial->options->checks; round++) {
    prepare(trial, round);
    team_barrier(trial->team);
    trial->use_graph ? replay(trial) : issue(trial, 0);
    team_wait(trial->team, trial->library);
    uint64_t wrong = count_wrong(trial, round);
    if (wrong > worst) worst = wrong;
  }
  return worst;
}

static Measurement combine(const Team *team, Measurement mine) {
  Measurement *all = team_gather(team, &mine, sizeof mine);
  /* A library that is broken enough could lose this team's own count on the way. */
  all[team->number] = mine;
  Measurement result = all[0];
  for (int i = 1; i < team->job->teams; i++) {
    result.wrong += all[i].wrong;
    switch (team->job->options.average) {
      case AVERAGE_MEAN: result.seconds += (all[i].seconds - result.seconds) / (i + 1); break;
      case AVERAGE_MIN: result.seconds = fmin(result.seconds, all[i].seconds); break;
      case AVERAGE_MAX: result.seconds = fmax(result.seconds, all[i].seconds); break;
      default: break;
    }
  }
  free(all);
  return result;
}

static int iterations_for(const Options *options, size_t bytes) {
  if (options->volume == 0 || bytes == 0) return options->iterations;
  size_t fitting = options->volume < bytes ? 1 : options->volume / bytes;
  return fitting < (size_t)options->iterations ? (int)fitting : options->iterations;
}

bool measure_checks(const Job *job, Placement placement) {
  return job->options.checks && !(placement == IN_PLACE && job->collective->undefined_in_place);
}

Measurement measure(const Team *team, const Case *test, int library, Placement placement,
                    bool use_graph) {
  const Options *options = &team->job->options;
  const Collective *collective = team->job->collective;
  size_t element = kinds_types[test->type].size;
  size_t period = test->count < PATTERN_PERIOD ? test->count : PATTERN_PERIOD;
  Trial trial = {.team = team,
                 .options = options,
                 .collective = collective,
                 .test = test,
                 .library = library,
                 .placement = placement,
                 .use_graph = use_graph,
                 .iterations = iterations_for(options, test->size),
                 .input_blocks = collectives_input_blocks(collective, team->job->ranks),
                 .output_blocks = collectives_output_blocks(collective, team->job->ranks),
                 .element_bytes = element,
                 .block_bytes = test->count * element,
                 .period_bytes = period * element,
                 .offset = (size_t)options->misalignment * element,
                 .stride = buffers_stride(options, test->size),
                 .period = calloc_or_fail(period + 1, element)};
  prepare(&trial, 0);
  Measurement mine = {.seconds = time_one_call(&trial)};
  if (measure_checks(team->job, placement)) mine.wrong = check(&trial);
  free(trial.period);
  return combine(team, mine);
}

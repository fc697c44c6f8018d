#include "run.h"

#include <stdlib.h>
#include <string.h>

#include "buffers.h"
#include "costs.h"
#include "fail.h"
#include "launch.h"
#include "sweep.h"

typedef struct {
  Team team;
  const Team *process;           /* all the ranks of this process */
  const ncclUniqueId *linked_id; /* the same for every worker */
  pthread_t thread;
  bool passed;
} Worker;

static bool leads_process(const Worker *worker) {
  return worker->team.ranks == worker->process->ranks;
}

static void meet_threads(const Worker *worker) {
  pthread_barrier_wait(&worker->team.job->threads);
}

static void join(const Worker *worker, int library, const ncclUniqueId *id) {
  meet_threads(worker);
  if (worker->team.job->options.parallel_init) {
    team_join(&worker->team, library, id);
  } else if (leads_process(worker)) {
    team_join(worker->process, library, id);
  }
  meet_threads(worker);
}

static void *work(void *argument) {
  Worker *worker = argument;
  int libraries = worker->team.job->library_count;
  join(worker, LIBRARY_LINKED, worker->linked_id);
  if (leads_process(worker)) {
    team_open(worker->process);
    /* The first communicator can carry ordinary ids for any others. */
    unsetenv("NCCL_COMM_ID");
  }
  meet_threads(worker);
  if (libraries > 1) {
    ncclUniqueId id = team_share_id(&worker->team, LIBRARY_OTHER);
    join(worker, LIBRARY_OTHER, &id);
  }
  for (int library = 0; leads_process(worker) && library < libraries; library++) {
    buffers_open(worker->process, library);
  }
  meet_threads(worker);
  worker->passed = sweep_run(&worker->team);
  if (worker->team.job->options.costs) costs_report(&worker->team);
  return NULL;
}

static bool run_threads(const Team *process, const ncclUniqueId *id) {
  Job *job = process->job;
  int threads = job->options.threads, size = job->options.ranks_per_thread;
  Worker *workers = calloc_or_fail((size_t)threads, sizeof *workers);
  pthread_barrier_init(&job->threads, NULL, (unsigned)threads);
  for (int i = 0; i < threads; i++) {
    Rank *ranks = process->ranks + (ptrdiff_t)i * size;
    Team team = {.job = job, .number = ranks->number / size, .ranks = ranks, .size = size};
    workers[i] = (Worker){.team = team, .process = process, .linked_id = id};
    int error = pthread_create(&workers[i].thread, NULL, work, &workers[i]);
    if (error) FAIL("cannot start a thread: %s", strerror(error));
  }
  bool passed = true;
  for (int i = 0; i < threads; i++) {
    pthread_join(workers[i].thread, NULL);
    passed = passed && workers[i].passed;
  }
  pthread_barrier_destroy(&job->threads);
  free(workers);
  return passed;
}

static Launch start_processes(const Options *options) {
  Launch launch = launch_from_environment();
  if (options->processes == 0) {
    launch_choose_address();
    return launch;
  }
  if (launch.processes > 1) FAIL("leave out --ranks: a launcher has started the processes");
  return launch_fork(options->processes);
}

static Team number_ranks(Job *job, const Launch *launch) {
  int size = job->options.threads * job->options.ranks_per_thread;
  job->ranks = launch->processes * size;
  job->teams = launch->processes * job->options.threads;
  if (job->options.root >= job->ranks) FAIL("-r must be below the number of ranks, %d", job->ranks);
  Team process = {.job = job, .ranks = calloc_or_fail((size_t)size, sizeof(Rank)), .size = size};
  for (int i = 0; i < size; i++) {
    process.ranks[i].number = launch->process * size + i;
    process.ranks[i].local_number = launch->local_process * size + i;
  }
  return process;
}

Verdict run_benchmark(const Collective *collective, const Options *options) {
  Launch launch = start_processes(options);
  return run_launched(collective, options, &launch);
}

Verdict run_launched(const Collective *collective, const Options *options, const Launch *launch) {
  Job job = {.options = *options,
             .collective = collective,
             .libraries = {library_linked()},
             .library_count = 1};
  Team process = number_ranks(&job, launch);
  /* Ranks on one GPU wait for each other, so their streams must not share a hardware queue. */
  if (process.size > 1) setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 0);
  if (job.options.other_library) {
    job.libraries[job.library_count++] = library_load(job.options.other_library);
  }
  ncclUniqueId id = launch_unique_id(launch);
  bool passed = run_threads(&process, &id);
  /* Graphs go first: NCCL does not destroy a communicator that a graph still refers to. */
  team_close(&process);
  for (int library = job.library_count - 1; library >= 0; library--) {
    buffers_close(&process, library);
    team_leave(&process, library);
  }
  free(process.ranks);
  return (Verdict){.passed = passed, .has_reported = launch->process == 0};
}

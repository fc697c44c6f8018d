#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "command.h"
#include "commands.h"
#include "json.h"
#include "stored.h"
#include "terminal.h"
#include "trace/late.h"
#include "trace/write.h"

enum { LISTED_WORKERS = 8, LINE_BYTES = 2048 };

static double seconds(int64_t nanoseconds) {
  return (double)nanoseconds / 1e9;
}

static int compare_workers(const void *one, const void *other) {
  const struct worker *a = one;
  const struct worker *b = other;
  if (a->late_calls != b->late_calls) return a->late_calls > b->late_calls ? -1 : 1;
  return (a->late_by < b->late_by) - (a->late_by > b->late_by);
}

static int64_t count_absent_ranks(const struct timeline *timeline) {
  int64_t absent = 0;
  for (size_t first = 0, count; first < timeline->lane_count; first += count) {
    count = timeline_siblings(timeline, &timeline->lanes[first]);
    if (timeline->lanes[first].size > (int64_t)count)
      absent += timeline->lanes[first].size - (int64_t)count;
  }
  return absent;
}

static void add_verdict(struct text *text, const struct timeline *timeline, int64_t least) {
  const struct worker *worst = timeline->workers;
  if (timeline->compared == 0) {
    text_add(text, "no collective is in the traces of two ranks, so none can be compared");
  } else if (worst->late_calls == 0) {
    text_add(text, "no rank was late by ");
    stored_add_duration(text, seconds(least));
    text_add(text, " for any of %" PRIu64 " collectives", timeline->compared);
  } else {
    timeline_add_worker(text, worst);
    text_add(text, " of ");
    stored_add_communicator(text, stored_name(worst->lane->heading, "name"), worst->lane->id);
    text_add(text, " is late most often: for %" PRIu64 " of %" PRIu64 " collectives",
             worst->late_calls, timeline->compared);
  }
}

static void print_worker(const struct worker *worker) {
  char name[LINE_BYTES];
  char total[32];
  struct text text = text_begin(name, sizeof name);
  timeline_add_worker(&text, worker);
  text = text_begin(total, sizeof total);
  stored_add_duration(&text, seconds(worker->late_by));
  terminal_print(stdout, STYLE_PLAIN, "  %10" PRIu64 "  %12s  %s\n", worker->late_calls, total,
                 name);
}

static void print_summary(const struct timeline *timeline, const char *verdict, const char *path) {
  terminal_print(stdout, STYLE_STRONG, "%s\n", verdict);
  if (timeline->workers[0].late_calls) printf("\n  times late     by in all\n");
  for (size_t i = 0; i < timeline->worker_count && i < LISTED_WORKERS; i++) {
    if (timeline->workers[i].late_calls) print_worker(&timeline->workers[i]);
  }
  terminal_print(stdout, STYLE_PLAIN,
                 "\nThe timeline has %" PRIu64
                 " calls of %zu ranks. Open it at ui.perfetto.dev: %s\n",
                 timeline->call_count, timeline->worker_count, path);
  if (timeline->missed)
    printf("%" PRIu64 " more calls went by too fast to be recorded.\n", timeline->missed);
  int64_t absent = count_absent_ranks(timeline);
  if (absent)
    printf("Ranks without a trace: %" PRId64 ". Copy the other hosts' files here.\n", absent);
  if (timeline->other_jobs)
    printf("Earlier jobs in the folder: %zu. --all takes them too.\n", timeline->other_jobs);
}

static void print_json(const struct timeline *timeline, const char *verdict, const char *path) {
  json_t *ranks = json_array();
  for (size_t i = 0; i < timeline->worker_count; i++) {
    const struct worker *worker = &timeline->workers[i];
    json_t *heading = worker->lane->heading;
    json_array_append_new(
        ranks, json_pack("{si ss ss sI sI sf}", "rank", worker->lane->rank, "communicator",
                         worker->lane->id, "host", stored_name(heading, "host"), "pid",
                         (json_int_t)stored_number(heading, "pid"), "late_calls",
                         (json_int_t)worker->late_calls, "late_seconds", seconds(worker->late_by)));
  }
  json_print(json_pack("{so so sI sI sI sI sI so}", "verdict", json_text(verdict), "timeline",
                       json_text(path), "calls", (json_int_t)timeline->call_count, "missed_calls",
                       (json_int_t)timeline->missed, "compared_collectives",
                       (json_int_t)timeline->compared, "absent_ranks",
                       (json_int_t)count_absent_ranks(timeline), "other_jobs",
                       (json_int_t)timeline->other_jobs, "ranks", ranks));
}

/* The folder may be shared, so what has this name may be another user's link. */
static FILE *replace_privately(const char *path) {
  unlink(path);
  int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
  return fd < 0 ? NULL : fdopen(fd, "w");
}

int trace_command(int argc, char **argv) {
  bool as_json = false;
  bool takes_all = false;
  const char *output = NULL;
  const char *late = "1000";
  const struct command_flag flags[] = {
      {"output", "where the timeline goes (FOLDER/timeline.json)", .value = &output, "FILE", 'o'},
      {"late", "a rank is late from so many microseconds on (1000)", .value = &late, "US"},
      {"all", "take all jobs in the folder, not only the latest", .given = &takes_all},
      {"json", "print JSON", .given = &as_json},
      {0}};
  const struct command_syntax syntax = {
      "trace [FLAG]... FOLDER",
      "Merges what a job has recorded with LOCKSTEP_TRACE=FOLDER into one timeline for Perfetto,\n"
      "and names the rank that is late for its collectives most often.",
      "Exit status: 0 the timeline is written, 2 wrong usage, 3 it is not.", flags,
      .most_operands = 1};
  const char *folder = command_parse(&syntax, argc, argv)[0];
  if (!folder) command_fail(EXIT_USAGE, "trace needs the folder that LOCKSTEP_TRACE named");
  int64_t least = command_integer("--late", late, 1, INT_MAX) * MICROSECOND;
  static struct timeline timeline;
  timeline_read(&timeline, folder, takes_all);
  late_align_clocks(&timeline);
  late_count(&timeline, least);
  char *path = output ? command_format("%s", output) : command_format("%s/timeline.json", folder);
  timeline_write(&timeline, output ? fopen(path, "we") : replace_privately(path), path);
  /* From here on, lanes no longer find their workers. */
  qsort(timeline.workers, timeline.worker_count, sizeof *timeline.workers, compare_workers);
  char verdict[LINE_BYTES];
  struct text text = text_begin(verdict, sizeof verdict);
  add_verdict(&text, &timeline, least);
  (as_json ? print_json : print_summary)(&timeline, verdict, path);
  free(path);
  return EXIT_FINE;
}

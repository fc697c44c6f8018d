#include "report.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "fail.h"
#include "kinds.h"

static const char *const placement_keys[PLACEMENT_COUNT] = {"out_of_place", "in_place"};

static bool compares(const Job *job) {
  return job->library_count > 1;
}

static bool share_gpu(const RankInfo *a, const RankInfo *b) {
  return memcmp(a->identity.uuid, b->identity.uuid, sizeof a->identity.uuid) == 0;
}

static int version_of(const Library *library) {
  int version = 0;
  library_check(library, library->ncclGetVersion(&version), "ncclGetVersion");
  return version;
}

static void print_settings(const Job *job, bool use_graph) {
  const Options *options = &job->options;
  bool by_factor = options->step_factor > 1;
  printf("# Collective test starting: %s_perf\n", job->collective->name);
  printf("# nThread %d nGpus %d minBytes %zu maxBytes %zu step: %zu(%s)", options->threads,
         options->ranks_per_thread, options->min_bytes, options->max_bytes,
         by_factor ? (size_t)options->step_factor : options->step_bytes,
         by_factor ? "factor" : "bytes");
  printf(" warmup iters: %d iters: %d agg iters: %d validation: %d graph: %d", options->warmups,
         options->iterations, options->group_size, options->checks,
         use_graph ? options->replays : 0);
  printf(" repeats: %d volume: %zu register: %d\n", options->repeats, options->volume,
         options->registration);
  for (int i = 0; i < job->library_count; i++) {
    const Library *library = &job->libraries[i];
    printf("# %s %s, version %d\n", i == LIBRARY_LINKED ? "Library" : "vs", library->name,
           version_of(library));
  }
  if (options->replays && !use_graph) printf("# -G is ignored: host memory has no graphs\n");
}

static bool take_turns(const RankInfo *a, const RankInfo *b) {
  return a->device != DEVICE_HOST && !a->identity.under_mps && a->pid != b->pid && share_gpu(a, b);
}

static void print_ranks(const RankInfo *ranks, int count) {
  bool sliced = false;
  printf("#\n# Using devices\n");
  for (int i = 0; i < count; i++) {
    printf("#  Rank %2d Pid %6d on %10s device %2d %s%s\n", i, ranks[i].pid, ranks[i].host,
           ranks[i].device, ranks[i].identity.name, ranks[i].identity.under_mps ? " (MPS)" : "");
    for (int j = 0; j < i && !sliced; j++) sliced = take_turns(&ranks[i], &ranks[j]);
  }
  if (sliced) {
    printf("#\n# Processes take turns on a GPU without MPS, so the times are meaningless.\n");
    printf("# Run under tools/with-mps, or use threads (-t).\n");
  }
}

static void print_headings(const Job *job) {
  const char *time = job->options.cpu_time ? "cputime" : "time";
  printf("#\n#%49s%-34s%-34s", "", "           out-of-place", "             in-place");
  if (compares(job)) printf("%-25s%s", "     vs, out-of-place", "       vs, in-place");
  printf("\n#%11s %13s %9s %7s %5s", "size", "count", "type", "redop", "root");
  for (int i = 0; i < PLACEMENT_COUNT; i++) {
    printf(" %9s %7s %7s %7s", time, "algbw", "busbw", "#wrong");
  }
  for (int i = 0; compares(job) && i < PLACEMENT_COUNT; i++) {
    printf(" %9s %6s %7s", time, "ratio", "#wrong");
  }
  printf("\n#%11s %13s %23s", "(B)", "(elements)", "");
  printf(" %9s %7s %7s %17s %7s %7s", "(us)", "(GB/s)", "(GB/s)", "(us)", "(GB/s)", "(GB/s)");
  if (compares(job)) printf(" %17s %24s", "(us)", "(us)");
  printf("\n");
}

static void write_json_header(FILE *json, const Job *job, const RankInfo *ranks, bool use_graph) {
  int gpus = 0;
  for (int i = 0; i < job->ranks; i++) {
    bool is_new = ranks[i].device != DEVICE_HOST;
    for (int j = 0; j < i && is_new; j++) is_new = !share_gpu(&ranks[i], &ranks[j]);
    gpus += is_new;
  }
  fprintf(json, "{\"collective\": \"%s\", \"ranks\": %d, \"gpus\": %d, \"device\": \"",
          job->collective->name, job->ranks, gpus);
  for (const char *c = ranks->identity.name; *c; c++) {
    fputc(*c < ' ' || *c > '~' || *c == '"' || *c == '\\' ? '?' : *c, json);
  }
  fprintf(json, "\", \"graph\": %s, ", use_graph ? "true" : "false");
  if (compares(job))
    fprintf(json, "\"vs_version\": %d, ", version_of(&job->libraries[LIBRARY_OTHER]));
  fprintf(json, "\"results\": [");
}

Report report_begin(const Team *team, const RankInfo *ranks, bool use_graph) {
  const Job *job = team->job;
  Report report = {.job = job, .prints = team->number == 0};
  if (!report.prints) return report;
  if (job->options.json_path) {
    report.json = fopen(job->options.json_path, "we");
    if (!report.json) FAIL("cannot write %s: %s", job->options.json_path, strerror(errno));
    write_json_header(report.json, job, ranks, use_graph);
  }
  print_settings(job, use_graph);
  print_ranks(ranks, job->ranks);
  print_headings(job);
  fflush(stdout);
  return report;
}

static const char *op_name(const Job *job, const Row *row) {
  return job->collective->source == FROM_ALL_REDUCED ? kinds_ops[row->test.op] : "none";
}

typedef struct {
  double microseconds, bandwidth, bus_bandwidth;
  double ratio; /* of this time to the linked library's */
  uint64_t wrong;
} Cell;

static Cell cell_of(const Job *job, const Row *row, int library, int placement) {
  const Measurement *result = &row->results[library][placement];
  double linked_seconds = row->results[LIBRARY_LINKED][placement].seconds;
  Cell cell = {.microseconds = result->seconds * 1e6, .wrong = result->wrong};
  if (result->seconds > 0) cell.bandwidth = (double)row->test.size / result->seconds / 1e9;
  if (linked_seconds > 0) cell.ratio = result->seconds / linked_seconds;
  cell.bus_bandwidth = cell.bandwidth * job->collective->bus_factor(job->ranks);
  return cell;
}

static void print_row(const Job *job, const Row *row) {
  printf("%12zu %13zu %9s %7s %5d", row->test.size, row->test.count,
         kinds_types[row->test.type].name, op_name(job, row), row->test.root);
  for (int library = 0; library < job->library_count; library++) {
    for (int placement = 0; placement < PLACEMENT_COUNT; placement++) {
      Cell cell = cell_of(job, row, library, placement);
      printf(" %9.2f", cell.microseconds);
      library == LIBRARY_LINKED ? printf(" %7.2f %7.2f", cell.bandwidth, cell.bus_bandwidth)
                                : printf(" %6.2f", cell.ratio);
      measure_checks(job, placement) ? printf(" %7" PRIu64, cell.wrong) : printf(" %7s", "N/A");
    }
  }
  printf("\n");
  fflush(stdout);
}

static void write_json_row(const Report *report, const Row *row) {
  FILE *json = report->json;
  fprintf(json, "%s\n  {\"size\": %zu, \"count\": %zu, \"type\": \"%s\", \"redop\": \"%s\"",
          report->rows ? "," : "", row->test.size, row->test.count,
          kinds_types[row->test.type].name, op_name(report->job, row));
  for (int library = 0; library < report->job->library_count; library++) {
    for (int placement = 0; placement < PLACEMENT_COUNT; placement++) {
      Cell cell = cell_of(report->job, row, library, placement);
      fprintf(json, ", \"%s%s\": {\"time\": %g, \"algbw\": %g, \"busbw\": %g, \"wrong\": ",
              library == LIBRARY_LINKED ? "" : "vs_", placement_keys[placement], cell.microseconds,
              cell.bandwidth, cell.bus_bandwidth);
      measure_checks(report->job, placement) ? fprintf(json, "%" PRIu64 "}", cell.wrong)
                                             : fprintf(json, "null}");
    }
  }
  fprintf(json, "}");
}

void report_row(Report *report, const Row *row) {
  const Job *job = report->job;
  if (report->prints) print_row(job, row);
  if (report->json) write_json_row(report, row);
  /* An empty call does no work, so its ratio means nothing. */
  bool has_ratio = compares(job) && row->test.count > 0;
  for (int placement = 0; placement < PLACEMENT_COUNT; placement++) {
    Cell linked = cell_of(job, row, LIBRARY_LINKED, placement);
    Cell other = cell_of(job, row, LIBRARY_OTHER, placement);
    report->wrong += linked.wrong + other.wrong;
    report->bus_bandwidth_sum += linked.bus_bandwidth / PLACEMENT_COUNT;
    if (has_ratio) report->log_ratio_sums[placement] += log(other.ratio);
  }
  report->ratios += has_ratio;
  report->rows++;
}

/* The average bus bandwidth, in GB/s, below which a run fails; 0 if none was asked for. */
static double least_bandwidth(void) {
  const char *text = getenv("NCCL_TESTS_MIN_BW");
  if (!text || !*text) return 0;
  char *end;
  double wanted = strtod(text, &end);
  if (*end) FAIL("NCCL_TESTS_MIN_BW must be a number of GB/s, not \"%s\"", text);
  return 0.9 * wanted;
}

static const char *verdict(bool passed) {
  return passed ? "OK" : "FAILED";
}

bool report_end(Report *report) {
  double bandwidth = report->bus_bandwidth_sum / (double)report->rows;
  double least = least_bandwidth();
  bool passed = report->wrong == 0 && bandwidth >= least;
  if (!report->prints) return passed;

  printf("# Out of bounds values : %" PRIu64 " %s\n", report->wrong, verdict(report->wrong == 0));
  printf("# Avg bus bandwidth    : %g %s\n", bandwidth,
         least > 0 ? verdict(bandwidth >= least) : "");
  if (report->ratios) {
    printf("# Geometric mean ratio : %.3f out-of-place, %.3f in-place\n",
           exp(report->log_ratio_sums[OUT_OF_PLACE] / (double)report->ratios),
           exp(report->log_ratio_sums[IN_PLACE] / (double)report->ratios));
  }
  printf("#\n# Collective test concluded: %s_perf\n", report->job->collective->name);
  fflush(stdout);
  if (report->json) {
    fprintf(report->json, "\n], \"passed\": %s}\n", passed ? "true" : "false");
    if (fclose(report->json) != 0) FAIL("cannot write the JSON file: %s", strerror(errno));
  }
  return passed;
}

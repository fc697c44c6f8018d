/* `lockstep bench`: the program of bench/, whose JSON it reads back to print or to plot. */
#include <dlfcn.h>
#include <errno.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "bench/fail.h"
#include "bench/launch.h"
#include "bench/run.h"
#include "command.h"
#include "commands.h"
#include "json.h"
#include "library_path.h"
#include "plot.h"
#include "terminal.h"

struct request {
  const Collective *collective;
  bool as_json;
  const char *plot, *from, *label;
  char **words; /* for options_parse */
  int word_count;
};

/* A sweep, where the *_perf programs time one size. Later flags replace these. */
static const struct preset {
  char *flag, *value;
  const char *unless[2]; /* how the flags start that it would spoil */
} presets[] = {{"-b", "8", {0}},
               {"-e", "64M", {0}},
               {"-f", "2", {"-i", "--stepb"}},
               {"--volume", "256M", {"-n", "--it"}}};

static const char *collective_names(void) {
  static char buffer[256];
  struct text list = text_begin(buffer, sizeof buffer);
  for (size_t i = 0; collectives_at(i); i++)
    text_add(&list, "%s%s", i ? " " : "", collectives_at(i)->name);
  return buffer;
}

[[noreturn]] static void print_help(void) {
  terminal_print(stdout, STYLE_STRONG,
                 "usage: lockstep bench [COLLECTIVE] [--json] [--plot FILE] [FLAG VALUE]...\n");
  printf(
      "\nTimes a collective, all_reduce unless another is named, and checks its results:\n  %s\n\n"
      "  --json                print JSON, and move the table to stderr\n"
      "  --plot FILE           draw time and bus bandwidth in FILE.svg or FILE.html\n"
      "  --label TEXT          the plot's name for the library of --vs\n"
      "  --from FILE           run nothing, and plot the JSON of an earlier run\n\n"
      "The other flags are those of the *_perf programs. Here their defaults are a sweep:\n"
      "--ranks 2 -b 8 -e 64M -f 2 --volume 256M.\n\n",
      collective_names());
  options_print_flags();
  printf(
      "\n  lockstep bench all_reduce --ranks 4 --plot all_reduce.html\n\n"
      "Exit status: 0 passed, 1 wrong results or an error, 2 wrong usage, 3 a file is unusable.\n");
  exit(EXIT_FINE);
}

/* "AllReduce", "all-reduce" and "all_reduce_perf" all become "allreduce". */
static void simplify(char *simple, size_t capacity, const char *name) {
  struct text text = text_begin(simple, capacity);
  for (; *name && strcmp(name, "_perf") != 0; name++) {
    if (*name != '_' && *name != '-') text_add(&text, "%c", *name);
  }
}

static const Collective *find_collective(const char *name) {
  char wanted[64], known[64];
  simplify(wanted, sizeof wanted, name);
  for (size_t i = 0; collectives_at(i); i++) {
    simplify(known, sizeof known, collectives_at(i)->name);
    if (strcasecmp(wanted, known) == 0) return collectives_at(i);
  }
  command_fail(EXIT_USAGE, "there is no benchmark \"%s\". There are:\n  %s", name,
               collective_names());
}

static bool starts_with(const char *text, const char *start) {
  return start && strncmp(text, start, strlen(start)) == 0;
}

static void add_presets(struct request *request, char **argv) {
  for (const struct preset *preset = presets; preset < presets + COUNT_OF(presets); preset++) {
    bool spoils = false;
    for (char **word = argv; *word; word++) {
      spoils |= starts_with(*word, preset->unless[0]) || starts_with(*word, preset->unless[1]);
    }
    if (spoils) continue;
    request->words[request->word_count++] = preset->flag;
    request->words[request->word_count++] = preset->value;
  }
}

/* Takes "--flag VALUE" or "--flag=VALUE", and leaves `word` at its last word. */
static bool take_value(char ***word, const char *flag, const char **value) {
  if (!starts_with(**word, flag)) return false;
  const char *rest = **word + strlen(flag);
  if (*rest && *rest != '=') return false;
  *value = *rest ? rest + 1 : *++*word;
  if (!*value) command_fail(EXIT_USAGE, "%s needs a value", flag);
  return true;
}

static struct request read_request(int argc, char **argv) {
  struct request request = {
      .words = command_allocate((size_t)argc + 2 * COUNT_OF(presets) + 1, sizeof(char *))};
  request.words[request.word_count++] = "lockstep bench";
  add_presets(&request, argv);
  char **word = argv + 1;
  request.collective = find_collective(*word && **word != '-' ? *word++ : "all_reduce");
  for (; *word; word++) {
    if (strcmp(*word, "--help") == 0 || strcmp(*word, "-h") == 0) print_help();
    if (strcmp(*word, "--json") == 0) {
      request.as_json = true;
    } else if (!take_value(&word, "--plot", &request.plot) &&
               !take_value(&word, "--from", &request.from) &&
               !take_value(&word, "--label", &request.label)) {
      request.words[request.word_count++] = *word;
    }
  }
  if (request.plot && plot_format_of(request.plot) == PLOT_UNKNOWN) {
    command_fail(EXIT_USAGE, "--plot needs a name that ends in .svg or .html, not \"%s\"",
                 request.plot);
  }
  if (request.from && !request.plot) command_fail(EXIT_USAGE, "--from needs --plot");
  return request;
}

/* Before the run, which may be long. */
static void check_writable(const char *path) {
  if (!path || access(path, W_OK) == 0) return;
  char *copy = command_format("%s", path);
  if (errno != ENOENT || access(dirname(copy), W_OK) != 0) {
    command_fail(EXIT_UNABLE, "cannot write %s: %s", path, strerror(errno));
  }
  free(copy);
}

static Options read_options(const struct request *request) {
  fail_status = EXIT_USAGE;
  Options options = options_parse(request->word_count, request->words);
  Launch launch = launch_from_environment();
  fail_status = EXIT_FINDING;
  if (!options.processes && launch.processes * options.threads * options.ranks_per_thread == 1) {
    options.processes = 2;
  }
  if (launch.process == 0) {
    check_writable(request->plot);
    check_writable(options.json_path);
  }
  return options;
}

static json_t *load(const char *path) {
  json_error_t error;
  json_t *results = json_load_file(path, 0, &error);
  if (results) return results;
  if (error.line < 1) command_fail(EXIT_UNABLE, "%s", error.text);
  command_fail(EXIT_UNABLE, "%s:%d is not JSON: %s", path, error.line, error.text);
}

static void deliver(const struct request *request, json_t *results, const char *json_path) {
  if (request->label) json_object_set_new(results, "vs_label", json_text(request->label));
  if (json_path && json_dump_file(results, json_path, JSON_LAYOUT) != 0) {
    command_fail(EXIT_UNABLE, "cannot write %s: %s", json_path, strerror(errno));
  }
  if (request->plot) plot_write(request->plot, results);
  if (request->as_json) json_print(json_incref(results));
  json_decref(results);
}

/* Its figures would pass for Lockstep's. Only LD_PRELOAD comes before the program's RPATH. */
static void refuse_other_library(void) {
  Dl_info loaded;
  struct stat theirs, ours;
  if (!dladdr(dlsym(RTLD_DEFAULT, "ncclGetVersion"), &loaded) ||
      stat(loaded.dli_fname, &theirs) != 0 || stat(library_path(), &ours) != 0 ||
      (theirs.st_dev == ours.st_dev && theirs.st_ino == ours.st_ino)) {
    return;
  }
  command_fail(EXIT_USAGE,
               "%s is loaded in place of %s. Unset LD_PRELOAD; --vs times another library",
               loaded.dli_fname, library_path());
}

static int run(const struct request *request) {
  refuse_other_library();
  Options options = read_options(request);
  const char *json_path = options.json_path;
  if (!request->as_json && !request->plot && !json_path) {
    return run_benchmark(request->collective, &options).passed ? EXIT_FINE : EXIT_FINDING;
  }
  int scratch = memfd_create("results", MFD_CLOEXEC);
  int output = dup(STDOUT_FILENO);
  if (scratch < 0 || output < 0) command_fail(EXIT_UNABLE, "no descriptor: %s", strerror(errno));
  char path[32];
  snprintf(path, sizeof path, "/proc/self/fd/%d", scratch);
  options.json_path = path;
  /* The library's log goes to stdout too. */
  if (request->as_json) dup2(STDERR_FILENO, STDOUT_FILENO);
  Verdict verdict = run_benchmark(request->collective, &options);
  fflush(stdout);
  dup2(output, STDOUT_FILENO);
  if (verdict.has_reported) {
    json_t *results = load(path);
    if (options.other_library) json_object_set_new(results, "vs", json_text(options.other_library));
    deliver(request, results, json_path);
  }
  return verdict.passed ? EXIT_FINE : EXIT_FINDING;
}

int bench_command(int argc, char **argv) {
  struct request request = read_request(argc, argv);
  int status = EXIT_FINE;
  if (request.from) {
    deliver(&request, load(request.from), NULL);
  } else {
    status = run(&request);
  }
  free(request.words);
  return status;
}

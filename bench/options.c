#include "options.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "fail.h"
#include "kinds.h"

typedef enum { INTEGER, SIZE, TYPE, OP, PATH, HELP, REFUSED } Syntax;

typedef struct {
  char letter; /* 0 where there is only the long form */
  Syntax syntax;
  const char *name;
  size_t offset;
  const char *initial;
  const char *help; /* for a refused flag, what it would need */
  int least, most;
} Flag;

enum { MANY = 1 << 20, FIRST_LONG_CODE = 256 };

#define AT(member) offsetof(Options, member)
static const Flag flags[] = {
    {'b', SIZE, "minbytes", AT(min_bytes), "32M", "first size", 0, 0},
    {'e', SIZE, "maxbytes", AT(max_bytes), "32M", "last size", 0, 0},
    {'i', SIZE, "stepbytes", AT(step_bytes), "1M", "step between sizes", 0, 0},
    {'f', INTEGER, "stepfactor", AT(step_factor), "1", "factor between sizes; 1 uses -i", 1, MANY},
    {0, INTEGER, "parts", AT(parts), "1", "even steps from one power of -f to the next", 1, 64},
    {'d', TYPE, "datatype", AT(type), "float", "element type, or all", 0, 0},
    {'o', OP, "op", AT(op), "sum", "operator, or all", 0, 0},
    {'r', INTEGER, "root", AT(root), "0", "root, where there is one", 0, MANY},
    {0, INTEGER, "move_root", AT(moves_root), "0", "1: each iteration has the next root", 0, 1},
    {'u', INTEGER, "unalign", AT(misalignment), "0", "elements to shift buffers by", 0, MANY},
    {'R', INTEGER, "local_register", AT(registration), "0", "1: register, 2: use windows", 0, 2},
    {0, INTEGER, "ranks", AT(processes), NULL, "start this many local processes", 1, 1024},
    {'t', INTEGER, "nthreads", AT(threads), "1", "threads in a process", 1, 256},
    {'g', INTEGER, "ngpus", AT(ranks_per_thread), "1", "ranks in a thread", 1, 256},
    {'p', INTEGER, "parallel_init", AT(parallel_init), "0", "1: threads create their ranks", 0, 1},
    {0, INTEGER, "comms", AT(communicators), "1", "communicators that take turns", 1, 4096},
    {'n', INTEGER, "iters", AT(iterations), "20", "iterations in a repeat", 1, MANY},
    {0, SIZE, "volume", AT(volume), NULL, "lower -n so that -n times the size fits this", 0, 0},
    {'m', INTEGER, "agg_iters", AT(group_size), "1", "grouped calls in an iteration", 1, MANY},
    {'w', INTEGER, "warmup_iters", AT(warmups), "1", "untimed iterations", 0, MANY},
    {0, INTEGER, "repeats", AT(repeats), "7", "timings for the median", 1, OPTIONS_MAX_REPEATS},
    {'N', INTEGER, "run_cycles", AT(cycles), "1", "sweeps; 0 never stops", 0, INT_MAX},
    {'c', INTEGER, "check", AT(checks), "1", "checked calls on fresh data", 0, MANY},
    {'G', INTEGER, "cudagraph", AT(replays), "0", "graph replays in a repeat; 0: none", 0, MANY},
    {'z', INTEGER, "blocking", AT(blocking), "0", "1: wait after each iteration", 0, 1},
    {'y', INTEGER, "stream_null", AT(null_stream), "0", "1: use the NULL stream", 0, 1},
    {'C', INTEGER, "report_cputime", AT(cpu_time), "0", "1: time only the enqueuing", 0, 1},
    {'a', INTEGER, "average", AT(average), "1", "0: rank 0, 1: mean, 2: min, 3: max", 0, 3},
    {'T', INTEGER, "timeout", AT(timeout), "0", "seconds to wait; 0: for ever", 0, MANY},
    {0, INTEGER, "costs", AT(costs), "0", "1: also measure init, Split and memory", 0, 1},
    {0, PATH, "vs", AT(other_library), NULL, "also time this libnccl.so.2", 0, 0},
    {'J', PATH, "output_file", AT(json_path), NULL, "also write the results as JSON", 0, 0},
    {'h', HELP, "help", 0, NULL, "print this", 0, 0},
    {'x', REFUSED, "cta_policy", 0, NULL, "CTA policies", 0, 0},
    {'D', REFUSED, "device_implementation", 0, NULL, "the device API", 0, 0},
    {'V', REFUSED, "device_cta_count", 0, NULL, "the device API", 0, 0},
    {'S', REFUSED, "report_timestamps", 0, NULL, "timestamps", 0, 0},
    {'M', REFUSED, "memory_report", 0, NULL, "memory reports", 0, 0},
};
#undef AT

int options_integer(const char *what, const char *text, int least, int most) {
  char *end;
  long value = strtol(text, &end, 10);
  if (end == text || *end || value < least || value > most) {
    FAIL("%s must be a whole number from %d to %d, not \"%s\"", what, least, most, text);
  }
  return (int)value;
}

static size_t parse_size(const char *what, const char *text) {
  static const char units[] = "KMG";
  char *end;
  double value = strtod(text, &end);
  const char *unit = *end ? strchr(units, toupper((unsigned char)*end)) : NULL;
  if (unit) {
    value *= (double)(1ULL << (10 * (unit - units + 1)));
    end++;
  }
  if (!isdigit((unsigned char)*text) || *end || value > 0x1p40) {
    FAIL("%s must be a size such as 8, 4K, 256M or 1G, at most 1024G, not \"%s\"", what, text);
  }
  return (size_t)value;
}

/* The names of the types or of the operators, then NULL. */
static const char *choice_name(Syntax syntax, int index) {
  if (syntax == TYPE) return index < ncclNumTypes ? kinds_types[index].name : NULL;
  return index < KINDS_OP_COUNT ? kinds_ops[index] : NULL;
}

static int parse_choice(Syntax syntax, const char *what, const char *text) {
  if (strcmp(text, "all") == 0) return OPTIONS_ALL;
  char list[256] = "";
  for (int i = 0; choice_name(syntax, i); i++) {
    if (strcmp(text, choice_name(syntax, i)) == 0) return i;
    size_t used = strlen(list);
    snprintf(list + used, sizeof list - used, "%s, ", choice_name(syntax, i));
  }
  FAIL("%s must be %sor all, not \"%s\"", what, list, text);
}

typedef struct {
  char text[48];
} Spelling;

static Spelling spell(const Flag *flag) {
  Spelling spelling;
  char letter[] = {'-', flag->letter, '/', '\0'};
  snprintf(spelling.text, sizeof spelling.text, "%s--%s", flag->letter ? letter : "", flag->name);
  return spelling;
}

void options_print_flags(void) {
  for (const Flag *flag = flags; flag < flags + COUNT_OF(flags); flag++) {
    if (flag->syntax == REFUSED) continue;
    printf("  %-21s %s", spell(flag).text, flag->help);
    if (flag->initial) printf(" (%s)", flag->initial);
    printf("\n");
  }
  printf("\nSizes may end in K, M or G. Under mpirun, srun or torchrun, leave out --ranks.\n");
}

[[noreturn]] static void print_help(void) {
  printf("usage: %s [FLAG VALUE]...\n\n", program_invocation_short_name);
  options_print_flags();
  exit(EXIT_SUCCESS);
}

static void apply(Options *options, const Flag *flag, const char *text) {
  void *member = (char *)options + flag->offset;
  Spelling what = spell(flag);
  switch (flag->syntax) {
    case INTEGER: *(int *)member = options_integer(what.text, text, flag->least, flag->most); break;
    case SIZE: *(size_t *)member = parse_size(what.text, text); break;
    case TYPE:
    case OP: *(int *)member = parse_choice(flag->syntax, what.text, text); break;
    case PATH: *(const char **)member = text; break;
    case HELP: print_help();
    case REFUSED:
      if (strcmp(text, "0") != 0) FAIL("%s: there is no support for %s", what.text, flag->help);
  }
}

static int code_of(const Flag *flag) {
  return flag->letter ? flag->letter : FIRST_LONG_CODE + (int)(flag - flags);
}

static const Flag *flag_of(int code) {
  for (const Flag *flag = flags; flag < flags + COUNT_OF(flags); flag++) {
    if (code_of(flag) == code) return flag;
  }
  FAIL("--help lists the flags"); /* getopt has said what is wrong */
}

static void check_together(const Options *options) {
  if (options->min_bytes > options->max_bytes) {
    FAIL("the first size (-b, %zu) is above the last (-e, %zu)", options->min_bytes,
         options->max_bytes);
  }
  if (options->step_factor == 1 && options->step_bytes == 0) FAIL("-i must be at least 1");
  if (options->communicators > 1 && (options->replays || options->registration)) {
    FAIL("--comms cannot be combined with -G or -R");
  }
  if (options->costs && options->threads * options->ranks_per_thread > 1) {
    FAIL("--costs needs one rank in each process");
  }
  if (options->replays && (options->null_stream || options->blocking || options->cpu_time)) {
    FAIL("-G cannot be combined with -y, -z or -C");
  }
}

Options options_parse(int argc, char **argv) {
  Options options = {0};
  struct option names[COUNT_OF(flags) + 1] = {{0}};
  char letters[2 * COUNT_OF(flags) + 1] = "";
  char *letter = letters;
  for (size_t i = 0; i < COUNT_OF(flags); i++) {
    const Flag *flag = &flags[i];
    int argument = flag->syntax == HELP ? no_argument : required_argument;
    names[i] = (struct option){flag->name, argument, NULL, code_of(flag)};
    if (flag->letter) *letter++ = flag->letter;
    if (flag->letter && argument == required_argument) *letter++ = ':';
    if (flag->initial) apply(&options, flag, flag->initial);
  }
  for (int code; (code = getopt_long(argc, argv, letters, names, NULL)) != -1;) {
    apply(&options, flag_of(code), optarg);
  }
  if (optind < argc) FAIL("unexpected argument \"%s\"; --help lists the flags", argv[optind]);
  check_together(&options);
  return options;
}

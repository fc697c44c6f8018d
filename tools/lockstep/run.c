/* `lockstep run`: runs a program with the library preloaded, and says whether that took effect. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "comm/announce.h"
#include "command.h"
#include "commands.h"
#include "json.h"
#include "library_path.h"
#include "open_mpi.h"
#include "terminal.h"
#include "ward.h"

struct request {
  bool as_json, is_quiet, is_strict;
  const char *report;
  int reminder; /* seconds */
  char **program;
};

/* What the job's processes on this host have announced. */
struct tally {
  json_t *served, *others;
  char outer_ledger[SETTING_TEXT_BYTES];
};

static struct request read_request(int argc, char **argv) {
  struct request request = {0};
  const char *reminder = "120";
  const struct command_flag flags[] = {
      {.name = "quiet", .letter = 'q', .help = "print only warnings", .given = &request.is_quiet},
      {.name = "strict",
       .help = "exit with 1 if the program succeeds with a warning",
       .given = &request.is_strict},
      {.name = "remind",
       .value_name = "SECONDS",
       .value = &reminder,
       .help = "say when no process has come by then; 0: never (120)"},
      {.name = "json",
       .help = "at the end, print who was served as JSON",
       .given = &request.as_json},
      {.name = "report",
       .value_name = "FILE",
       .value = &request.report,
       .help = "write that JSON to a file"},
      {0}};
  const struct command_syntax syntax = {
      .usage = "run [FLAG]... -- PROGRAM [ARGUMENT]...",
      .about =
          "Runs a program, and all that it starts, with Lockstep in place of NCCL. Each process\n"
          "says which library serves it. You are warned if none reaches Lockstep, or if one uses\n"
          "a second NCCL.",
      .closing =
          "  lockstep run -- python train.py\n"
          "  lockstep run -- torchrun --nproc-per-node 8 train.py\n"
          "  srun lockstep run -- python train.py\n\n"
          "Exit status: the program's; 126 if it cannot run, and 127 if it is not found.",
      .flags = flags,
      .wraps_program = true};
  request.program = command_parse(&syntax, argc, argv);
  if (!*request.program)
    command_fail(EXIT_USAGE, "name a program: lockstep run -- python train.py");
  request.reminder = command_integer("--remind", reminder, 0, 1000000);
  return request;
}

/* Its name is absolute, since the program may change folders, and fits a setting. */
static FILE *create_ledger(char path[SETTING_TEXT_BYTES]) {
  const char *folder = getenv("TMPDIR");
  if (!folder || folder[0] != '/' || strlen(folder) > SETTING_TEXT_BYTES - 32) folder = "/tmp";
  snprintf(path, SETTING_TEXT_BYTES, "%s/lockstep-run-XXXXXX", folder);
  int fd = mkostemp(path, O_CLOEXEC);
  FILE *ledger = fd < 0 ? NULL : fdopen(fd, "r");
  if (ledger) return ledger;
  command_fail(EXIT_UNABLE, "cannot make a file in %s: %s. Set TMPDIR, or use `lockstep env`",
               folder, strerror(errno));
}

/* Reads what has been added since the last time, and tells an enclosing `run` of it. */
static void read_ledger(FILE *ledger, const struct tally *tally) {
  char *line = NULL;
  clearerr(ledger);
  for (size_t capacity = 0; getline(&line, &capacity, ledger) > 0;) {
    char *rest = line, *fields[4];
    for (int i = 0; i < 4; i++) fields[i] = strsep(&rest, "\t\n");
    if (!fields[3]) continue;
    pid_t pid = (pid_t)strtol(fields[1], NULL, 10);
    announce_record(tally->outer_ledger, fields[0], pid, fields[2], fields[3]);
    json_array_append_new(strcmp(fields[0], ANNOUNCE_SERVED) == 0 ? tally->served : tally->others,
                          json_pack("{si so so}", "pid", pid, "program", json_text(fields[2]),
                                    "library", json_text(fields[3])));
  }
  free(line);
}

static void warn_of_none(const char *headline) {
  terminal_print(stderr, STYLE_WARNING, "lockstep: %s\n", headline);
  fprintf(stderr,
          "  If the program does use NCCL, it may have it linked in statically, as TensorFlow's\n"
          "  wheels do, or open it by its path, or run where LD_PRELOAD is lost: in a container,\n"
          "  under sudo or through ssh. Ranks on other hosts are not counted here, and each of\n"
          "  them prints a line of its own.\n");
}

/* Returns whether there was nothing to warn of. */
static bool conclude(const struct tally *tally, int status) {
  size_t served = json_array_size(tally->served), others = json_array_size(tally->others);
  if (others > 0) {
    terminal_print(
        stderr, STYLE_WARNING, "lockstep: %zu process%s used a second NCCL, such as %s\n", others,
        others == 1 ? "" : "es", json_text_at(json_array_get(tally->others, 0), "library"));
  }
  /* A program that has failed may not have come that far, and has its own things to say. */
  if (served == 0 && status == 0) {
    warn_of_none("no process on this host made a communicator with Lockstep");
  } else if (served == 0 && status != 126 && status != 127) {
    terminal_print(
        stderr, STYLE_WARNING,
        "lockstep: the program ended before any process on this host had reached Lockstep\n");
  }
  return served > 0 && others == 0;
}

static int supervise(const struct request *request, FILE *ledger, const struct tally *tally) {
  struct swap swap = swap_prepare(!request->is_quiet);
  for (int i = 0; i < SWAP_VARIABLES; i++)
    setenv(swap.variables[i].name, swap.variables[i].value, 1);
  pid_t ward = ward_start(open_mpi_export(request->program, &swap));
  int status;
  if (!ward_await(ward, request->reminder ? clock_now() + request->reminder * SECOND : NEVER,
                  &status)) {
    read_ledger(ledger, tally);
    if (json_array_size(tally->served) == 0)
      warn_of_none("no process on this host has reached Lockstep so far");
    ward_await(ward, NEVER, &status);
  }
  read_ledger(ledger, tally);
  return status;
}

static char ledger_path[SETTING_TEXT_BYTES];

static void remove_ledger(void) {
  unlink(ledger_path);
}

int run_command(int argc, char **argv) {
  struct request request = read_request(argc, argv);
  FILE *report = request.report ? fopen(request.report, "we") : NULL;
  if (request.report && !report)
    command_fail(EXIT_UNABLE, "cannot write %s: %s", request.report, strerror(errno));
  FILE *ledger = create_ledger(ledger_path);
  atexit(remove_ledger);
  struct tally tally = {.served = json_array(), .others = json_array()};
  const char *outer = getenv("LOCKSTEP_ANNOUNCE_FILE");
  if (outer) snprintf(tally.outer_ledger, sizeof tally.outer_ledger, "%s", outer);
  setenv("LOCKSTEP_ANNOUNCE_FILE", ledger_path, 1);
  int ending = supervise(&request, ledger, &tally), status = ward_exit_status(ending);
  fclose(ledger);
  remove_ledger();

  bool is_clean = conclude(&tally, status);
  json_t *summary = json_pack("{so si so so}", "library", json_text(library_path()), "exit_status",
                              status, "served", tally.served, "second_nccl", tally.others);
  if (report && (json_dumpf(summary, report, JSON_LAYOUT) != 0 || fclose(report) != 0)) {
    command_fail(status ? status : EXIT_UNABLE, "cannot write %s: %s", request.report,
                 strerror(errno));
  }
  request.as_json ? json_print(summary) : json_decref(summary);
  ward_follow(ending);
  return status == 0 && request.is_strict && !is_clean ? EXIT_FINDING : status;
}

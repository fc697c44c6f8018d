/* The `lockstep` command; docs/command.md is its manual. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "command.h"
#include "commands.h"
#include "terminal.h"

static const struct command {
  const char *name;
  int (*run)(int argc, char **argv);
  const char *summary; /* NULL if only the program itself runs it */
} commands[] = {
    {"run", run_command, "run a program with Lockstep in place of NCCL"},
    {"env", env_command, "print the variables that do the same, for a job script or a container"},
    {"doctor", doctor_command, "check this host, or under a launcher the links between hosts"},
    {"status", status_command, "say what a running job waits for, or show a saved report"},
    {"trace", trace_command, "merge the files of LOCKSTEP_TRACE, and name the rank that is late"},
    {"bench", bench_command, "time a collective, check its results, and plot them"},
    {"version", version_command, "print the version and the library's path"},
    {"trial", trial_command, NULL},
    {0},
};

static void print_help(FILE *stream) {
  terminal_print(stream, STYLE_STRONG, "usage: lockstep COMMAND [ARGUMENT]...\n\n");
  fprintf(stream, "Lockstep works in place of NCCL, and says why a job hangs.\n\n");
  for (const struct command *command = commands; command->name; command++) {
    if (!command->summary) continue;
    terminal_print(stream, STYLE_STRONG, "  %-9s", command->name);
    fprintf(stream, "%s\n", command->summary);
  }
  fprintf(stream,
          "\n`lockstep COMMAND --help` says more.\n"
          "Exit status: 0 all is well, 1 something is broken, 2 wrong usage, 3 unable to look.\n");
}

static const struct command *find(const char *name) {
  if (strcmp(name, "--version") == 0) name = "version";
  for (const struct command *command = commands; command->name; command++) {
    if (strcmp(name, command->name) == 0) return command;
  }
  command_fail(EXIT_USAGE, "there is no command \"%s\"; `lockstep --help` lists them", name);
}

static bool asks_for_help(const char *word) {
  return strcmp(word, "help") == 0 || strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0;
}

static int dispatch(int argc, char **argv) {
  if (!asks_for_help(argv[0])) return find(argv[0])->run(argc, argv);
  if (argc > 1) return find(argv[1])->run(2, (char *[]){argv[1], "--help", NULL});
  print_help(stdout);
  return EXIT_FINE;
}

int main(int argc, char **argv) {
  if (argc < 2) {
    print_help(stderr);
    return EXIT_USAGE;
  }
  int status = dispatch(argc - 1, argv + 1);
  if (fflush(stdout) != 0) command_fail(EXIT_UNABLE, "cannot write: %s", strerror(errno));
  return status;
}

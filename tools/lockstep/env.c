/* `lockstep env`: what `lockstep run` sets, for others to set. */
#include <stdio.h>

#include "command.h"
#include "commands.h"
#include "json.h"
#include "swap.h"

static void print_export(const struct variable *variable) {
  printf("export %s='", variable->name);
  for (const char *c = variable->value; *c; c++) *c == '\'' ? fputs("'\\''", stdout) : putchar(*c);
  printf("'\n");
}

int env_command(int argc, char **argv) {
  bool as_json = false, is_plain = false, is_quiet = false;
  const struct command_flag flags[] = {
      {.name = "plain", .help = "print NAME=value, for --env-file", .given = &is_plain},
      {.name = "json", .help = "print a JSON object", .given = &as_json},
      {.name = "quiet",
       .letter = 'q',
       .help = "processes do not say which library serves them",
       .given = &is_quiet},
      {0}};
  const struct command_syntax syntax = {
      .usage = "env [--plain | --json] [--quiet]",
      .about =
          "Prints the variables that put Lockstep in place of NCCL, as commands for a shell.\n"
          "What else LD_PRELOAD holds now is kept.",
      .closing =
          "  eval \"$(lockstep env)\"\n"
          "  lockstep env --plain > lockstep.env    # docker run --env-file lockstep.env",
      .flags = flags};
  command_parse(&syntax, argc, argv);
  if (as_json && is_plain) command_fail(EXIT_USAGE, "choose one of --plain and --json");

  struct swap swap = swap_prepare(!is_quiet);
  json_t *object = as_json ? json_object() : NULL;
  for (const struct variable *each = swap.variables; each < swap.variables + SWAP_VARIABLES;
       each++) {
    if (as_json) {
      json_object_set_new(object, each->name, json_text(each->value));
    } else if (is_plain) {
      printf("%s=%s\n", each->name, each->value);
    } else {
      print_export(each);
    }
  }
  if (as_json) json_print(object);
  return EXIT_FINE;
}

#include <stdio.h>

#include "command.h"
#include "commands.h"
#include "json.h"
#include "library_path.h"
#include "nccl.h"
#include "terminal.h"

int version_command(int argc, char **argv) {
  bool as_json = false;
  const struct command_flag flags[] = {{.name = "json", .help = "print JSON", .given = &as_json},
                                       {0}};
  command_parse(&(struct command_syntax){.usage = "version [--json]",
                                         .about = "Prints the version, and the library's path.",
                                         .flags = flags},
                argc, argv);
  int api = 0;
  ncclGetVersion(&api);
  if (as_json) {
    json_print(json_pack("{ss si sb sb so}", "version", LOCKSTEP_VERSION, "nccl_api", api, "cuda",
                         LOCKSTEP_CUDA, "verbs", LOCKSTEP_VERBS, "library",
                         json_text(library_path())));
    return EXIT_FINE;
  }
  terminal_print(stdout, STYLE_PLAIN, "lockstep %s, with the API of NCCL %d.%d.%d%s%s\n%s\n",
                 LOCKSTEP_VERSION, api / 10000, api / 100 % 100, api % 100,
                 LOCKSTEP_CUDA ? "" : ", without CUDA", LOCKSTEP_VERBS ? "" : ", without verbs",
                 library_path());
  return EXIT_FINE;
}

#include "library_path.h"

#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "command.h"

const char *library_path(void) {
  static char *path;
  if (path) return path;
  char program[PATH_MAX];
  if (!realpath("/proc/self/exe", program)) {
    command_fail(EXIT_UNABLE, "cannot find this program by /proc/self/exe: %s", strerror(errno));
  }
  const char *prefix = dirname(dirname(program));
  path = command_format("%s/lib/libnccl.so.2", strcmp(prefix, "/") == 0 ? "" : prefix);
  if (access(path, R_OK) != 0) {
    command_fail(EXIT_UNABLE, "cannot read %s: %s. Keep bin/ and lib/ side by side", path,
                 strerror(errno));
  }
  return path;
}

#include "open_mpi.h"

#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "command.h"

/* As execvp would, and then through all links. */
static bool locate(const char *program, char real[PATH_MAX]) {
  if (strchr(program, '/')) return realpath(program, real) != NULL;
  const char *search = getenv("PATH");
  char *folders = command_format("%s", search ? search : "");
  bool found = false;
  for (char *rest = folders, *folder; !found && (folder = strsep(&rest, ":"));) {
    char *path = command_format("%s/%s", *folder ? folder : ".", program);
    found = access(path, X_OK) == 0 && realpath(path, real);
    free(path);
  }
  free(folders);
  return found;
}

/* MPICH's has the same names, and may share the folder, but is really mpiexec.hydra. */
static bool is_launcher(const char *program) {
  char real[PATH_MAX];
  if (!locate(program, real)) return false;
  const char *name = strrchr(real, '/') + 1;
  if (strcmp(name, "orterun") == 0) return true;
  if (strcmp(name, "mpirun") != 0 && strcmp(name, "mpirun.openmpi") != 0) return false;
  char *sibling = command_format("%s/ompi_info", dirname(real));
  bool is_there = access(sibling, X_OK) == 0;
  free(sibling);
  return is_there;
}

char **open_mpi_export(char **argv, const struct swap *swap) {
  if (!is_launcher(argv[0])) return argv;
  /* Open MPI refuses -x beside that list. */
  bool has_list = getenv("OMPI_MCA_mca_base_env_list") != NULL;
  size_t count = 0;
  for (; argv[count]; count++) has_list |= strcmp(argv[count], "mca_base_env_list") == 0;
  if (has_list) return argv;

  char **longer = command_allocate(count * (1 + 2 * SWAP_VARIABLES) + 1, sizeof *longer);
  char **next = longer;
  for (size_t word = 0; word < count; word++) {
    *next++ = argv[word];
    /* A colon begins another program, with flags of its own. */
    if (word > 0 && strcmp(argv[word], ":") != 0) continue;
    for (int i = 0; i < SWAP_VARIABLES; i++) {
      *next++ = "-x";
      *next++ = (char *)swap->variables[i].name;
    }
  }
  return longer;
}

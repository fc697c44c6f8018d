/* usage: pinned_client [LIBRARY]...
 * Makes a communicator with the library that it is linked with, or else with each that it opens,
 * and prints their versions. */
#include <dlfcn.h>
#include <stdio.h>

#include "nccl.h"

static int use(typeof(ncclGetVersion) *get_version, typeof(ncclCommInitAll) *init) {
  int version = 0;
  ncclComm_t comm;
  if (get_version(&version) != ncclSuccess || init(&comm, 1, NULL) != ncclSuccess) return 1;
  printf("version %d\n", version);
  return 0;
}

int main(int argc, char **argv) {
  if (argc == 1) return use(ncclGetVersion, ncclCommInitAll);
  for (int i = 1; i < argc; i++) {
    void *library = dlopen(argv[i], RTLD_NOW);
    if (!library) return 1;
    typeof(ncclGetVersion) *get_version;
    typeof(ncclCommInitAll) *init;
    *(void **)&get_version = dlsym(library, "ncclGetVersion");
    *(void **)&init = dlsym(library, "ncclCommInitAll");
    if (use(get_version, init) != 0) return 1;
  }
  return 0;
}

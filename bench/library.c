#include "library.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "fail.h"

static void find(void *handle, const char *name, void *function) {
  void *address = dlsym(handle, name);
  if (!address) FAIL("not an NCCL library of release 2.28 or later: %s", dlerror());
  memcpy(function, &address, sizeof address);
}

static Library find_all(void *handle, const char *name) {
  Library library = {.name = name};
#define FIND(function) find(handle, #function, &library.function);
  LIBRARY_FUNCTIONS(FIND)
#undef FIND
  return library;
}

/* By name, so that a program can start even where an older NCCL is preloaded. */
Library library_linked(void) {
  return find_all(RTLD_DEFAULT, "libnccl.so.2");
}

Library library_load(const char *path) {
  /* A bare "libnccl.so.2" would name the library that is already loaded. */
  char absolute[PATH_MAX];
  if (!realpath(path, absolute)) FAIL("--vs %s: %s", path, strerror(errno));

  /* Both libraries define the same symbols. LOCAL hides this one's from the linked library, and
   * DEEPBIND makes this one prefer its own. */
  void *handle = dlopen(absolute, RTLD_NOW | RTLD_LOCAL | RTLD_DEEPBIND);
  if (!handle) FAIL("--vs: %s", dlerror());
  return find_all(handle, path);
}

void library_explain(const Library *library, ncclResult_t result, const char *what) {
  fail_print("%s failed in %s: %s\n%s", what, library->name, library->ncclGetErrorString(result),
             library->ncclGetLastError(NULL));
}

void library_check(const Library *library, ncclResult_t result, const char *what) {
  if (result == ncclSuccess) return;
  library_explain(library, result, what);
  fail_exit();
}

#include "swap.h"

#include <errno.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/digest.h"
#include "command.h"
#include "library_path.h"
#include "os/file.h"

/* The loader splits LD_PRELOAD at spaces and colons, expands $LIB, and has no quoting. */
static bool can_be_preloaded(const char *path) {
  return path[0] == '/' && !strpbrk(path, " :$\t\r\n");
}

/* In the user's own cache, which hosts often share, and where no stranger can plant a library. */
static char *link_from_cache(const char *library) {
  const char *cache = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
  bool has_cache = cache && *cache;
  char *link = command_format("%s%s/lockstep/%016" PRIx64 "/libnccl.so.2",
                              has_cache ? cache
                              : home    ? home
                                        : "no HOME",
                              has_cache ? "" : "/.cache",
                              digest_add(DIGEST_START, library, strlen(library)));
  if (!can_be_preloaded(link)) {
    command_fail(EXIT_UNABLE,
                 "LD_PRELOAD cannot hold a space, a colon or a $, so it can name neither %s nor a "
                 "link to it at %s. Set XDG_CACHE_HOME to a folder without them",
                 library, link);
  }
  if (file_make_folders(link) != ncclSuccess || (symlink(library, link) != 0 && errno != EEXIST)) {
    command_fail(EXIT_UNABLE, "LD_PRELOAD cannot name %s, and a link to it at %s failed: %s",
                 library, link, strerror(errno));
  }
  return link;
}

/* Ours goes last, since sanitisers and allocators must be first. Any other NCCL goes out. */
static char *preload_with(const char *library) {
  const char *present = getenv("LD_PRELOAD");
  char *entries = command_format("%s", present ? present : "");
  char *list = command_allocate(strlen(entries) + strlen(library) + 2, 1);
  char *end = list;
  for (char *rest = entries, *entry; (entry = strsep(&rest, " :"));) {
    if (*entry && fnmatch("libnccl.so*", basename(entry), 0) != 0)
      end = stpcpy(stpcpy(end, entry), ":");
  }
  stpcpy(end, library);
  free(entries);
  return list;
}

struct swap swap_prepare(bool announces) {
  const char *library = library_path();
  if (!can_be_preloaded(library)) library = link_from_cache(library);
  return (struct swap){{{"LD_PRELOAD", preload_with(library)},
                        {"VLLM_NCCL_SO_PATH", library},
                        {"NCCL_SET_THREAD_NAME", "1"},
                        {"LOCKSTEP_ANNOUNCE", announces ? "1" : "0"}}};
}

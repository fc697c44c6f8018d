#include "comm/announce.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <link.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "os/thread.h"

enum { NAME_BYTES = 64, LIBRARY_PATH_BYTES = 1024 };

static _Atomic pid_t served; /* a pid, since a forked child must speak for itself */
static atomic_bool has_warned;

static const char *own_path(void) {
  Dl_info self;
  return dladdr((const void *)&served, &self) && self.dli_fname ? self.dli_fname : "";
}

struct search {
  const char *own;
  char found[LIBRARY_PATH_BYTES];
};

/* Wheels may add a hash to the name. Plugins, such as libnccl-net.so, have no such version. */
static int match_other(struct dl_phdr_info *object, size_t, void *context) {
  struct search *search = context;
  const char *slash = strrchr(object->dlpi_name, '/');
  const char *name = slash ? slash + 1 : object->dlpi_name;
  if (fnmatch("libnccl.so*", name, 0) != 0 && fnmatch("libnccl-*.so.2*", name, 0) != 0) return 0;
  if (strcmp(object->dlpi_name, search->own) == 0) return 0;
  text_copy_name(search->found, sizeof search->found, object->dlpi_name, SIZE_MAX);
  return 1;
}

/* On another host of the job the name may be a stranger's to take. */
static bool is_private_file(int fd) {
  struct stat facts;
  return fstat(fd, &facts) == 0 && S_ISREG(facts.st_mode) && facts.st_uid == geteuid() &&
         facts.st_nlink == 1;
}

void announce_record(const char *file, const char *word, pid_t pid, const char *program,
                     const char *path) {
  int fd = open(file, O_WRONLY | O_APPEND | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
  if (fd < 0) return;
  char line[LIBRARY_PATH_BYTES + 2 * NAME_BYTES];
  struct text text = text_begin(line, sizeof line);
  text_add(&text, "%s\t%d\t%s\t%s\n", word, pid, program, path);
  if (is_private_file(fd)) (void)!write(fd, line, text.length);
  close(fd);
}

struct program {
  char name[NAME_BYTES];
};

static struct program this_program(void) {
  struct program program;
  text_copy_name(program.name, sizeof program.name, program_invocation_short_name, SIZE_MAX);
  return program;
}

/* PyTorch and JAX load NVIDIA's library by its path, and then call ours. One that is in use has
 * threads, and names them if NCCL_SET_THREAD_NAME says so. */
static bool find_other_in_use(struct search *search) {
  search->own = own_path();
  return !has_warned && dl_iterate_phdr(match_other, search) && thread_is_any_named("NCCL ");
}

static void warn_of_other(const struct settings *settings) {
  struct search search;
  if (!find_other_in_use(&search) || atomic_exchange(&has_warned, true)) return;
  struct program program = this_program();
  announce_record(settings->announce_file, ANNOUNCE_OTHER, getpid(), program.name, search.found);
  log_warn(
      "%s (host %s, pid %d) uses a second NCCL, %s\n"
      "  %s Calls that go to that one are not checked, and cannot meet Lockstep's ranks.\n"
      "  It was opened by its path, or by another name than libnccl.so.2. Find the setting "
      "that names it.",
      program.name, log_host(), getpid(), search.found,
      served == getpid() ? "Lockstep serves this process too."
                         : "None of its communicators is Lockstep's.");
}

static bool is_wanted(const struct settings *settings) {
  return settings->announces || settings->announce_file[0];
}

void announce_init(const struct settings *settings, uint32_t rank, uint32_t ranks) {
  if (!is_wanted(settings)) return;
  if (atomic_exchange(&served, getpid()) != getpid()) {
    char path[LIBRARY_PATH_BYTES];
    text_copy_name(path, sizeof path, own_path(), SIZE_MAX);
    struct program program = this_program();
    announce_record(settings->announce_file, ANNOUNCE_SERVED, getpid(), program.name, path);
    if (settings->announces) {
      char message[ERROR_TEXT_BYTES];
      struct text text = text_begin(message, sizeof message);
      text_add(&text, "%s (host %s, pid %d, rank %u of %u) is served by %s", program.name,
               log_host(), getpid(), rank, ranks, path);
      log_tell(message);
    }
  }
  warn_of_other(settings);
}

void announce_destroy(const struct settings *settings) {
  if (is_wanted(settings)) warn_of_other(settings);
}

/* A process that uses only the other library never comes to init. Every process of a job passes
 * here, shells included, so settings are read only once there is something to say. */
__attribute__((destructor)) static void announce_exit(void) {
  if (!served && !getenv("LOCKSTEP_ANNOUNCE") && !getenv("LOCKSTEP_ANNOUNCE_FILE")) return;
  if (!find_other_in_use(&(struct search){0})) return;
  struct settings settings;
  settings_peek(&settings);
  if (is_wanted(&settings)) warn_of_other(&settings);
}

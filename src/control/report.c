#include "control/report.h"

#include <dirent.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/log.h"
#include "control/snapshot.h"
#include "control/verdict.h"
#include "control/waits.h"
#include "control/words.h"
#include "os/descriptor.h"
#include "os/file.h"
#include "os/machine.h"
#include "os/thread.h"

#define INCIDENT (10 * SECOND)
#define LONG_WAIT SECOND
#define WRITING (200 * MILLISECOND)

/* A large job may have more processes than that, so the reports of the last minute stay too. */
enum { KEPT_REPORTS = 1000, FRESH_SECONDS = 60 };

static const char *const REASONS[REPORT_REASONS] = {"wait", "abort", "fault"};

/* The writer's own. */
struct draft {
  char folder[PATH_MAX];
  char path[PATH_MAX];
  char replaced[PATH_MAX];
  bool is_asked_for; /* LOCKSTEP_REPORTS names the folder */
  size_t bytes;
  char snapshot[SNAPSHOT_BYTES];
};

static struct {
  int64_t at; /* zero before the first */
  enum report_reason reason;
  char path[PATH_MAX];
} latest;

static atomic_int writers;

static void forget_in_child(void) {
  latest.at = 0;
  writers = 0;
}

__attribute__((constructor)) static void watch_forks(void) {
  pthread_atfork(NULL, NULL, forget_in_child);
}

static bool has_own_folder(const struct settings *settings) {
  return strcmp(settings->reports, SETTING_AUTO_FOLDER) != 0;
}

bool report_folder(const struct settings *settings, char folder[PATH_MAX]) {
  struct text text = text_begin(folder, PATH_MAX);
  const char *state = secure_getenv("XDG_STATE_HOME");
  const char *home = secure_getenv("HOME");
  if (has_own_folder(settings)) {
    text_add(&text, "%s", settings->reports);
  } else if (state && state[0] == '/') {
    text_add(&text, "%s/lockstep", state);
  } else if (home && home[0] == '/') {
    text_add(&text, "%s/.local/state/lockstep", home);
  }
  return text.length > 0;
}

int64_t report_time_of(const char *name) {
  struct tm time = {0};
  const char *rest = strptime(name, REPORT_TIME, &time);
  const char *suffix = rest ? strstr(rest, REPORT_SUFFIX) : NULL;
  return suffix && !suffix[strlen(REPORT_SUFFIX)] ? timegm(&time) : -1;
}

static int is_report(const struct dirent *entry) {
  return report_time_of(entry->d_name) >= 0;
}

static void prune(const char *folder) {
  struct dirent **entries;
  int count = scandir(folder, &entries, is_report, versionsort);
  int64_t fresh = clock_wall() / SECOND - FRESH_SECONDS;
  for (int i = 0; i < count; i++) {
    char path[PATH_MAX + NAME_MAX + 2];
    snprintf(path, sizeof path, "%s/%s", folder, entries[i]->d_name);
    if (i < count - KEPT_REPORTS && report_time_of(entries[i]->d_name) < fresh) unlink(path);
    free(entries[i]);
  }
  if (count >= 0) free(entries);
}

/* Root may run with a user's HOME, and its folders there would lock that user out. */
static bool is_anothers(const char *folder) {
  char nearest[PATH_MAX];
  struct stat facts;
  file_nearest(folder, nearest);
  return stat(nearest, &facts) == 0 && facts.st_uid != geteuid() && facts.st_uid != 0;
}

static ncclResult_t write_file(const struct draft *draft) {
  if (!draft->is_asked_for && is_anothers(draft->folder))
    return error_set(ncclSystemError, "%s is in another user's folder", draft->folder);
  int fd;
  TRY(file_create(draft->path, &fd));
  ncclResult_t result = file_write(fd, draft->snapshot, draft->bytes);
  descriptor_close(&fd);
  if (result != ncclSuccess) unlink(draft->path);
  return result;
}

static void *write_draft(void *context) {
  struct draft *draft = context;
  if (write_file(draft) == ncclSuccess) {
    log_info(LOG_INIT, "Saved a report for `lockstep status`: %s", draft->path);
    if (draft->replaced[0]) unlink(draft->replaced);
    prune(draft->folder);
  } else if (draft->is_asked_for) {
    log_warn("no report was saved in LOCKSTEP_REPORTS: %s", error_text());
  } else {
    log_info(LOG_INIT, "No report was saved: %s", error_text());
  }
  free(draft);
  writers--;
  return NULL;
}

static void name_draft(struct draft *draft, enum report_reason reason) {
  char stamp[32];
  char host[LOG_HOST_BYTES];
  struct tm parts;
  time_t now = clock_wall() / SECOND;
  strftime(stamp, sizeof stamp, REPORT_TIME, gmtime_r(&now, &parts));
  text_copy_name(host, sizeof host, log_host(), sizeof host);
  for (char *slash; (slash = strchr(host, '/'));) *slash = '?';
  /* Containers may share a host's name and a process's number. */
  struct text path = text_begin(draft->path, sizeof draft->path);
  text_add(&path, "%s/%s-%s-%s-%d-%04x" REPORT_SUFFIX, draft->folder, stamp, REASONS[reason], host,
           getpid(), (unsigned)(machine_process() >> 48));
}

static void hand_over(struct draft *draft, int64_t patience) {
  pthread_t writer;
  if (++writers > REPORT_REASONS ||
      thread_start(&writer, "lockstep report", write_draft, draft) != ncclSuccess) {
    writers--;
    free(draft);
    return;
  }
  struct timespec until = clock_timespec(clock_wall() + patience);
  if (pthread_timedjoin_np(writer, NULL, &until) != 0) pthread_detach(writer);
}

static void write_report(const struct settings *settings, enum report_reason reason,
                         const char *event, bool replaces) {
  struct draft *draft = calloc(1, sizeof *draft);
  if (!draft || !report_folder(settings, draft->folder)) {
    free(draft);
    return;
  }
  draft->is_asked_for = has_own_folder(settings);
  name_draft(draft, reason);
  if (replaces) memcpy(draft->replaced, latest.path, PATH_MAX);
  memcpy(latest.path, draft->path, PATH_MAX);
  struct text snapshot = text_begin(draft->snapshot, sizeof draft->snapshot);
  snapshot_take(&snapshot, REASONS[reason], event);
  draft->bytes = snapshot.length;
  /* The program may end as soon as it hears of a failure. A warning has yet to be passed on. */
  hand_over(draft, reason == REPORT_WAIT ? 0 : WRITING);
}

/* The ranks of a failed communicator save on their own, and so do all who hear of a warning. */
static void ask_others(enum report_reason reason, const char *event) {
  struct note note = {.kind = NOTE_REPORT, .report_reason = reason};
  text_copy_lines(note.text, sizeof note.text, event, sizeof note.text);
  EACH_MONITOR(monitor) {
    if (reason == REPORT_WAIT || !verdict_is_open(monitor)) continue;
    EACH_NEIGHBOUR(each, monitor) note_tell(&each->line, &note);
  }
}

/* A healthy job may wait long many times, and keeps the report of the last. That one stays when
 * the job fails, since it may be the only one of the rank that was killed. */
void report_save(const struct monitor *monitor, enum report_reason reason, const char *event) {
  bool is_same_incident = latest.at && clock_now() - latest.at < INCIDENT;
  if (reason >= REPORT_REASONS || (is_same_incident && reason <= latest.reason)) return;
  bool replaces =
      latest.at && (latest.reason == REPORT_WAIT ? reason == REPORT_WAIT : is_same_incident);
  latest.at = clock_now();
  latest.reason = reason;
  ask_others(reason, event);
  write_report(monitor->setup.settings, reason, event, replaces);
}

void report_giving_up(const struct monitor *monitor, const char *deed) {
  struct wait wait = waits_choose(monitor, 0);
  if (!verdict_is_open(monitor) || !wait.neighbour || wait.age < LONG_WAIT) return;
  char event[ERROR_TEXT_BYTES];
  struct text text = text_begin(event, sizeof event);
  words_add_rank(&text, &monitor->setup, monitor->setup.rank);
  text_add(&text, " %s after a wait of %" PRId64 " s", deed, wait.age / SECOND);
  words_add_communicator(&text, monitor->setup.settings->comm_name);
  text_add(&text, " in ");
  waits_add_call(&text, monitor, wait.neighbour, wait.kind);
  report_save(monitor, REPORT_ABORT, event);
}

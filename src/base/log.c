#include "base/log.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "base/error.h"
#include "base/settings.h"
#include "base/text.h"

enum { INFO_LINE_BYTES = 1024, WARNING_BYTES = ERROR_TEXT_BYTES + 512 };

struct edition {
  struct debug_settings debug;
  int output;
  const struct edition *earlier;
};

static pthread_once_t started = PTHREAD_ONCE_INIT;
/* Other threads may be logging during a restart, so an edition is never changed or freed. */
static struct edition first;
static _Atomic(const struct edition *) edition = &first;
static char host[LOG_HOST_BYTES];
static thread_local int current_device;

/* One write, so that the lines of different threads and processes do not mix. */
static void write_line(int fd, struct text *line) {
  line->buffer[line->length] = '\n';
  while (write(fd, line->buffer, line->length + 1) < 0 && errno == EINTR) continue;
}

void log_tell(const char *message) {
  char buffer[WARNING_BYTES];
  struct text line = text_begin(buffer, sizeof buffer);
  text_add(&line, "lockstep: %s", message);
  write_line(STDERR_FILENO, &line);
}

static void add_file_name(struct text *path, const char *pattern) {
  for (const char *at = pattern; *at; at++) {
    if (at[0] != '%' || !at[1] || !strchr("hp%", at[1])) {
      text_add(path, "%c", *at);
      continue;
    }
    switch (*++at) {
      case 'h': text_add(path, "%s", host); break;
      case 'p': text_add(path, "%d", getpid()); break;
      default: text_add(path, "%%");
    }
  }
}

static int open_output(const char *pattern) {
  /* Opening these anew would truncate the file that the program's own output goes to. */
  if (strcmp(pattern, "/dev/stdout") == 0) return STDOUT_FILENO;
  if (strcmp(pattern, "/dev/stderr") == 0) return STDERR_FILENO;

  char path[PATH_MAX];
  struct text text = text_begin(path, sizeof path);
  add_file_name(&text, pattern);
  int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0666);
  if (fd >= 0) return fd;

  char message[INFO_LINE_BYTES];
  snprintf(message, sizeof message, "cannot open NCCL_DEBUG_FILE %.512s: %s. Logging to stdout.",
           path, strerror(errno));
  log_tell(message);
  return STDOUT_FILENO;
}

/* A file that an earlier edition opened is neither opened nor emptied again. */
static int choose_output(const struct debug_settings *debug, const struct edition *earlier) {
  if (debug->level < DEBUG_WARN || !debug->file[0]) return STDOUT_FILENO;
  for (; earlier; earlier = earlier->earlier) {
    bool is_same = strcmp(earlier->debug.file, debug->file) == 0;
    if (is_same && earlier->output != STDOUT_FILENO) return earlier->output;
  }
  return open_output(debug->file);
}

static void read_edition(struct edition *made, const struct edition *earlier) {
  struct settings settings;
  settings_peek(&settings);
  *made = (struct edition){settings.debug, choose_output(&settings.debug, earlier), earlier};
}

static void start(void) {
  char full_name[HOST_NAME_MAX + 1] = "unknown";
  gethostname(full_name, sizeof full_name - 1);
  text_copy_name(host, sizeof host, full_name, strcspn(full_name, "."));
  read_edition(&first, NULL);
}

void log_restart(void) {
  pthread_once(&started, start);
  struct edition *made = malloc(sizeof *made);
  if (!made) return;
  read_edition(made, edition);
  edition = made;
}

static bool level_enabled(enum debug_level level) {
  pthread_once(&started, start);
  return edition->debug.level >= (int)level;
}

/* Leaves a format for strftime, which knows neither "%3f" for fractions nor "_" for a space. */
static void add_time_format(struct text *format, long nanoseconds) {
  char fraction[24];
  snprintf(fraction, sizeof fraction, "%09ld", nanoseconds);
  for (const char *at = edition->debug.timestamp_format; *at; at++) {
    if (at[0] == '%' && at[1] >= '1' && at[1] <= '9' && at[2] == 'f') {
      text_add(format, "%.*s", at[1] - '0', fraction);
      at += 2;
    } else if (at[0] == '%' && at[1]) {
      text_add(format, "%%%c", *++at);
    } else {
      text_add(format, "%c", *at == '_' ? ' ' : *at);
    }
  }
}

static void add_timestamp(struct text *line) {
  struct timespec now;
  struct tm calendar;
  clock_gettime(CLOCK_REALTIME, &now);
  if (!localtime_r(&now.tv_sec, &calendar)) return;

  char format[SETTING_TEXT_BYTES];
  char stamp[SETTING_TEXT_BYTES];
  struct text text = text_begin(format, sizeof format);
  add_time_format(&text, now.tv_nsec);
  if (strftime(stamp, sizeof stamp, format, &calendar) > 0) text_add(line, "%s", stamp);
}

static void add_prefix(struct text *line, enum debug_level level) {
  if (edition->debug.timestamp_levels & (1U << level)) add_timestamp(line);
  text_add(line, "%s:%d:%ld [%d] ", host, getpid(), syscall(SYS_gettid), current_device);
}

bool log_enabled(enum log_subsystem subsystem) {
  const struct debug_settings *debug = &edition->debug;
  return debug->level >= DEBUG_INFO && (debug->subsystems & subsystem);
}

void log_info(enum log_subsystem subsystem, const char *format, ...) {
  pthread_once(&started, start);
  if (!log_enabled(subsystem)) return;
  char buffer[INFO_LINE_BYTES];
  struct text line = text_begin(buffer, sizeof buffer);
  add_prefix(&line, DEBUG_INFO);
  text_add(&line, "NCCL INFO ");
  va_list arguments;
  va_start(arguments, format);
  text_add_list(&line, format, arguments);
  va_end(arguments);
  write_line(edition->output, &line);
}

void log_warn_at(const char *file, int line, const char *format, ...) {
  char message[ERROR_TEXT_BYTES];
  struct text text = text_begin(message, sizeof message);
  va_list arguments;
  va_start(arguments, format);
  text_add_list(&text, format, arguments);
  va_end(arguments);
  log_tell(message);
  if (!level_enabled(DEBUG_WARN)) return;

  char buffer[WARNING_BYTES];
  const char *slash = strrchr(file, '/');
  text = text_begin(buffer, sizeof buffer);
  text_add(&text, "\n");
  add_prefix(&text, DEBUG_WARN);
  text_add(&text, "%s:%d NCCL WARN %s", slash ? slash + 1 : file, line, message);
  write_line(edition->output, &text);
}

void log_set_device(int device) {
  current_device = device;
}

void log_banner(int rank) {
  static atomic_flag shown = ATOMIC_FLAG_INIT;
  bool wanted = level_enabled(rank == 0 ? DEBUG_VERSION : DEBUG_INFO);
  if (!wanted || atomic_flag_test_and_set(&shown)) return;

  char buffer[INFO_LINE_BYTES];
  struct text line = text_begin(buffer, sizeof buffer);
  if (level_enabled(DEBUG_INFO)) {
    add_prefix(&line, DEBUG_INFO);
    text_add(&line, "NCCL INFO ");
  }
  text_add(&line, "NCCL version %d.%d.%d+lockstep", NCCL_MAJOR, NCCL_MINOR, NCCL_PATCH);
  write_line(edition->output, &line);
}

const char *log_host(void) {
  pthread_once(&started, start);
  return host;
}

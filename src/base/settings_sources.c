#include "base/settings_sources.h"

#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MAX_FILE_BYTES = 1 << 20 };

static char home_file[PATH_MAX];

/* Once a process, since the password database may be across a network. */
static void find_home_file(void) {
  char scratch[4096];
  struct passwd entry;
  struct passwd *user = NULL;
  if (getpwuid_r(getuid(), &entry, scratch, sizeof scratch, &user) != 0 || !user) return;
  snprintf(home_file, sizeof home_file, "%s/.nccl.conf", user->pw_dir);
}

/* Zero bytes are what UTF-16 has. */
static const char *find_flaw(const char *contents, size_t bytes, FILE *rest) {
  if (strlen(contents) < bytes) return "it is not plain text. Save it as UTF-8";
  return fgetc(rest) == EOF ? NULL : "it is larger than 1 MiB";
}

static struct settings_file read_file(const char *path) {
  struct settings_file file = {.path = path};
  FILE *stream = fopen(path, "re");
  if (!stream) {
    if (errno == ENOMEM || errno == EMFILE || errno == ENFILE) file.shortage = errno;
    return file;
  }
  file.contents = malloc(MAX_FILE_BYTES + 1);
  if (file.contents) {
    size_t bytes = fread(file.contents, 1, MAX_FILE_BYTES, stream);
    file.contents[bytes] = '\0';
    file.flaw = find_flaw(file.contents, bytes, stream);
  } else {
    file.shortage = ENOMEM;
  }
  if (ferror(stream)) {
    free(file.contents);
    file.contents = NULL;
  }
  fclose(stream);
  return file;
}

void settings_sources_open(struct settings_sources *sources) {
  static pthread_once_t home_found = PTHREAD_ONCE_INIT;
  const char *named = getenv("NCCL_CONF_FILE");
  if (named && !named[0]) named = NULL;
  if (!named) pthread_once(&home_found, find_home_file);
  sources->files[0] = read_file(named ? named : home_file);
  sources->files[1] = read_file("/etc/nccl.conf");
  sources->unreadable = sources->files[0].contents || sources->files[0].shortage ? NULL : named;
}

ncclResult_t settings_sources_check(const struct settings_sources *sources) {
  for (int i = 0; i < SETTINGS_FILE_COUNT; i++) {
    if (!sources->files[i].shortage) continue;
    errno = sources->files[i].shortage;
    return error_system("cannot read the settings in %s", sources->files[i].path);
  }
  return ncclSuccess;
}

void settings_sources_close(struct settings_sources *sources) {
  for (int i = 0; i < SETTINGS_FILE_COUNT; i++) free(sources->files[i].contents);
}

/* As in a shell, a comment starts at a '#' that follows a space and is not within quotes. */
static struct span without_comment(struct span value) {
  char quote = '\0';
  for (size_t i = 0; i < value.length; i++) {
    char c = value.start[i];
    bool after_space = i > 0 && (value.start[i - 1] == ' ' || value.start[i - 1] == '\t');
    if (quote) {
      if (c == quote) quote = '\0';
    } else if (c == '"' || c == '\'') {
      quote = c;
    } else if (c == '#' && after_space) {
      return (struct span){value.start, i};
    }
  }
  return value;
}

/* A line ends in LF, CRLF or CR. */
static struct span take_line(const char **rest) {
  struct span line = {*rest, strcspn(*rest, "\r\n")};
  *rest += line.length;
  if (**rest == '\r') ++*rest;
  if (**rest == '\n') ++*rest;
  return line;
}

static void parse_line(struct span line, struct settings_entry *entry) {
  line = span_trim(line);
  if (span_skip(&line, "export ") || span_skip(&line, "export\t")) line = span_trim(line);
  entry->assigns = span_contains(line, '=');
  entry->name = span_trim(span_split(&line, '='));
  entry->value = span_trim(without_comment(line));
}

static bool next_in_environment(struct settings_walk *walk) {
  if (!environ || !environ[walk->variable]) return false;
  struct span value = span_of(environ[walk->variable++]);
  struct span name = span_split(&value, '=');
  walk->entry = (struct settings_entry){.name = name, .value = value, .assigns = true};
  return true;
}

static bool next_in_files(const struct settings_sources *sources, struct settings_walk *walk) {
  for (;;) {
    while (!walk->rest || !*walk->rest) {
      if (walk->file == SETTINGS_FILE_COUNT) return false;
      const struct settings_file *file = &sources->files[walk->file++];
      walk->entry = (struct settings_entry){.path = file->path};
      walk->rest = file->flaw ? NULL : file->contents;
    }
    struct span line = take_line(&walk->rest);
    if (walk->entry.line++ == 0) span_skip(&line, "\xef\xbb\xbf"); /* a byte order mark */
    parse_line(line, &walk->entry);
    if (walk->entry.name.length > 0 && walk->entry.name.start[0] != '#') return true;
  }
}

bool settings_sources_next(const struct settings_sources *sources, struct settings_walk *walk) {
  return (walk->file == 0 && next_in_environment(walk)) || next_in_files(sources, walk);
}

/* As with NCCL, the first line that names a variable holds. */
bool settings_sources_find(const struct settings_sources *sources, const char *name,
                           struct settings_entry *entry) {
  const char *value = getenv(name);
  if (value) {
    *entry = (struct settings_entry){span_of(name), span_of(value), .assigns = true};
    return true;
  }
  for (struct settings_walk walk = {0}; next_in_files(sources, &walk);) {
    *entry = walk.entry;
    if (entry->assigns && span_equals(entry->name, name)) return true;
  }
  return false;
}

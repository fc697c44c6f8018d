#include "base/settings_review.h"

#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "base/digest.h"
#include "base/error.h"
#include "base/log.h"

enum { NAME_BYTES = 64, MOST_WARNINGS = 256, FAR = NAME_BYTES };

/* The known name that is closest to what the user wrote. */
struct match {
  char written[NAME_BYTES]; /* in capitals */
  char name[NAME_BYTES];
  int edits;
  const struct setting *setting; /* NULL for a name that is not in the table */
  bool is_inert;
};

static bool is_new(uint64_t digest) {
  static _Atomic uint64_t seen[MOST_WARNINGS];
  for (int i = 0; i < MOST_WARNINGS; i++) {
    uint64_t found = 0;
    if (atomic_compare_exchange_strong(&seen[i], &found, digest)) return true;
    if (found == digest) break;
  }
  return false;
}

void settings_warn_once(const char *format, ...) {
  char message[ERROR_TEXT_BYTES];
  struct text text = text_begin(message, sizeof message);
  va_list arguments;
  va_start(arguments, format);
  text_add_list(&text, format, arguments);
  va_end(arguments);
  if (is_new(digest_add(DIGEST_START, message, text.length) | 1)) log_warn("%s", message);
}

static int least(int a, int b) {
  return a < b ? a : b;
}

/* The letters to add, drop or change that make one the other. */
static int count_edits(const char *a, const char *b) {
  int length = (int)strlen(b);
  int row[NAME_BYTES];
  for (int j = 0; j < NAME_BYTES; j++) row[j] = j;
  for (; *a; a++) {
    int diagonal = row[0]++;
    for (int j = 1; j <= length; j++) {
      int changed = diagonal + (*a != b[j - 1]);
      diagonal = row[j];
      row[j] = least(changed, least(row[j], row[j - 1]) + 1);
    }
  }
  return row[length];
}

/* Letters or words that changed places, as in NCCL_DISABLE_P2P. */
static bool is_shuffled(const char *a, const char *b) {
  signed char surplus[256] = {0};
  for (const char *at = a; *at; at++) surplus[(unsigned char)*at]++;
  for (const char *at = b; *at; at++) {
    if (--surplus[(unsigned char)*at] < 0) return false;
  }
  return strlen(a) == strlen(b);
}

static void consider(struct match *match, const char *name, const struct setting *setting,
                     bool is_inert) {
  if (match->edits <= 1 && strcmp(match->written, name) != 0) return;
  int edits = count_edits(match->written, name);
  if (edits > 1 && is_shuffled(match->written, name)) edits = 1;
  if (edits >= match->edits) return;
  snprintf(match->name, sizeof match->name, "%s", name);
  match->edits = edits;
  match->setting = setting;
  match->is_inert = is_inert;
}

static void find_closest(struct match *match) {
  consider(match, "NCCL_CONF_FILE", NULL, false);
  for (const struct setting *setting = settings_table; setting->type; setting++) {
    for (int i = 0; i < SETTING_MAX_NAMES && setting->names[i]; i++) {
      consider(match, setting->names[i], setting, false);
    }
  }
  for (const struct inert_names *row = settings_inert; row->topic; row++) {
    for (struct span rest = span_of(row->names); rest.length > 0 && match->edits > 0;) {
      struct span suffix = span_split(&rest, ' ');
      char name[NAME_BYTES];
      snprintf(name, sizeof name, "NCCL_%.*s", SPAN_ARGUMENTS(suffix));
      consider(match, name, NULL, true);
    }
  }
}

struct settings_name settings_identify(const char *name) {
  struct match match = {.edits = 1};
  text_copy_name(match.written, sizeof match.written, name, sizeof match.written);
  find_closest(&match);
  return (struct settings_name){match.setting, match.edits == 0, match.is_inert};
}

/* Other libraries' names are NCCL's with another first letter, so the start must be right. */
static bool may_be_ours(const char *name) {
  return strncmp(name, "NC", 2) == 0 || strncmp(name, "LOCKS", 5) == 0;
}

static void review_entry(const struct settings_entry *entry) {
  struct match match = {.edits = FAR};
  text_copy_name(match.written, sizeof match.written, entry->name.start, entry->name.length);
  for (char *at = match.written; *at; at++) {
    if (*at >= 'a' && *at <= 'z') *at += 'A' - 'a';
  }
  if (!entry->assigns && strstr(match.written, "NCCL_")) {
    settings_warn_once("%s:%d is ignored: it is not of the form NAME=value.", entry->path,
                       entry->line);
  }
  if (!entry->assigns || !may_be_ours(match.written)) return;
  find_closest(&match);
  if (span_equals(entry->name, match.name)) {
    if (match.is_inert) log_info(LOG_ENV, "%s is set, and has no effect", match.name);
  } else if (match.edits <= (strlen(match.name) > strlen("NCCL_DEBUG") ? 2 : 1)) {
    settings_warn_once("%.*s in %s is not a setting, and is ignored. Did you mean %s?",
                       SPAN_ARGUMENTS(entry->name), entry->path ? entry->path : "the environment",
                       match.name);
  }
}

void settings_review(const struct settings_sources *sources) {
  if (sources->unreadable) {
    settings_warn_once("NCCL_CONF_FILE names %s, which cannot be read.", sources->unreadable);
  }
  for (int i = 0; i < SETTINGS_FILE_COUNT; i++) {
    const struct settings_file *file = &sources->files[i];
    if (file->flaw) settings_warn_once("%s is ignored: %s.", file->path, file->flaw);
  }
  for (struct settings_walk walk = {0}; settings_sources_next(sources, &walk);) {
    review_entry(&walk.entry);
  }
}

/* The settings in force, where each comes from, and what init would say of them. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/digest.h"
#include "base/error.h"
#include "base/settings_review.h"
#include "command.h"
#include "doctor/exam.h"
#include "doctor/trial.h"
#include "os/file.h"

/* These differ between the hosts of a sound job. */
static const char *const personal[] = {"NCCL_HOSTID", "NCCL_DEBUG_FILE", "NCCL_COMM_ID",
                                       "LOCKSTEP_ANNOUNCE_FILE"};

static void list_entry(struct exam *exam, const struct settings_sources *sources,
                       const struct settings_entry *entry, const char *name) {
  struct settings_name identity = settings_identify(name);
  const struct setting *setting = identity.setting;
  bool is_known = identity.is_known;
  bool works = setting ? setting->type->bytes > 0 : is_known && !identity.is_inert;
  struct settings_entry first;
  bool holds = settings_sources_find(sources, name, &first) && first.path == entry->path &&
               first.line == entry->line;
  const char *state = !is_known ? "unknown"
                      : !holds  ? "overridden"
                      : works   ? "in force"
                                : "no effect";
  /* An unknown name may be a secret's, misspelt. */
  char value[SETTING_TEXT_BYTES] = "(hidden)";
  if (is_known && !(setting && setting->secret)) {
    struct span written = span_trim(entry->value);
    text_copy_name(value, sizeof value, written.start, written.length);
  }
  char *source = entry->path ? command_format("%s:%d", entry->path, entry->line)
                             : command_format("the environment");
  json_array_append_new(
      exam->given, json_pack("{so so so ss}", "name", json_text(name), "value", json_text(value),
                             "source", json_text(source), "state", state));
  findings_add(exam->findings, works && holds ? LEVEL_OK : LEVEL_NOTE, "settings", NULL,
               "%s=%s in %s: %s", name, value, source, state);
  free(source);
}

static void list_given(struct exam *exam) {
  struct settings_sources sources;
  settings_sources_open(&sources);
  for (struct settings_walk walk = {0}; settings_sources_next(&sources, &walk);) {
    char name[64];
    text_copy_name(name, sizeof name, walk.entry.name.start, walk.entry.name.length);
    bool is_ours = strncmp(name, "NCCL_", 5) == 0 || strncmp(name, "LOCKSTEP_", 9) == 0;
    if (is_ours && walk.entry.assigns) list_entry(exam, &sources, &walk.entry, name);
  }
  settings_sources_close(&sources);
  if (json_array_size(exam->given) == 0)
    findings_add(exam->findings, LEVEL_OK, "settings", NULL, "none is set");
}

/* The library prints its warnings, so they are read from a file in the place of stderr. */
static void read_as_init_does(struct exam *exam) {
  int capture = trial_scratch_file(), errors = dup(STDERR_FILENO);
  dup2(capture, STDERR_FILENO);
  exam->can_transfer = settings_read(&exam->settings, NULL) == ncclSuccess;
  dup2(errors, STDERR_FILENO);
  close(errors);
  if (!exam->can_transfer) {
    findings_add(exam->findings, LEVEL_PROBLEM, "settings",
                 "Correct it or unset it. Until then init fails, and no transfer can be tried.",
                 "%s", error_text());
  }
  char *warnings = trial_take_text(capture);
  for (char *rest = warnings, *line; (line = strsep(&rest, "\n")) && *line;) {
    struct span text = span_of(line);
    span_skip(&text, "lockstep: ");
    findings_add(exam->findings, LEVEL_WARNING, "settings", "Correct it, or remove it.", "%s",
                 text.start);
  }
  free(warnings);
}

static bool is_personal(const char *name) {
  for (size_t i = 0; i < sizeof personal / sizeof *personal; i++) {
    if (strcmp(name, personal[i]) == 0) return true;
  }
  return false;
}

static void add_origins(struct text *text, const struct exam *exam, const struct setting *setting) {
  FOR_EACH_ITEM (entry, exam->given) {
    if (settings_identify(json_text_at(entry, "name")).setting != setting ||
        strcmp(json_text_at(entry, "state"), "in force") != 0)
      continue;
    text_add(text, "%s%s=%s in %s", text->length ? " and " : "", json_text_at(entry, "name"),
             json_text_at(entry, "value"), json_text_at(entry, "source"));
  }
  if (text->length == 0) text_add(text, "not set");
}

/* By what was read, so that 4M equals 4194304. */
static void add_traits(struct exam *exam) {
  const struct settings_term *term = exam->settings.terms;
  for (const struct setting *setting = settings_table; setting->type; setting++) {
    const char *agreed = setting->agreed ? term++->value : NULL;
    if (!setting->names[0] || !setting->type->bytes || setting->secret ||
        is_personal(setting->names[0]))
      continue;
    char digest[24], origins[512];
    snprintf(digest, sizeof digest, "%" PRIx64,
             digest_add(DIGEST_START, (const char *)&exam->settings + setting->offset,
                        setting->type->bytes));
    struct text text = text_begin(origins, sizeof origins);
    add_origins(&text, exam, setting);
    exam_add_trait(exam, setting->names[0], agreed ? agreed : digest, origins, setting->agreed);
  }
}

static void check_folder(struct exam *exam, const char *name, const char *folder,
                         enum level level) {
  if (!folder[0] || strcmp(folder, SETTING_AUTO_FOLDER) == 0) return;
  char nearest[PATH_MAX];
  file_nearest(folder, nearest);
  char *inside = command_format("%s/.", nearest);
  if (access(inside, W_OK | X_OK) != 0) {
    findings_add(exam->findings, level, "settings", "Name a folder that the job can write in.",
                 "%s=%s cannot be written: %s", name, folder, strerror(errno));
  }
  free(inside);
}

void exam_settings(struct exam *exam) {
  list_given(exam);
  read_as_init_does(exam);
  check_folder(exam, "LOCKSTEP_TRACE", exam->settings.trace, LEVEL_PROBLEM);
  check_folder(exam, "LOCKSTEP_REPORTS", exam->settings.reports, LEVEL_WARNING);
  add_traits(exam);
}

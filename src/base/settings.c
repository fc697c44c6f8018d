#include "base/settings.h"

#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "base/log.h"
#include "base/settings_review.h"
#include "base/settings_sources.h"
#include "base/settings_table.h"

enum { ORIGIN_BYTES = 640, REMARK_BYTES = 512 };

struct reader {
  struct settings *settings;
  const ncclConfig_t *config;
  struct settings_sources sources;
  bool quiet;
  ncclResult_t result; /* of the first value that was refused */
};

/* A value as the user gave it. */
struct given {
  char input[SETTING_TEXT_BYTES];
  bool too_long;
  char origin[ORIGIN_BYTES];
};

/* A setting's value so far. */
struct reading {
  const struct setting *setting;
  union setting_value value;
  char origin[ORIGIN_BYTES];
  bool set;
};

static struct span clean(const struct setting *setting, struct span written) {
  struct span trimmed = span_trim(written);
  struct span unquoted = span_unquote(trimmed);
  if (!setting->keeps_spaces) return span_trim(unquoted);
  return unquoted.length < trimmed.length ? unquoted : written;
}

static const char *shown(const struct setting *setting, const struct given *given) {
  return setting->secret ? "(hidden)" : given->input;
}

static bool find_variable(const struct reader *reader, const struct setting *setting,
                          const char *name, struct given *given) {
  struct settings_entry entry;
  if (!settings_sources_find(&reader->sources, name, &entry)) return false;
  struct span value = clean(setting, entry.value);
  if (value.length == 0 && !setting->may_be_empty) return false;
  text_copy_name(given->input, sizeof given->input, value.start, value.length);
  given->too_long = value.length >= sizeof given->input;

  char file[SETTING_TEXT_BYTES] = "";
  if (entry.path) snprintf(file, sizeof file, "%s:%d", entry.path, entry.line);
  snprintf(given->origin, sizeof given->origin, "%s=%s in %s", name, shown(setting, given),
           entry.path ? file : "the environment");
  if (!reader->quiet) {
    log_info(LOG_ENV, "%s set by %s to %s", name, entry.path ? file : "environment",
             shown(setting, given));
  }
  return true;
}

/* The config's fields become text, so that they pass through the same parsers. */
static bool find_in_config(const struct reader *reader, const struct setting *setting,
                           struct given *given) {
  if (!reader->config || !setting->config_name) return false;
  const void *field = (const char *)reader->config + setting->config_offset;
  *given = (struct given){0};
  if (!setting->config_is_text) {
    int number = *(const int *)field;
    if (number != NCCL_CONFIG_UNDEF_INT) snprintf(given->input, sizeof given->input, "%d", number);
  } else {
    const char *string = *(const char *const *)field;
    if (string) text_copy_name(given->input, sizeof given->input, string, SIZE_MAX);
  }
  snprintf(given->origin, sizeof given->origin, "config.%s=%s", setting->config_name, given->input);
  return given->input[0] != '\0';
}

static void refuse(struct reader *reader, const struct setting *setting, const struct given *given,
                   const char *remark) {
  if (reader->quiet || reader->result != ncclSuccess) return;
  char forms[REMARK_BYTES];
  struct text text = text_begin(forms, sizeof forms);
  setting->type->add_forms(setting, &text);
  reader->result = error_set(ncclInvalidUsage, "cannot use %s%s%s\n  %s\n  Accepted: %s.",
                             given->origin, remark[0] ? ": " : "", remark, setting->help, forms);
}

static bool displaces(const struct reading *reading, const union setting_value *value) {
  if (!reading->set) return true;
  switch (reading->setting->merge) {
    case MERGE_SMALLEST: return value->number < reading->value.number;
    case MERGE_LARGEST: return value->number > reading->value.number;
    default: return false;
  }
}

static void take(struct reader *reader, struct reading *reading, const struct given *given) {
  const struct setting *setting = reading->setting;
  char remark[REMARK_BYTES];
  struct text text = text_begin(remark, sizeof remark);
  union setting_value value = {.text = ""};
  bool too_long = given->too_long && setting->type->bytes > 0;
  if (too_long) text_add(&text, "it is too long");
  if (too_long || !setting->type->parse(setting, given->input, &value, &text)) {
    refuse(reader, setting, given, remark);
    return;
  }
  if (remark[0] && !reader->quiet) settings_warn_once("%s: %s.", given->origin, remark);
  if (!displaces(reading, &value)) return;
  reading->value = value;
  reading->set = true;
  memcpy(reading->origin, given->origin, sizeof reading->origin);
}

static void read_setting(struct reader *reader, struct reading *reading) {
  const struct setting *setting = reading->setting;
  struct text no_remark = text_begin(NULL, 0);
  if (setting->preset) setting->type->parse(setting, setting->preset, &reading->value, &no_remark);

  struct given given;
  bool heeds_config = true;
  for (int i = 0; i < SETTING_MAX_NAMES && setting->names[i]; i++) {
    if (!find_variable(reader, setting, setting->names[i], &given)) continue;
    take(reader, reading, &given);
    heeds_config &= setting->config_rival && strcmp(setting->names[i], setting->config_rival) != 0;
  }
  if (heeds_config && find_in_config(reader, setting, &given)) take(reader, reading, &given);
}

static const struct setting *setting_of_term(int term) {
  for (const struct setting *setting = settings_table; setting->type; setting++) {
    if (setting->agreed && term-- == 0) return setting;
  }
  return NULL;
}

static void read_table(struct reader *reader) {
  struct settings_term *term = reader->settings->terms;
  for (const struct setting *setting = settings_table; setting->type; setting++) {
    struct reading reading = {.setting = setting, .value.text = "", .origin = "default"};
    read_setting(reader, &reading);
    memcpy((char *)reader->settings + setting->offset, &reading.value, setting->type->bytes);
    if (!setting->agreed) continue;
    text_copy_name(term->origin, sizeof term->origin, reading.origin, sizeof reading.origin);
    term++;
  }
}

static void write_term_values(struct settings *settings) {
  for (int term = 0; term < SETTINGS_TERM_COUNT; term++) {
    const struct setting *setting = setting_of_term(term);
    union setting_value value;
    memcpy(&value, (const char *)settings + setting->offset, setting->type->bytes);
    struct text text = text_begin(settings->terms[term].value, sizeof settings->terms[term].value);
    setting->type->add_value(setting, &value, &text);
  }
}

/* What one setting means for another. */
static void combine(struct settings *settings) {
  if (settings->min_channels > settings->max_channels) {
    settings->min_channels = settings->max_channels;
  }
  if (settings->p2p_level == DISTANCE_LOC) settings->p2p_disabled = true;
  for (int level = settings->debug.level; level <= DEBUG_TRACE; level++) {
    if (settings->debug.added_levels & 1U << level) settings->debug.level = level;
  }
}

static ncclResult_t read_all(struct settings *settings, const ncclConfig_t *config, bool quiet) {
  struct reader reader = {.settings = settings, .config = config, .quiet = quiet};
  memset(settings, 0, sizeof *settings);
  settings_sources_open(&reader.sources);
  if (!quiet) {
    reader.result = settings_sources_check(&reader.sources);
    settings_review(&reader.sources);
  }
  read_table(&reader);
  settings_sources_close(&reader.sources);

  combine(settings);
  write_term_values(settings);
  /* Ranks that agree must get one plan, so a bound that excludes nothing counts as unset. */
  if (settings->min_channels == 1) settings->min_channels = 0;
  if (settings->max_channels == MAX_CHANNELS) settings->max_channels = 0;
  return reader.result;
}

ncclResult_t settings_read(struct settings *settings, const ncclConfig_t *config) {
  return read_all(settings, config, false);
}

void settings_peek(struct settings *settings) {
  read_all(settings, NULL, true);
}

const char *settings_term_name(int term) {
  return setting_of_term(term)->names[0];
}

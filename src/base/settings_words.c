/* The types of setting whose values are words: flag, choice, set, free text, folder and request. */
#include "base/settings_words.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const struct setting_word *settings_find_word(const struct setting_word *words, struct span name) {
  for (; words && words->name; words++) {
    if (span_is(name, words->name)) return words;
  }
  return NULL;
}

void settings_add_words(const struct setting_word *words, struct text *text) {
  for (const struct setting_word *word = words; word->name; word++) {
    if (!word->synonym) text_add(text, "%s%s", word == words ? "" : ", ", word->name);
  }
}

bool settings_list_excludes(struct span *list) {
  *list = span_trim(*list);
  return span_skip(list, "^");
}

bool settings_list_next(struct span *list, struct span *name) {
  while (list->length > 0) {
    *name = span_trim(span_split(list, ','));
    if (name->length > 0) return true;
  }
  return false;
}

/* The word that is `input`'s number in decimal. */
static const struct setting_word *find_number(const struct setting *setting, const char *input) {
  int64_t number = 0;
  if (!settings_read_count(input, setting->high ? setting->high : INT32_MAX, &number)) return NULL;
  char decimal[24];
  snprintf(decimal, sizeof decimal, "%" PRId64, number);
  return settings_find_word(setting->words, span_of(decimal));
}

static bool parse_choice(const struct setting *setting, const char *input,
                         union setting_value *value, struct text *) {
  const struct setting_word *word = settings_find_word(setting->words, span_of(input));
  if (!word) word = find_number(setting, input);
  if (word) value->choice = (int)word->value;
  return word != NULL;
}

static bool parse_flag(const struct setting *setting, const char *input, union setting_value *value,
                       struct text *remark) {
  union setting_value chosen;
  if (!parse_choice(setting, input, &chosen, remark)) return false;
  value->flag = chosen.choice != 0;
  return true;
}

static void add_choice_forms(const struct setting *setting, struct text *text) {
  settings_add_words(setting->words, text);
}

static void add_choice(const struct setting *setting, const union setting_value *value,
                       struct text *text) {
  const struct setting_word *word = setting->words;
  while (word->value != value->choice) word++;
  text_add(text, "%s", word->name);
}

static bool parse_set(const struct setting *setting, const char *input, union setting_value *value,
                      struct text *remark) {
  struct span list = span_of(input);
  bool excludes = settings_list_excludes(&list);
  uint32_t named = 0;
  for (struct span name; settings_list_next(&list, &name);) {
    const struct setting_word *word = settings_find_word(setting->words, name);
    if (!word) {
      text_add(remark, "\"%.*s\" is unknown", SPAN_ARGUMENTS(name));
      return false;
    }
    named |= (uint32_t)word->value;
  }
  value->set = excludes ? ~named : named;
  return true;
}

static void add_set_forms(const struct setting *setting, struct text *text) {
  text_add(text, "a list of ");
  settings_add_words(setting->words, text);
  text_add(text, "; a leading ^ excludes");
}

static bool parse_text(const struct setting *, const char *input, union setting_value *value,
                       struct text *) {
  text_copy_name(value->text, sizeof value->text, input, strlen(input));
  return true;
}

static void add_text_forms(const struct setting *, struct text *text) {
  text_add(text, "text of up to %d bytes", SETTING_TEXT_BYTES - 1);
}

static bool has_auto_folder(const struct setting *setting) {
  return strcmp(setting->preset, SETTING_AUTO_FOLDER) == 0;
}

/* One who writes "1" means a switch, and not a folder of that name. No shell expands the "~" in a
 * configuration file or a container's description. */
static bool parse_folder(const struct setting *setting, const char *input,
                         union setting_value *value, struct text *) {
  const struct setting_word *word = settings_find_word(setting->words, span_of(input));
  if (word && word->value && !has_auto_folder(setting)) return false;
  if (word) input = word->value ? SETTING_AUTO_FOLDER : "";
  const char *home = strncmp(input, "~/", 2) == 0 ? secure_getenv("HOME") : NULL;
  return snprintf(value->text, sizeof value->text, "%s%s", home ? home : "",
                  input + (home != NULL)) < SETTING_TEXT_BYTES;
}

static void add_folder_forms(const struct setting *setting, struct text *text) {
  text_add(text, "a folder's path of up to %d bytes; %soff", SETTING_TEXT_BYTES - 1,
           has_auto_folder(setting) ? SETTING_AUTO_FOLDER ", " : "");
}

/* A remark gets its full stop from the message. */
static void answer_request(const struct setting *setting, struct text *remark) {
  text_add(remark, "%.*s", (int)strlen(setting->help) - 1, setting->help);
}

static bool parse_request(const struct setting *setting, const char *input,
                          union setting_value *value, struct text *remark) {
  if (!parse_flag(setting, input, value, remark)) return false;
  if (value->flag) answer_request(setting, remark);
  return true;
}

static bool parse_named_request(const struct setting *setting, const char *input,
                                union setting_value *, struct text *remark) {
  if (!span_is(span_of(input), "none")) answer_request(setting, remark);
  return true;
}

static void add_named_request_forms(const struct setting *, struct text *text) {
  text_add(text, "a name or path; none");
}

const struct setting_type setting_request = {0, parse_request, add_choice_forms, NULL};
const struct setting_type setting_named_request = {0, parse_named_request, add_named_request_forms,
                                                   NULL};
const struct setting_type setting_flag = {sizeof(bool), parse_flag, add_choice_forms, NULL};
const struct setting_type setting_choice = {sizeof(int), parse_choice, add_choice_forms,
                                            add_choice};
const struct setting_type setting_set = {sizeof(uint32_t), parse_set, add_set_forms, NULL};
const struct setting_type setting_text = {SETTING_TEXT_BYTES, parse_text, add_text_forms, NULL};
const struct setting_type setting_folder = {SETTING_TEXT_BYTES, parse_folder, add_folder_forms,
                                            NULL};

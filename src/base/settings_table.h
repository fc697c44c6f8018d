/* The table of settings, and the types of their values. */
#pragma once

#include <stddef.h>

#include "base/settings.h"
#include "base/text.h"

enum { SETTING_MAX_NAMES = 3 };

/* A word that a value may use. Lists of words end with a NULL name. */
struct setting_word {
  const char *name;
  int64_t value;
  bool synonym; /* accepted, but not advertised */
};

/* Room for a value of any type. */
union setting_value {
  bool flag;
  int choice;
  int64_t number;
  uint32_t set;
  struct port_range ports;
  uint32_t methods[COLLECTIVE_COUNT];
  char text[SETTING_TEXT_BYTES];
};

struct setting;

struct setting_type {
  size_t bytes;
  /* `remark` takes what the user should hear besides: why `input` is refused, if the accepted forms
   * do not show it, or what stands in for something that Lockstep lacks. */
  bool (*parse)(const struct setting *setting, const char *input, union setting_value *value,
                struct text *remark);
  void (*add_forms)(const struct setting *setting, struct text *text);
  /* One spelling for each meaning. Only types that ranks compare need it. */
  void (*add_value)(const struct setting *setting, const union setting_value *value,
                    struct text *text);
};

/* What holds when several of a setting's names are set. */
enum setting_merge { MERGE_FIRST, MERGE_SMALLEST, MERGE_LARGEST };

struct setting {
  const char *names[SETTING_MAX_NAMES];
  const char *config_name;  /* a field of ncclConfig_t, which counts after the names */
  const char *config_rival; /* the name that replaces that field, where others merge with it */
  size_t config_offset;
  bool config_is_text; /* or else an int */
  size_t offset;       /* in struct settings */
  const struct setting_type *type;
  const struct setting_word *words;
  int64_t low, high;  /* of a choice: larger numbers mean `high` */
  const char *preset; /* the default, as a user would write it; NULL for empty */
  const char *help;
  enum setting_merge merge;
  bool agreed;    /* all ranks must have the same value */
  bool secret;    /* never shown */
  bool saturates; /* a number above `high` means `high` */
  bool keeps_spaces;
  bool may_be_empty; /* an empty value is a value, not the default */
};

/* Ends with an entry that has no type. */
extern const struct setting settings_table[];

extern const struct setting_type setting_flag, setting_choice, setting_set, setting_text;
extern const struct setting_type setting_bound, setting_size, setting_duration, setting_ports;
extern const struct setting_type setting_number, setting_folder;
extern const struct setting_type setting_algorithms, setting_protocols;

/* These store nothing: a switch that is on, or a name other than "none", only draws a remark. */
extern const struct setting_type setting_request, setting_named_request;

/* The names that are accepted and have no effect. Ends with an entry that has no topic. */
struct inert_names {
  const char *topic;
  const char *names; /* without "NCCL_", and separated by spaces */
};
extern const struct inert_names settings_inert[];

/* Warnings about what a user seems to have meant as a setting, but is none. */
#pragma once

#include "base/settings_sources.h"
#include "base/settings_table.h"

struct settings_name {
  const struct setting *setting; /* NULL for a name that is not in the table */
  bool is_known;
  bool is_inert;
};

struct settings_name settings_identify(const char *name);

/* Warns of unreadable files, lines that set nothing, and names close to a known one. */
void settings_review(const struct settings_sources *sources);

/* Once a process for each text: a program may make hundreds of communicators. */
void settings_warn_once(const char *format, ...) __attribute__((format(printf, 1, 2)));

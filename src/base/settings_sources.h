/* Where a variable's value comes from: the environment, then the user's nccl.conf, then the
 * system's. The process's environment is never changed. */
#pragma once

#include "base/error.h"
#include "base/span.h"

enum { SETTINGS_FILE_COUNT = 2 };

struct settings_sources {
  struct settings_file {
    const char *path;
    char *contents;   /* NULL if it could not be read */
    const char *flaw; /* why it is ignored, or NULL */
    int shortage;     /* the errno, if it was not read for lack of memory or descriptors */
  } files[SETTINGS_FILE_COUNT];
  const char *unreadable; /* NCCL_CONF_FILE, if that names no readable file */
};

struct settings_entry {
  struct span name;
  struct span value; /* as written, with any quotes */
  const char *path;  /* NULL for the environment */
  int line;
  bool assigns; /* false for a line without '=', all of which is the name */
};

/* A place among all entries. It starts zeroed. */
struct settings_walk {
  struct settings_entry entry;
  size_t variable;
  int file;
  const char *rest;
};

void settings_sources_open(struct settings_sources *sources);
void settings_sources_close(struct settings_sources *sources);

/* Fails after a shortage, since the job would run with other settings than were meant. */
ncclResult_t settings_sources_check(const struct settings_sources *sources);

/* `entry` is valid until the sources are closed. */
bool settings_sources_find(const struct settings_sources *sources, const char *name,
                           struct settings_entry *entry);

/* Steps to the next variable, or line that is not blank or a comment; false after the last. */
bool settings_sources_next(const struct settings_sources *sources, struct settings_walk *walk);

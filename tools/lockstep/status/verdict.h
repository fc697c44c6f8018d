/* The one thing that a job's owner should know first. */
#pragma once

#include "status/picture.h"

/* It must stay where it is. */
struct verdict {
  const char *kind; /* docs/status.md lists them */
  bool is_trouble;
  const struct seat *culprit; /* may be NULL */
  struct text text;           /* a headline, and then indented lines */
  char buffer[8192];
};

/* `origin` tells why a saved report was saved. Waits count from `seconds` on. */
void verdict_reach(struct verdict *verdict, const struct job_view *job, const json_t *origin,
                   double seconds);

/* For a process on this host that says nothing, and that no other has spoken of. */
void verdict_on_mute(struct verdict *verdict, int pid);

/* The rest is for waits.c. A text begins with the culprit's name, if there is one. */
struct text *verdict_begin(struct verdict *verdict, const char *kind, const struct seat *culprit);
struct text *verdict_begin_absence(struct verdict *verdict, const struct seat *absent);
void verdict_end_absence(struct verdict *verdict);

/* Adds " on communicator "dp"". */
void verdict_add_communicator(struct text *text, const struct seat *seat);

/* Adds "call 7, AllReduce count=8 float32 sum, finished" for an entry of "recent". */
void verdict_add_recent_call(struct text *text, json_t *entry);

/* Which ranks make up a job: those that share a communicator or a process, directly or through
 * others. */
#pragma once

#include <jansson.h>

/* Numbers the keys of a JSON object from zero, in the order in which they are first asked for. */
size_t kin_number(json_t *catalog, const char *key);

/* Zeroed at first. */
struct kin {
  json_t *catalog;
  size_t *elders;
};

void kin_join(struct kin *kin, const char *communicator, const char *process);

/* The same number for all communicators of a job. */
size_t kin_job(struct kin *kin, const char *communicator);

void kin_free(struct kin *kin);

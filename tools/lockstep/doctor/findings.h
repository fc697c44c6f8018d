/* What the doctor has found: a JSON array of {level, topic, text, fix}. */
#pragma once

#include "json.h"

enum level { LEVEL_OK, LEVEL_NOTE, LEVEL_WARNING, LEVEL_PROBLEM };

/* `fix` may be NULL below LEVEL_WARNING. Both texts may have several lines. */
void findings_add(json_t *findings, enum level level, const char *topic, const char *fix,
                  const char *format, ...) __attribute__((format(printf, 5, 6)));

/* Those of at least that level. */
int findings_count(const json_t *findings, enum level least);
void findings_print(const json_t *findings, enum level least);

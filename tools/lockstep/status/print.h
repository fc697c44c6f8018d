/* A job's status, for people and for scripts. `origin` may be NULL. */
#pragma once

#include "status/verdict.h"

/* Unless it `shows_all`, a large job has one line for ranks that are alike. */
void status_print(const struct job_view *job, const json_t *origin, const struct verdict *verdict,
                  bool shows_all);

json_t *status_json(const struct job_view *job, const json_t *origin,
                    const struct verdict *verdict);

/* Takes what saved_list gives. */
void status_print_saved(const json_t *list);

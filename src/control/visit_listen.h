/* How a visit waits for the meeting point, and takes in what it says. */
#pragma once

#include "control/visit.h"

/* How long a wait may last, with one warning on the way. */
struct visit_term {
  int64_t warning;
  int64_t deadline;
};

struct visit_term visit_term_from(int64_t start, int64_t timeout);

/* Gives the warning once it is due. Fails at the deadline, or if the program has aborted. */
ncclResult_t visit_check_term(struct visit *visit, const struct visit_term *term);

/* Ends at `deadline`, or when the program aborts. */
struct patience visit_patience(const struct visit *visit, int64_t deadline);

bool visit_has_input(const struct visit *visit);

/* Deals with the messages that may come at any time, until the one that is wanted. */
ncclResult_t visit_listen(struct visit *visit, enum meeting_kind kind, void *answer, size_t bytes,
                          const struct visit_term *term);

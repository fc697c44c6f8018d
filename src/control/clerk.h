/* A clerk is a short-lived thread that answers one desk_request, with this process's snapshot or by
 * passing it on to another rank's porter. So no token leaves the job, and neither a slow reader nor
 * a stopped rank holds up a thread that the job needs. */
#pragma once

#include "control/porter.h"

enum { CLERK_MOST_AT_ONCE = 64 };

/* Takes the connection, and leaves -1, unless there are too many clerks. */
void clerk_take(int *fd);

/* Before init's last barrier. */
void clerk_serve(struct porter *porter);

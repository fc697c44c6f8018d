/* The doctors of a job, one for each host. They talk only through rank 0, by the library's meeting
 * point, so that they can go on where the links that they test are broken. */
#pragma once

#include "base/settings.h"
#include "bench/launch.h"
#include "json.h"

struct crew {
  struct bootstrap *bootstrap; /* NULL in a rank that has left its host to another */
  size_t number, count;        /* of hosts; the first is rank 0's */
  struct settings settings;    /* for the meetings */
  json_t *ranks;               /* of the launcher: {host, terms} */
};

/* All ranks call this. The lowest of each host joins the crew. Failures are in error_text. */
ncclResult_t crew_gather(struct crew *crew, const Launch *launch, const struct settings *settings,
                         int timeout);

/* Takes over `mine`, and gives everybody's, in order. Exits if a member is lost. */
json_t *crew_share(const struct crew *crew, json_t *mine);

/* An id for two members, as text that can be shared, or null. */
json_t *crew_make_id(const struct crew *crew);
bool crew_read_id(const json_t *text, ncclUniqueId *id);

void crew_leave(struct crew *crew);

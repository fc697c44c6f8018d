#include "comm/estimate.h"

#include <math.h>

#include "comm/collective.h"
#include "comm/mail.h"

/* Collectives run one after another. Then the transfers move in both directions at once. */
static float estimate_for(const struct ncclComm *comm, const struct request *requests,
                          size_t count) {
  float collectives = 0;
  float sending = 0;
  float receiving = 0;
  for (const struct request *request = requests; request < requests + count; request++) {
    if (request->comm != comm) continue;
    if (request->call.collective < COLLECTIVE_COUNT) {
      collectives += collective_microseconds(request);
      continue;
    }
    float time = mail_microseconds(request);
    if (request->call.collective != TRANSFER_RECEIVE) sending += time;
    if (request->call.collective != TRANSFER_SEND) receiving += time;
  }
  return collectives + fmaxf(sending, receiving);
}

/* Communicators work side by side. */
float estimate_microseconds(const struct request *requests, size_t count) {
  float longest = 0;
  for (size_t i = 0; i < count; i++) {
    size_t first = 0;
    while (requests[first].comm != requests[i].comm) first++;
    if (first == i)
      longest = fmaxf(longest, estimate_for(requests[i].comm, &requests[i], count - i));
  }
  return longest;
}

/* Writes the slots of one link, through the cache or past it.
 *
 * A plain store must first take its line back from the slot's last reader. Between cores that share
 * no cache, that costs several times as much as going through memory. Ranks move between cores, and
 * a virtual machine hides which share one, so now and then both ways are timed. */
#pragma once

#include <string.h>

#include "protocol/shared.h"

enum { FILLER_CHOOSES_FROM = 4 << 10 };

enum filler_way { FILLER_THROUGH, FILLER_PAST, FILLER_WAYS };

struct filler {
  uint32_t pieces;         /* of those for which it chooses */
  float cost[FILLER_WAYS]; /* of a byte, as last timed */
};

void filler_choose_and_copy(struct filler *filler, char *slot, const char *source, size_t bytes);

static inline void filler_copy(struct filler *filler, char *slot, const char *source,
                               size_t bytes) {
  if (bytes >= FILLER_CHOOSES_FROM) {
    filler_choose_and_copy(filler, slot, source, bytes);
  } else {
    memcpy(slot, source, bytes);
  }
}

/* The plan: what all ranks of a communicator derive alike at init, and never change. */
#pragma once

#include <stddef.h>

#include "base/settings.h"
#include "protocol/link.h"

enum {
  GPU_ARENA_BYTES = 48 << 20,
  HOST_ARENA_BYTES = 12 << 20,
  /* Inboxes are allocated in multiples of this on a GPU. */
  GPU_PAGE_BYTES = 2 << 20,
};

/* The slowest kind of path between any two peers, fastest first. */
enum fabric { FABRIC_GPU, FABRIC_MEMORY, FABRIC_NETWORK, FABRIC_COUNT };

/* What ranks have told each other before they connect. */
struct census {
  uint32_t ranks;
  uint32_t gpu_ranks;
  uint32_t block_limit;  /* thread blocks that every GPU rank can keep resident */
  enum fabric fabric;    /* if every link works */
  uint32_t fullest_host; /* its number of ranks */
};

struct plan {
  uint32_t ranks;
  uint32_t gpu_ranks;
  struct methods_allowed {
    uint32_t algorithms; /* a bit for each that may be chosen */
    uint32_t protocols;
  } methods[COLLECTIVE_COUNT];
  uint32_t algorithms; /* of all collectives together */
  uint32_t protocols;
  uint32_t channels;
  uint32_t block_limit;  /* as in the census */
  uint32_t has_spare;    /* inboxes have room for one more: see host/shuttle.h */
  uint32_t min_channels; /* for a call that has enough bytes to share out */
  uint32_t most_peers;   /* of any rank */
  uint32_t team_limit;   /* see place.h */
  uint32_t fabric;       /* enum fabric; settled once links are connected */
  uint32_t is_crowded;   /* host ranks take turns on cores somewhere; settled likewise */
  uint32_t checks_data;  /* LOCKSTEP_CHECK=data */
  struct link_shape shape;
};

ncclResult_t plan_derive(struct plan *plan, const struct census *census,
                         const struct settings *settings);

/* A bit for each protocol that `collective` may use. */
uint32_t plan_protocols(const struct settings *settings, enum collective collective);

bool plan_is_direct(const struct plan *plan);
size_t plan_inbox_bytes(const struct plan *plan);

#include "collectives/plan.h"

#include "base/error.h"
#include "collectives/algorithms.h"

enum {
  /* Two in the ring, three in one tree, and one in the tree where the rank is a leaf. */
  RING_AND_TREE_PEERS = 6,
  CHUNK_STEP = 1 << 10,
  LEAST_CHUNK = 4 << 10,
  LEAST_TEAM_CHUNK = 16 << 10,
  /* LL serves small calls only, so its part of a slot is a fraction of Simple's. */
  LL_SHARE = 4,
  LL_MOST = 16 << 10,
};

/* A GPU needs many thread blocks to fill a fast link. A CPU or a socket gains nothing from more
 * than one channel for each tree, and needs large slots to spread the cost of a system call. */
struct wishes {
  uint32_t channels;
  uint32_t chunk;
  uint32_t least_chunk; /* below this, channels are given up instead */
};

static struct wishes wishes_of(const struct census *census) {
  if (census->fabric == FABRIC_NETWORK) {
    return (struct wishes){census->gpu_ranks ? 8 : 2, 256 << 10, 128 << 10};
  }
  if (census->gpu_ranks == 0) return (struct wishes){2, 128 << 10, 16 << 10};
  return (struct wishes){census->fabric == FABRIC_GPU ? MAX_CHANNELS : 16, 64 << 10, 24 << 10};
}

static struct link_shape shape_for(uint32_t chunk) {
  return link_shape_of((uint32_t)smaller(chunk / LL_SHARE, LL_MOST) / 16 * 16, chunk);
}

static uint64_t inbox_budget(const struct plan *plan) {
  uint64_t peers = larger(plan->most_peers, 1);
  if (plan->gpu_ranks < plan->ranks) return HOST_ARENA_BYTES / peers;
  return GPU_ARENA_BYTES / peers / GPU_PAGE_BYTES * GPU_PAGE_BYTES;
}

static uint32_t chunk_limit(const struct settings *settings, uint32_t wish) {
  uint64_t by_buffer = (uint64_t)settings->buffer_bytes / LINK_SLOTS;
  uint64_t chunk = settings->chunk_bytes ? (uint64_t)settings->chunk_bytes : by_buffer;
  if (by_buffer) chunk = smaller(chunk, by_buffer);
  return chunk ? (uint32_t)smaller(chunk, 8 << 20) / CHUNK_STEP * CHUNK_STEP : wish;
}

static void fit_arena(struct plan *plan, const struct census *census,
                      const struct settings *settings) {
  struct wishes wishes = wishes_of(census);
  uint64_t budget = inbox_budget(plan);
  uint32_t chunk = chunk_limit(settings, wishes.chunk);

  uint32_t roomy = shape_for((uint32_t)smaller(chunk, wishes.least_chunk)).channel_stride;
  uint64_t channels = larger(smaller(wishes.channels, budget / roomy), 2);
  /* Each member of a team needs a channel for each tree, and that is worth smaller slots. */
  channels = larger(channels, smaller(2 * (uint64_t)plan->team_limit,
                                      budget / shape_for(LEAST_TEAM_CHUNK).channel_stride));
  /* Powers of two share the usual sizes out evenly, and load both trees alike. */
  while (channels & (channels - 1)) channels &= channels - 1;
  channels = larger(channels, (uint64_t)settings->min_channels);
  if (settings->max_channels) channels = smaller(channels, (uint64_t)settings->max_channels);
  channels = smaller(channels, budget / shape_for(LEAST_CHUNK).channel_stride);
  plan->channels = (uint32_t)smaller(channels, census->block_limit);
  plan->min_channels =
      (uint32_t)smaller(larger((uint64_t)settings->min_channels, 1), plan->channels);

  plan->has_spare = census->gpu_ranks == 0 && census->fabric != FABRIC_NETWORK &&
                    plan_is_direct(plan) && plan->min_channels == 1 && !plan->checks_data;
  while ((uint64_t)shape_for(chunk).channel_stride * (plan->channels + plan->has_spare) > budget)
    chunk -= CHUNK_STEP;
  plan->shape = shape_for(chunk);
}

/* AllGather and ReduceScatter take their one direct form for both, and the ring for the tree. */
static uint32_t nearest_forms(enum collective collective, uint32_t algorithms) {
  if (collective != COLLECTIVE_ALL_GATHER && collective != COLLECTIVE_REDUCE_SCATTER)
    return algorithms;
  return (algorithms & DIRECT_ALGORITHMS ? 1U << ALGORITHM_ONE_SHOT : 0) |
         (algorithms & ~(uint32_t)DIRECT_ALGORITHMS ? 1U << ALGORITHM_RING : 0);
}

/* A checksum needs the whole slot before any of it is used, which leaves LL nothing to gain. */
uint32_t plan_protocols(const struct settings *settings, enum collective collective) {
  return settings->check == CHECK_DATA ? 1U << PROTOCOL_SIMPLE : settings->protocols[collective];
}

static ncclResult_t allow_methods(struct plan *plan, enum collective collective,
                                  const struct settings *settings) {
  uint32_t algorithms = nearest_forms(collective, settings->algorithms[collective]);
  if (plan->ranks > MAX_PEERS + 1) algorithms &= ~(uint32_t)DIRECT_ALGORITHMS;
  if (algorithms == 0) {
    return error_set(ncclInvalidUsage,
                     "NCCL_ALGO allows %s only the direct algorithms, which serve at most %d "
                     "ranks, and this communicator has %u. Allow Ring or Tree too.",
                     collective_name(collective), MAX_PEERS + 1, plan->ranks);
  }
  uint32_t protocols = plan_protocols(settings, collective);
  plan->methods[collective] = (struct methods_allowed){algorithms, protocols};
  plan->algorithms |= algorithms;
  plan->protocols |= protocols;
  return ncclSuccess;
}

ncclResult_t plan_derive(struct plan *plan, const struct census *census,
                         const struct settings *settings) {
  *plan = (struct plan){
      .ranks = census->ranks, .gpu_ranks = census->gpu_ranks, .fabric = census->fabric};
  plan->block_limit = census->block_limit;
  plan->checks_data = settings->check == CHECK_DATA;
  for (enum collective collective = 0; collective < COLLECTIVE_COUNT; collective++) {
    TRY(allow_methods(plan, collective, settings));
  }
  bool forms_teams = census->fullest_host < census->ranks || census->ranks > MAX_PEERS + 1;
  plan->team_limit =
      forms_teams ? (uint32_t)smaller(larger(census->fullest_host, 1), WIDEST_TEAM) : 1;
  plan->most_peers = (uint32_t)smaller(
      census->ranks - 1,
      plan_is_direct(plan) ? MAX_PEERS : RING_AND_TREE_PEERS + plan->team_limit - 1);
  fit_arena(plan, census, settings);
  plan->team_limit = (uint32_t)smaller(plan->team_limit, plan->channels);
  return ncclSuccess;
}

bool plan_is_direct(const struct plan *plan) {
  return (plan->algorithms & DIRECT_ALGORITHMS) != 0;
}

size_t plan_inbox_bytes(const struct plan *plan) {
  return (size_t)(plan->channels + plan->has_spare) * plan->shape.channel_stride;
}

#include "collectives/transfer_plan.h"

enum {
  /* Shared among a GPU's inboxes, each of which takes at least a page. Slots that fit the L2 cache
   * are written and read there. */
  GPU_BUDGET_BYTES = 8 << 20,
  GPU_CHANNELS_IN_PAGE = 16,
  GPU_MOST_CHANNELS = 32,
  LEAST_NET_CHUNK = 4 << 10,
  MOST_NET_CHUNK = 4 << 20,
};

struct model {
  uint32_t channels;
  uint32_t ll_bytes; /* in a slot; a larger message than all channels hold in one uses Simple */
  uint32_t chunk;
  uint32_t grain;   /* with Simple, a further channel pays once each has this much */
  float latency;    /* in microseconds */
  float link_speed; /* in bytes a microsecond: with one peer, and with all together */
  float speed;
};

/* A GPU moves a channel with each thread block, and needs many. On a CPU, LL pays only while the
 * data shares a cache line with the signature. */
static const struct model GPU_MODELS[FABRIC_COUNT] = {
    [FABRIC_GPU] = {GPU_CHANNELS_IN_PAGE, 2 << 10, 0, 8 << 10, 4, 14e4F, 25e4F},
    [FABRIC_MEMORY] = {8, 1 << 10, 32 << 10, 16 << 10, 8, 2e4F, 2e4F},
    [FABRIC_NETWORK] = {2, 2 << 10, 128 << 10, 128 << 10, 25, 3e3F, 4e3F},
};
static const struct model HOST_MODELS[FABRIC_COUNT] = {
    [FABRIC_GPU] = {2, 16, 64 << 10, 32 << 10, 0.3F, 1e4F, 1e4F},
    [FABRIC_MEMORY] = {2, 16, 64 << 10, 32 << 10, 0.3F, 1e4F, 1e4F},
    [FABRIC_NETWORK] = {2, 16, 128 << 10, 128 << 10, 10, 4e3F, 4e3F},
};

static const struct model *model_of(const struct plan *plan) {
  return &(plan->gpu_ranks ? GPU_MODELS : HOST_MODELS)[plan->fabric];
}

/* Fills whole pages. */
static void fit_pages(struct plan *plan, uint32_t ll_bytes, uint32_t host_ranks) {
  uint64_t pages = larger(GPU_BUDGET_BYTES / GPU_PAGE_BYTES / larger(host_ranks - 1, 1), 1);
  plan->channels = (uint32_t)smaller(pages * GPU_CHANNELS_IN_PAGE, GPU_MOST_CHANNELS);
  uint64_t slot = (pages * GPU_PAGE_BYTES / plan->channels - LINK_ALIGNMENT) / LINK_SLOTS;
  uint64_t chunk = slot - link_shape_of(ll_bytes, 0).slot_stride;
  plan->shape = link_shape_of(ll_bytes, (uint32_t)(chunk - chunk % LINK_ALIGNMENT));
}

static uint32_t net_chunk(const struct settings *settings, uint32_t wish) {
  if (!settings->net_chunk_bytes) return wish;
  uint64_t chunk =
      smaller(larger((uint64_t)settings->net_chunk_bytes, LEAST_NET_CHUNK), MOST_NET_CHUNK);
  return (uint32_t)(chunk - chunk % LINK_ALIGNMENT);
}

void transfer_plan(struct plan plans[FABRIC_COUNT], const struct census *census,
                   uint32_t host_ranks, const struct settings *settings) {
  /* Within a host a link must hold 512 KiB without its receiver. Only Simple can, so NCCL_PROTO
   * cannot take it away. */
  uint32_t protocols = 1U << PROTOCOL_SIMPLE;
  for (enum collective i = 0; i < COLLECTIVE_COUNT; i++) protocols |= plan_protocols(settings, i);
  for (uint32_t fabric = 0; fabric < FABRIC_COUNT; fabric++) {
    struct plan *plan = &plans[fabric];
    *plan = (struct plan){.ranks = census->ranks, .gpu_ranks = census->gpu_ranks, .fabric = fabric};
    const struct model *model = model_of(plan);
    plan->protocols = protocols;
    plan->checks_data = settings->check == CHECK_DATA;
    plan->channels = model->channels;
    plan->shape =
        link_shape_of(model->ll_bytes,
                      fabric == FABRIC_NETWORK ? net_chunk(settings, model->chunk) : model->chunk);
    if (!model->chunk) fit_pages(plan, model->ll_bytes, host_ranks);
  }
}

/* The fewest rounds that fit the slots, with equal pieces so that the channels finish together. */
void transfer_cut(const struct plan *plan, struct parcel *parcel) {
  const uint32_t *capacity = plan->shape.capacity;
  uint64_t bytes = larger(parcel->bytes, 1);
  uint64_t ll_channels = plan->gpu_ranks && plan->fabric != FABRIC_NETWORK ? plan->channels : 1;
  bool is_ll =
      bit_test(plan->protocols, PROTOCOL_LL) && bytes <= ll_channels * capacity[PROTOCOL_LL];
  parcel->protocol = is_ll ? PROTOCOL_LL : PROTOCOL_SIMPLE;
  uint64_t most = larger(capacity[parcel->protocol], 1);
  uint64_t grain = is_ll ? most : smaller(larger(model_of(plan)->grain, LINK_ALIGNMENT), most);
  parcel->channels = 1;
  parcel->piece_bytes = (uint32_t)bytes;
  if (bytes <= grain) return;
  uint64_t channels = smaller(divide_up(bytes, grain), plan->channels);
  uint64_t pieces = round_up(divide_up(bytes, most), channels);
  parcel->piece_bytes = (uint32_t)round_up(divide_up(bytes, pieces), LINK_ALIGNMENT);
  parcel->channels = (uint8_t)smaller(channels, divide_up(bytes, parcel->piece_bytes));
}

float transfer_cost(const struct plan *plan, uint64_t bytes, uint32_t messages) {
  const struct model *model = model_of(plan);
  float alone = (float)bytes / model->link_speed;
  float together = (float)bytes * (float)messages / model->speed;
  return model->latency + (alone > together ? alone : together);
}

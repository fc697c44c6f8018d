#include "collectives/choice.h"

#include <math.h>

#include "collectives/algorithms.h"

enum { PAGE = 4 << 10, ANY = INT32_MAX };

/* How a protocol behaves on a fabric, in microseconds and bytes. Only the proportions matter. */
struct model {
  float start;          /* once for a call */
  float hop;            /* from a post until the peer has seen it */
  float round;          /* each further round of a channel */
  float slot;           /* each slot, where they are sent one after the other */
  float channel_speed;  /* data that one channel reads in a microsecond */
  float link_speed;     /* data that all channels together can send in one */
  uint32_t grain;       /* a further channel pays once each has this much to send */
  uint32_t piece_grain; /* or this much in a piece */
  uint32_t round_bytes; /* the most that a round should send, to keep the slots in cache */
};

static const struct model GPU_MODELS[FABRIC_COUNT][PROTOCOL_COUNT] = {
    [FABRIC_GPU] = {{0, 1.8F, 3.8F, 0, 16e3F, 2e5F, 8 << 10, 2 << 10, 1 << 20},
                    {4.4F, 2.2F, 0.5F, 0, 29e3F, 4e5F, 8 << 10, ANY, 160 << 10}},
    [FABRIC_MEMORY] = {{0, 3.0F, 3.0F, 0, 5e2F, 1e3F, 2 << 10, ANY, 1 << 20},
                       {3.0F, 6.0F, 6.0F, 0, 1e4F, 2e4F, 16 << 10, ANY, 512 << 10}},
    [FABRIC_NETWORK] = {{0, 20, 3.0F, 5, 6e2F, 2e3F, 64 << 10, ANY, 1 << 20},
                        {3.0F, 23, 6.0F, 5, 1e4F, 4e3F, 64 << 10, ANY, 4 << 20}},
};

/* LL pays on a CPU only while the data shares a cache line with the signature. */
static const struct model HOST_MEMORY_MODELS[PROTOCOL_COUNT] = {
    {0, 0.38F, 0.05F, 0.05F, 1e3F, 4e2F, ANY, ANY, 1 << 20},
    {0, 0.42F, 0.05F, 0.10F, 3e4F, 15e3F, ANY, ANY, 1 << 20},
};

static const struct model HOST_NETWORK_MODELS[PROTOCOL_COUNT] = {
    {0, 10, 0.1F, 5, 2e3F, 1e3F, 1 << 20, ANY, 1 << 20},
    {0, 10, 0.1F, 5, 2e4F, 4e3F, 1 << 20, ANY, 4 << 20},
};

/* What a hop costs more if the peer must first get a core. */
#define TURN_ON_A_CORE 2.0F

static const struct model *model_of(const struct plan *plan, enum protocol protocol) {
  if (plan->gpu_ranks > 0) return &GPU_MODELS[plan->fabric][protocol];
  return plan->fabric == FABRIC_NETWORK ? &HOST_NETWORK_MODELS[protocol]
                                        : &HOST_MEMORY_MODELS[protocol];
}

/* Within a team. */
static const struct model *near_model_of(const struct plan *plan, enum protocol protocol) {
  return plan->gpu_ranks > 0 ? &GPU_MODELS[FABRIC_GPU][protocol] : &HOST_MEMORY_MODELS[protocol];
}

/* Long pieces are whole cache lines, and all are whole vectors. */
static uint64_t piece_unit(uint64_t piece) {
  return piece > 1024 ? LINK_ALIGNMENT : 16;
}

static uint32_t lanes_of(const struct job *job) {
  return job->algorithm == ALGORITHM_RING && !job_has_root(job) ? ring_lanes(job) : 1;
}

/* How many ranks share out what a team sends. */
static uint32_t rails_of(const struct job *job) {
  return job_has_teams(job) && job->place.rails > 1 ? job->place.rails : 1;
}

/* A call of several tiles loads all rails and both trees alike, where it has the channels. */
static uint64_t count_channels(const struct plan *plan, const struct job *job, uint64_t wish,
                               bool is_long) {
  uint64_t most = plan->channels / lanes_of(job);
  uint64_t unit = lanes_of(job) > 1 ? 1 : rails_of(job) << (job->algorithm == ALGORITHM_TREE);
  wish = larger(wish, plan->min_channels);
  if (is_long) wish = round_up(wish, unit);
  if (is_long && unit <= most) most -= most % unit;
  return larger(smaller(wish, most), 1);
}

/* Thread blocks that a GPU is not allowed leave their share of its cache to the others. */
static uint64_t round_bytes_of(const struct plan *plan, const struct model *model) {
  bool is_in_gpus = plan->gpu_ranks > 0 && plan->fabric == FABRIC_GPU;
  return model->round_bytes * (is_in_gpus ? larger(plan->block_limit / plan->channels, 1) : 1);
}

/* The fewest tiles that fit the slots, made equal so that the channels finish together. */
static void cut(const struct plan *plan, struct choice *choice, struct effort effort) {
  const struct model *model = model_of(plan, choice->protocol);
  struct job *job = &choice->job;
  uint64_t cached = round_bytes_of(plan, model) * effort.rounds / (effort.sends + 1);
  uint64_t most = smaller(plan->shape.capacity[choice->protocol], larger(cached / PAGE, 1) * PAGE);
  most -= most % piece_unit(most);
  uint64_t per_piece = divide_up(job->bytes, effort.pieces);
  uint64_t sent = per_piece * larger(effort.sends, 1) / effort.rounds;
  uint64_t wish =
      larger(divide_up(sent + 1, model->grain), divide_up(per_piece, model->piece_grain));
  uint64_t channels = count_channels(plan, job, wish, per_piece > most);

  uint64_t piece = divide_up(per_piece, round_up(divide_up(per_piece, most), channels));
  piece = round_up(piece, piece_unit(piece));
  uint64_t tiles = divide_up(per_piece, piece);
  channels = smaller(channels, tiles);
  job->tile_bytes = piece * effort.pieces;
  job->piece_bytes = (uint32_t)piece;
  job->channels = (uint32_t)channels * lanes_of(job);
  job->tiles = (uint32_t)(tiles / channels);
  job->longer_channels = (uint32_t)(tiles % channels);
}

static float microseconds(const struct plan *plan, const struct choice *choice,
                          struct effort effort) {
  const struct model *model = model_of(plan, choice->protocol);
  const struct job *job = &choice->job;
  float tiles = (float)job_tiles(job, 0);
  float slots = tiles * (float)divide_up(job->channels, rails_of(job)) * (float)effort.sends;
  float piece = (float)job->piece_bytes;
  float sending = slots * (model->slot + piece / model->link_speed);
  float working = tiles * (float)effort.loads * piece / model->channel_speed;
  /* The first tile's piece crosses the hops one after the other. Sending and working overlap, but
   * not perfectly. */
  float hop = plan->is_crowded ? model->hop + TURN_ON_A_CORE : model->hop;
  float filling = (float)effort.hops * (hop + piece / model->channel_speed);
  if (job_has_teams(job)) filling += 2 * near_model_of(plan, choice->protocol)->hop;
  return model->start + filling + (tiles - 1) * (float)effort.rounds * model->round +
         sqrtf(sending * sending + working * working);
}

struct choice choice_make(const struct plan *plan, const struct place *place,
                          enum collective collective, uint64_t bytes) {
  uint32_t algorithms = plan->methods[collective].algorithms;
  uint32_t protocols = plan->methods[collective].protocols;
  /* Among one rank, every collective is a root's copy for nobody but itself. */
  if (plan->ranks == 1) {
    collective = COLLECTIVE_BROADCAST;
    algorithms = 1 << ALGORITHM_ONE_SHOT;
    protocols = 1 << PROTOCOL_SIMPLE;
  }
  struct choice best = {.microseconds = INFINITY};
  struct choice choice = {
      .job = {.bytes = bytes, .collective = (uint8_t)collective, .place = *place}};
  for (unsigned algorithm = 0; algorithm < ALGORITHM_COUNT; algorithm++) {
    for (unsigned protocol = 0; protocol < PROTOCOL_COUNT; protocol++) {
      if (!bit_test(algorithms, algorithm) || !bit_test(protocols, protocol)) continue;
      choice.protocol = protocol;
      choice.job.algorithm = (uint8_t)algorithm;
      struct effort effort = algorithm_effort(&choice.job);
      cut(plan, &choice, effort);
      choice.microseconds = microseconds(plan, &choice, effort);
      if (choice.microseconds < best.microseconds) best = choice;
    }
  }
  return best;
}

/* What the launch hands to a kernel. A CUDA graph replays it unchanged, so nothing here counts. */
#pragma once

#include "collectives/in_place.h"
#include "collectives/task.h"
#include "protocol/status.h"

enum {
  WARP = 32,
  /* With two blocks fitting a multiprocessor, a second communicator can be resident too. */
  BLOCKS_PER_MULTIPROCESSOR = 2,
  /* A thread moves packs, and a warp rows of them. */
  SIMPLE_PACK_BYTES = 16,
  SIMPLE_SERVICE_WARPS = 2, /* see simple_block.cuh */
  SIMPLE_MOVER_WARPS = 14,
  /* A unit is the rows that a warp takes at a time. These fill half of a thread's registers. */
  SIMPLE_COPY_ROWS = 8,
  SIMPLE_REDUCE_ROWS = 2,
  SIMPLE_REDUCE_SOURCES = 4,
  SIMPLE_PAIR_ROWS = 4, /* in a reduction of two sources */
  /* Powers of two. The general kernels hold a round in registers, so they can afford fewer. */
  LL_MOVER_WARPS = 16,
  LL_GENERAL_MOVER_WARPS = 8,
  LL_PIECES_AT_ONCE = 4,
  RELAY_SQUADS = LINK_SLOTS, /* see ll_relay.cuh */
  RELAY_MOVER_WARPS = LL_MOVER_WARPS / RELAY_SQUADS,
  /* These let the kernels below count in 32 bits, and those for one format load all sources at
     once. */
  BRIEF_BYTES = 1 << 24,
  BRIEF_RANKS = 8,
};

/* X(name, collective, algorithm): the methods that have LL kernels of their own, for calls with one
 * tile for each block. The reducing ones have one for each common number format, and one
 * for any. */
#define COMMON_FORMATS(X) X(f32) X(f16) X(bf16)
#define REDUCING_KERNELS(X, ...)                            \
  X(all_reduce_one_shot, ALL_REDUCE, ONE_SHOT, __VA_ARGS__) \
  X(all_reduce_two_shot, ALL_REDUCE, TWO_SHOT, __VA_ARGS__) \
  X(reduce_scatter, REDUCE_SCATTER, ONE_SHOT, __VA_ARGS__)  \
  X(reduce_star, REDUCE, ONE_SHOT, __VA_ARGS__)             \
  X(reduce_split, REDUCE, TWO_SHOT, __VA_ARGS__)
#define COPYING_KERNELS(X, ...)                       \
  X(all_gather, ALL_GATHER, ONE_SHOT, __VA_ARGS__)    \
  X(broadcast_star, BROADCAST, ONE_SHOT, __VA_ARGS__) \
  X(broadcast_split, BROADCAST, TWO_SHOT, __VA_ARGS__)

/* The same for ring and tree without teams, for calls of any length and any number format. */
#define PLAIN_KERNELS(X, ...)                               \
  X(all_reduce_ring, ALL_REDUCE, RING, __VA_ARGS__)         \
  X(all_gather_ring, ALL_GATHER, RING, __VA_ARGS__)         \
  X(reduce_scatter_ring, REDUCE_SCATTER, RING, __VA_ARGS__) \
  X(all_reduce_tree, ALL_REDUCE, TREE, __VA_ARGS__)

/* Lives in GPU memory, one for each channel and peer, and only that channel's block touches it. */
struct __attribute__((aligned(16))) link_state {
  uint32_t sent;
  uint32_t received;
  uint32_t call;
  /* A call was left half done, so these counts are behind the link: no later one may use it. */
  uint32_t abandoned;
};

/* Every kernel's first parameter: but for the ticket, the same for all of a communicator's calls.
 */
struct arguments {
  struct link_state *states; /* [MAX_CHANNELS][MAX_PEERS] */
  struct status *status;
  ticket_number ticket;
  struct wiring wiring;
};

/* How the movers share out a piece: as finely as keeps them all busy. A shift is a logarithm. */
union gait {
  struct ll_gait {
    uint8_t rows_shift;     /* of the warps in a crew, which take a row each */
    uint8_t crews;          /* which serve different peers */
    uint8_t first_receiver; /* unless zero, the crews that receive are not those that give */
    bool is_one_pass;       /* a warp loads all its words of a move at once */
    bool is_patient;        /* it does not look for them before their signature has come */
  } ll;
  struct simple_gait {
    uint16_t shift;          /* of a unit's bytes, in a copy that has one piece */
    uint16_t spread_shift;   /* in one that has a piece for each peer */
    uint32_t spread_units;   /* in one of those pieces */
    uint32_t spread_inverse; /* 2^31 / spread_units + 1, to divide by multiplying */
  } simple;
};

struct __attribute__((aligned(16))) work {
  union gait gait;
  struct task task;
};

/* LL tasks that share a launch. */
struct work_batch {
  uint32_t count;
  struct work works[TASKS_IN_LAUNCH];
};

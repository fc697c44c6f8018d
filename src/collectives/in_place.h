/* Direct calls on windows. No rank knows whether the others' buffers lie in windows, so they meet
 * first, on every channel, and compare offers:
 *
 *   meet ---- offers differ ---> the usual rounds, through the slots
 *        `--- all are equal ---> only their REDUCE (AllGather: GIVE), with the peers' buffers in
 *                                place of the slots and nothing to wait for ---> meet again
 */
#pragma once

#include "collectives/algorithms.h"

/* The window and the offset of each buffer that peers would touch. Zero if one is in none. */
struct offer {
  uint32_t words[6];
};

struct windows_in_call {
  bool meets; /* the same on all ranks */
  struct offer offer;
  char *inputs[MAX_PEERS]; /* the peers' buffers, if their offers are like ours */
  char *outputs[MAX_PEERS];
};

enum { MEETING_ROUNDS = 2, LONGEST_PIECE_IN_PLACE = 1 << 30 };

SHARED bool in_place_reads_peers(const struct job *job) {
  return job->collective != COLLECTIVE_ALL_GATHER;
}

SHARED bool in_place_writes_peers(const struct job *job) {
  return job->collective != COLLECTIVE_REDUCE_SCATTER;
}

/* In a one-shot AllReduce, a rank could overwrite its input while another still reads it. */
SHARED bool in_place_is_possible(const struct job *job, enum protocol protocol) {
  bool is_all_reduce = job->collective == COLLECTIVE_ALL_REDUCE;
  return protocol == PROTOCOL_SIMPLE && !job_has_root(job) && job->bytes % 16 == 0 &&
         job->algorithm == (is_all_reduce ? ALGORITHM_TWO_SHOT : ALGORITHM_ONE_SHOT);
}

SHARED struct round in_place_meeting(const struct job *job, uint32_t index) {
  struct round round = {0};
  if (index == 0) round_greet(job, job->place.everyone, &round);
  if (index == 1) round_await_greeting(job, job->place.everyone, &round);
  return round;
}

/* No slot limits a piece, so a channel's tiles are merged into one, or into a few very long ones.
 */
SHARED struct job in_place_job(struct job job) {
  uint32_t tiles = job.tiles * job.channels + job.longer_channels;
  uint32_t merged = (uint32_t)smaller(job_tiles(&job, 0), LONGEST_PIECE_IN_PLACE / job.piece_bytes);
  tiles = (tiles + merged - 1) / merged;
  job.piece_bytes *= merged;
  job.tile_bytes *= merged;
  job.tiles = tiles / job.channels;
  job.longer_channels = tiles % job.channels;
  return job;
}

/* What is left of one of the usual rounds. */
SHARED struct round in_place_round(const struct job *job, struct round round) {
  struct move none = {0};
  if (in_place_reads_peers(job)) round.moves[GIVE] = none;
  round.moves[TAKE] = none;
  return round;
}

/* An offer goes with the first meeting's greeting. On a host that publishes it. */
SHARED void offer_put(struct slot slot, const struct link_shape *shape, const struct offer *offer) {
  struct word_pair *pair = (struct word_pair *)slot_data(slot, shape, PROTOCOL_LL);
  for (uint32_t i = 0; i < sizeof offer->words / sizeof *offer->words; i += 2) {
    word_pair_store(pair++, word_pair_of(offer->words[i], offer->words[i + 1], slot.flag));
  }
}

SHARED bool offer_is_made(const struct offer *offer) {
  uint32_t any = 0;
  for (uint32_t i = 0; i < sizeof offer->words / sizeof *offer->words; i++) any |= offer->words[i];
  return any != 0;
}

SHARED bool offer_has_arrived(struct slot slot, const struct link_shape *shape) {
  const struct word_pair *pair = (struct word_pair *)slot_data(slot, shape, PROTOCOL_LL);
  bool arrived = true;
  for (uint32_t at = 0; at < sizeof(struct offer); at += LL_PAIR_BYTES)
    arrived &= word_pair_has(word_pair_load(pair++), slot.flag);
  return arrived;
}

SHARED bool offer_is_matched(struct slot slot, const struct link_shape *shape,
                             const struct offer *offer) {
  const struct word_pair *pair = (struct word_pair *)slot_data(slot, shape, PROTOCOL_LL);
  uint32_t difference = 0;
  for (uint32_t i = 0; i < sizeof offer->words / sizeof *offer->words; i += 2) {
    struct word_pair theirs = word_pair_load(pair++);
    difference |= (uint32_t)theirs.first ^ offer->words[i];
    difference |= (uint32_t)theirs.second ^ offer->words[i + 1];
  }
  return difference == 0 && offer_is_made(offer);
}

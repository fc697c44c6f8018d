/* Ring: each piece goes round once to be reduced, and once more to be shared. ReduceScatter is the
 * first lap and AllGather the second, with a piece from each part in place of a tile's pieces.
 *
 *   step 0            send our input                       At step s, the rank at position p
 *   steps 1..n-2      receive, reduce, send                handles piece p - s - 1, modulo n.
 *   step n-1          receive, reduce, keep, send
 *   steps n..2n-3     receive, keep, send
 *   step 2n-2         receive, keep
 *
 * Two tiles take turns, so that one travels while the other is worked on.
 * A lap is n-1 hops, in which a rank sends n-1 pieces.
 *
 * The ring's n members are teams, and hierarchy.h adds what happens inside those. */
#pragma once

#include "collectives/schedule.h"

/* What one round is for. */
struct ring_turn {
  uint32_t first_tile; /* of those that take turns */
  uint32_t tiles;      /* that do: two, or one at the end */
  uint32_t round;      /* since the first of them began */
  uint32_t tile;
  uint32_t step; /* from the collective's first */
};

SHARED uint32_t ring_laps(const struct job *job) {
  return job->collective == COLLECTIVE_ALL_REDUCE ? 2 : 1;
}

SHARED uint32_t ring_steps(const struct job *job) {
  return ring_laps(job) * (job->place.teams - 1) + 1;
}

/* A channel carries one part from each team, so wider teams need several side by side. */
SHARED uint32_t ring_lanes(const struct job *job) {
  return ring_laps(job) == 2 ? 1 : job->place.width;
}

SHARED struct effort ring_effort(const struct job *job) {
  uint32_t teams = job->place.teams;
  uint32_t hops = ring_steps(job) - 1;
  struct effort effort = {.hops = hops,
                          .pieces = ring_laps(job) == 2 ? teams : 1,
                          .sends = hops,
                          .loads = hops + teams,
                          .rounds = hops + 1};
  return effort;
}

SHARED uint32_t ring_rounds(const struct job *job, uint32_t channel) {
  return job_tiles(job, channel / ring_lanes(job)) * ring_steps(job);
}

SHARED struct ring_turn ring_turn_of(const struct job *job, uint32_t channel, uint32_t index) {
  uint32_t tiles = job_tiles(job, channel / ring_lanes(job));
  uint32_t first_tile = tiles > 2 ? index / (2 * ring_steps(job)) * 2 : 0;
  uint32_t round = index - first_tile * ring_steps(job);
  bool is_pair = first_tile + 1 < tiles;
  struct ring_turn turn = {first_tile, 1U + is_pair, round, first_tile + (round & is_pair),
                           round >> is_pair};
  return turn;
}

/* A team that has no member in this lane has an empty piece. */
SHARED void ring_find_piece(const struct job *job, uint32_t channel, struct ring_turn turn,
                            struct move *move) {
  const struct place *place = &job->place;
  uint32_t lanes = ring_lanes(job);
  bool gathers = job->collective == COLLECTIVE_ALL_GATHER;
  uint32_t piece = place->position + 2 * place->teams - turn.step - !gathers;
  if (piece >= 2 * place->teams) piece -= place->teams;
  if (piece >= place->teams) piece -= place->teams;
  move->at = (uint64_t)((turn.tile * job->channels + channel) / lanes) * job->tile_bytes;
  if (ring_laps(job) == 2) {
    move->at += job_piece_at(job, SPREAD_PIECES, piece);
    return;
  }
  uint32_t part = place_rank_at(place, channel % lanes, piece);
  if (part == NO_RANK) {
    move->at = job->bytes;
  } else if (gathers) {
    move->output_part = part;
  } else {
    move->input_part = part;
  }
}

SHARED bool ring_reduces(const struct job *job, struct ring_turn turn) {
  return job->collective != COLLECTIVE_ALL_GATHER && turn.step < job->place.teams;
}

/* The steps before the first whose piece goes to the output. */
SHARED uint32_t ring_steps_unkept(const struct job *job) {
  return job->collective == COLLECTIVE_ALL_GATHER ? 0 : job->place.teams - 1;
}

SHARED struct move ring_move(const struct job *job, uint32_t channel, struct ring_turn turn) {
  struct move move = {0};
  ring_find_piece(job, channel, turn, &move);
  move.from = turn.step > 0 ? job->place.ring_previous : 0;
  move.to = turn.step < ring_steps(job) - 1 ? job->place.ring_next : 0;
  move.to_slot = turn.first_tile * (ring_steps(job) - 1) + turn.round;
  move.from_slot = move.to_slot - turn.tiles;
  move.completes = move.keeps = turn.step == ring_steps_unkept(job);
  return move;
}

SHARED void ring_place_move(const struct job *job, struct ring_turn turn, struct move move,
                            struct round *round) {
  if (ring_reduces(job, turn)) {
    round->moves[REDUCE] = move;
  } else if (move.from) {
    round->moves[TAKE] = move;
  } else {
    round->moves[GIVE] = move;
  }
}

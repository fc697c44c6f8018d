// Writes a round's orders on a sheet. Each steward writes the lines of its own peer.
#pragma once

#include "device/sheet.cuh"

class Scribe {
 public:
  __device__ __forceinline__ Scribe(const work &work, const job &job, Sheet &sheet)
      : task_(work.task), gait_(work.gait.simple), job_(job), sheet_(sheet) {}

  // Needs nothing from memory.
  __device__ __forceinline__ void write_pieces(const struct round &round) const {
    write_pieces<GIVE>(round.moves[GIVE]);
    write_pieces<REDUCE>(round.moves[REDUCE]);
    write_pieces<TAKE>(round.moves[TAKE]);
  }

  // `source` and `target` say where this peer's data lies in a move.
  template <class Source, class Target>
  __device__ __forceinline__ void write_places(const struct round &round, Source source,
                                               Target target) const {
#pragma unroll
    for (int verb = 0; verb < VERB_COUNT; verb++) {
      const move &move = round.moves[verb];
      Order &order = sheet_.orders[verb];
      if (has_peer(move.to)) order.to[index_in(move.to)] = target(move);
      if (verb == GIVE || !has_peer(move.from)) continue;
      uint32_t index = index_in(move.from);
      order.from[index + (verb == REDUCE && index >= move.own_turn)] = source(move);
    }
  }

 private:
  template <verb VERB>
  __device__ __forceinline__ void write_pieces(const move &move) const {
    Order &order = sheet_.orders[VERB];
    bool is_spread = VERB != REDUCE && move.spread != SPREAD_NONE;
    peer_set peers = !is_spread ? 1 : VERB == GIVE ? move.to : move.from;
    if (!move_is_active(&move) || move.at >= job_.bytes || !peers) {
      if (threadIdx.x == 0) order.units.count = 0;
      return;
    }
    if (!has_peer(peers)) return;
    piece piece = move_piece(&job_, &move, threadIdx.x);
    bool keeps =
        VERB == TAKE || (move.keeps && (VERB == REDUCE || !task_has_in_place(&task_, piece)));
    const char *input = VERB == TAKE ? nullptr : task_.input + piece.input;
    order.pieces[index_in(peers)] = {input, keeps ? task_.output + piece.output : nullptr,
                                     piece.bytes};
    if (index_in(peers) != 0) return;
    if (VERB == REDUCE) order.from[move.own_turn] = input;
    order.terms = {is_spread && move.to ? 1 : bit_count(move.to), bit_count(move.from) + 1,
                   move.own_turn, move.from_inputs, move.completes};
    order.units = is_spread ? spread_units(bit_count(peers)) : units_of(piece, VERB, move.from);
  }

  static __device__ __forceinline__ bool has_peer(peer_set peers) {
    return bit_test(peers, threadIdx.x);
  }

  static __device__ __forceinline__ uint32_t index_in(peer_set peers) {
    return bit_count(peers & ((1U << threadIdx.x) - 1));
  }

  __device__ __forceinline__ Order::Units spread_units(uint32_t pieces) const {
    return {pieces * gait_.spread_units, gait_.spread_shift, gait_.spread_units,
            gait_.spread_inverse};
  }

  __device__ __forceinline__ Order::Units units_of(piece piece, verb verb, peer_set from) const {
    constexpr uint32_t ROW = WARP * SIMPLE_PACK_BYTES;
    uint32_t most = verb != REDUCE         ? bit_ceiling_log(SIMPLE_COPY_ROWS * ROW)
                    : bit_count(from) == 1 ? bit_ceiling_log(SIMPLE_PAIR_ROWS * ROW)
                                           : bit_ceiling_log(SIMPLE_REDUCE_ROWS * ROW);
    uint32_t shift = min(uint32_t{gait_.shift}, most);
    return {(piece.bytes + (1U << shift) - 1) >> shift, shift, 0, 0};
  }

  const task &task_;
  const gait::simple_gait &gait_;
  const job &job_;
  Sheet &sheet_;
};

// Moves a round's data with LL. A small call's time is its longest chain of instructions, so each
// warp takes one row at a time, and does without the stewards where it can: its threads work out
// one peer's slot each, and list them in shared memory.
#pragma once

#include "device/links.cuh"
#include "device/total.cuh"

// One peer's slot in a move.
struct alignas(16) Port {
  char *words;
  uint32_t flag;
  uint32_t peer;

  __device__ __forceinline__ word_pair *pair(uint32_t offset) const {
    return reinterpret_cast<word_pair *>(words +
                                         offset * uint32_t{sizeof(word_pair) / LL_PAIR_BYTES});
  }
};

// A piece of a move that tells its peers apart lies alike in the input and in the output.
struct alignas(16) Share {
  uint64_t at;
  uint32_t bytes;
};

// A warp's own lists, in the order of the peers' ranks.
struct Ports {
  Share pieces[MAX_PEERS];
  Port from[MAX_PEERS];
  Port to[MAX_PEERS];
};

// Only with AnyNumber does a mover serve a factor, or reduce among more than BRIEF_RANKS.
template <class Format>
class LlMover {
 public:
  // `warp` counts the movers, and there are as many `ports`.
  __device__ __forceinline__ LlMover(Links<PROTOCOL_LL> &links, const work &work, const job &job,
                                     uint32_t warp, Ports *ports)
      : task_(work.task),
        gait_(work.gait.ll),
        job_(job),
        links_(links),
        ports_(ports[warp]),
        warp_(warp) {}

  // This goes first, since the peers wait for it.
  __device__ __forceinline__ bool give(const struct round &round) {
    place_ = warp_;
    return crew() >= gait_.crews || give(round.moves[GIVE]);
  }

  // `gate.pass` comes between the first words' arrival and their use.
  template <class Gate>
  __device__ __forceinline__ bool receive(const struct round &round, Gate &gate) {
    if (__any_sync(WHOLE_WARP, links_.state.abandoned)) return false;
    place_ = warp_ - gait_.first_receiver;
    return crew() >= gait_.crews ||
           (reduce(round.moves[REDUCE], gate) && take(round.moves[TAKE], gate));
  }

 private:
  static constexpr int PACK = LL_PAIR_BYTES;
  static constexpr uint32_t ROW = WARP * PACK;
  static constexpr int AT_ONCE = LL_PIECES_AT_ONCE;
  using Data = Pack<PACK>;

  // One thread's pack in a piece. A thread past the end repeats the last, which spares it branches.
  struct Spot {
    struct piece piece;
    uint32_t offset;
  };

  static __device__ __forceinline__ Spot spot_in(piece piece, uint32_t row) {
    return {piece, min(row + threadIdx.x % WARP * PACK, (piece.bytes - 1) / PACK * PACK)};
  }

  __device__ __forceinline__ uint32_t crew() const { return place_ >> gait_.rows_shift; }

  // Visits the rows that this warp has in its crew.
  template <class Visit>
  __device__ __forceinline__ bool each_row(uint32_t bytes, Visit visit) const {
    uint32_t stride = ROW << gait_.rows_shift;
#pragma unroll 1
    for (uint32_t row = place_ * ROW & (stride - 1); row < bytes; row += stride) {
      if (!visit(row)) return false;
    }
    return true;
  }

  // Crews take the pieces of a move in turn. Calls visit<COUNT>(row, first) for this warp's, where
  // each_spot finds them.
  template <class Visit>
  __device__ __forceinline__ bool each_batch(const move &move, peer_set peers, Visit visit) const {
    uint32_t pieces = bit_count(peers);
    if (pieces <= gait_.crews) {
      return crew() >= pieces || each_row(job_.piece_bytes, [&](uint32_t row) INLINED {
               return visit.template operator()<1>(row, crew());
             });
    }
    piece own = move_piece(&job_, &move, links_.peer);
    list(ports_.pieces, peers, Share{own.output, own.bytes});
    return each_row(job_.piece_bytes, [&](uint32_t row) INLINED {
#pragma unroll 1
      for (uint32_t first = crew(); first < pieces; first += gait_.crews * AT_ONCE) {
        if (!visit.template operator()<AT_ONCE>(row, first)) return false;
      }
      return true;
    });
  }

  // Calls visit(i, index, spot) for those of COUNT pieces that reach the row. They get shorter, if
  // anything.
  template <int COUNT, class Visit>
  __device__ __forceinline__ void each_spot(const move &move, peer_set peers, uint32_t row,
                                            uint32_t first, Visit visit) const {
    if constexpr (COUNT == 1) {
      piece piece = move_piece(&job_, &move, peer_at(peers, first));
      if (row < piece.bytes) visit(0, first, spot_in(piece, row));
    } else {
#pragma unroll
      for (uint32_t i = 0, index = first; i < COUNT; i++, index += gait_.crews) {
        if (i > 0 && index >= bit_count(peers)) break;
        Share share = ports_.pieces[index];
        if (row < share.bytes) visit(i, index, spot_in({share.at, share.at, share.bytes}, row));
      }
    }
  }

  // A move that tells its peers apart leaves out at most the root.
  static __device__ __forceinline__ uint32_t peer_at(peer_set peers, uint32_t index) {
    return index + (index >= bit_count(peers & ~(peers + 1)));
  }

  template <class Entry>
  __device__ __forceinline__ void list(Entry *entries, peer_set peers, Entry own) const {
    __syncwarp();
    if (bit_test(peers, links_.peer)) entries[bit_count(peers & ((1U << links_.peer) - 1))] = own;
    __syncwarp();
  }

  __device__ __forceinline__ Port port(slot slot) const {
    return {links_.data(slot), slot.flag, links_.peer};
  }

  __device__ __forceinline__ void list_sources(const move &move) const {
    list(ports_.from, move.from, port(links_.incoming(move)));
  }

  __device__ __forceinline__ void list_targets(const move &move) const {
    if (move.to) list(ports_.to, move.to, port(links_.outgoing(move)));
  }

  // Once the input is being loaded, since the counters are still on their way too.
  __device__ __forceinline__ bool claim(const move &move) {
    list_targets(move);
    return links_.make_room(bit_test(move.to, links_.peer),
                            links_.state.sent + move_to_slot(&move, links_.peer));
  }

  __device__ __forceinline__ bool give(const move &move) {
    if (!move_is_active(&move) || move.at >= job_.bytes) return true;
    if (move.spread != SPREAD_NONE) return give_spread(move);
    piece piece = move_piece(&job_, &move, 0);
    return each_row(piece.bytes, [&](uint32_t row) INLINED {
      Spot spot = spot_in(piece, row);
      Data data = load(spot);
      if (!claim(move)) return false;
      send(move, crew(), gait_.crews, spot, data);
      if (move.keeps && crew() == 0 && !task_has_in_place(&task_, piece)) store(spot, data);
      return true;
    });
  }

  __device__ __forceinline__ bool give_spread(const move &move) {
    return each_batch(move, move.to, [&]<int COUNT>(uint32_t row, uint32_t first) INLINED {
      Data data[COUNT] = {};
      each_spot<COUNT>(move, move.to, row, first,
                       [&](int i, uint32_t, Spot spot) INLINED { data[i] = load(spot); });
      if (!claim(move)) return false;
      each_spot<COUNT>(move, move.to, row, first, [&](int i, uint32_t index, Spot spot) INLINED {
        put(ports_.to[index], spot, data[i]);
        if (move.keeps && !task_has_in_place(&task_, spot.piece)) store(spot, data[i]);
      });
      return true;
    });
  }

  // Only a move from one peer passes its piece on.
  template <class Gate>
  __device__ __forceinline__ bool take(const move &move, Gate &gate) const {
    if (!move.from || move.at >= job_.bytes) return true;
    list_sources(move);
    list_targets(move);
    return each_batch(move, move.from, [&]<int COUNT>(uint32_t row, uint32_t first) INLINED {
      // The first stands in for those that are absent.
      uint32_t indices[COUNT];
      uint32_t offsets[COUNT] = {};
      for (uint32_t &index : indices) index = first;
      bool is_present = false;
      each_spot<COUNT>(move, move.from, row, first, [&](int i, uint32_t index, Spot spot) INLINED {
        indices[i] = index;
        offsets[i] = spot.offset;
        is_present = true;
      });
      if (!is_present) return true;
      Data data[COUNT];
      if (!await(data, [&](int i) { return indices[i]; }, [&](int i) { return offsets[i]; }))
        return false;
      if (!gate.pass()) return false;
      each_spot<COUNT>(move, move.from, row, first, [&](int i, uint32_t, Spot spot) INLINED {
        if (COUNT == 1) send(move, 0, 1, spot, data[i]);
        store(spot, data[i]);
      });
      return true;
    });
  }

  template <class Gate>
  __device__ __forceinline__ bool reduce(const move &move, Gate &gate) const {
    if (!move_is_active(&move) || crew() != 0) return true;
    piece piece = move_piece(&job_, &move, 0);
    list_sources(move);
    list_targets(move);
    return each_row(piece.bytes, [&](uint32_t row) INLINED {
      Spot spot = spot_in(piece, row);
      Data data = load(spot);
      bool well = true;
      Format::dispatch(task_.arithmetic.number, [&]<class Number>(Number) INLINED {
        well = combine<Number>(move, spot.offset, data);
      });
      if (!well || !gate.pass()) return false;
      send(move, 0, 1, spot, data);
      if (move.keeps) store(spot, data);
      return true;
    });
  }

  // Replaces the input with the result.
  template <class Number>
  __device__ __forceinline__ bool combine(const move &move, uint32_t offset, Data &data) const {
    const arithmetic &arithmetic = task_.arithmetic;
    uint32_t sources = bit_count(move.from);
    Total<Number, PACK> total(arithmetic.fold);
    bool well = true;
    if (Number::IS_COMMON && sources <= 1) {
      well = add<1>(move, 0, offset, data, total);
    } else if (Number::IS_COMMON && sources <= 3) {
      well = add<3>(move, 0, offset, data, total);
    } else {
      uint32_t first = 0;
#pragma unroll 1
      do {
        well = add<BRIEF_RANKS - 1>(move, first, offset, data, total);
        first += BRIEF_RANKS - 1;
      } while (Format::IS_ANY && well && first < sources);
    }
    data = total.result(arithmetic, move.completes);
    return well;
  }

  // Adds up to COUNT sources from `first` on, and the input if its turn is before or behind one.
  template <int COUNT, class Total>
  __device__ __forceinline__ bool add(const move &move, uint32_t first, uint32_t offset, Data own,
                                      Total &total) const {
    const arithmetic &arithmetic = task_.arithmetic;
    uint32_t sources = bit_count(move.from);
    Data data[COUNT] = {};
    auto index = [&](int i) { return i == 0 ? first : min(first + i, sources - 1); };
    if (move.from && !await(data, index, [&](int) { return offset; })) return false;
    with_fold<Total::IS_COMMON>(arithmetic.fold, [&](fold fold) INLINED {
      if (first == 0 && move.own_turn == 0) total.add(fold, own, arithmetic.flip, arithmetic.scale);
#pragma unroll
      for (int i = 0; i < COUNT; i++) {
        if (!move.from || (i > 0 && first + i >= sources)) break;
        total.add(fold, data[i], arithmetic.flip,
                  move.from_inputs ? arithmetic.scale : arithmetic.sign);
        if (first + i + 1 == move.own_turn) total.add(fold, own, arithmetic.flip, arithmetic.scale);
      }
    });
    return true;
  }

  // Polls until the warp has all its words. All loads are issued before any is looked at.
  template <int COUNT, class Index, class Offset>
  __device__ __forceinline__ bool await(Data (&data)[COUNT], Index index, Offset offset) const {
    auto source = [&](int i) -> const Port & { return ports_.from[index(i)]; };
    uint32_t awaited = NOBODY;
    auto poll = [&]() INLINED {
      word_pair pairs[COUNT];
#pragma unroll
      for (int i = 0; i < COUNT; i++) pairs[i] = word_pair_load(source(i).pair(offset(i)));
      awaited = NOBODY;
#pragma unroll
      for (int i = 0; i < COUNT; i++) {
        if (!word_pair_has(pairs[i], source(i).flag)) awaited = index(i);
        data[i] = {{static_cast<uint32_t>(pairs[i].first), static_cast<uint32_t>(pairs[i].second)}};
      }
      return awaited == NOBODY;
    };
    return links_.await(poll, [&] { return ports_.from[awaited].peer; });
  }

  __device__ __forceinline__ void send(const move &move, uint32_t first, uint32_t step, Spot spot,
                                       Data data) const {
#pragma unroll 1
    for (uint32_t index = first; index < bit_count(move.to); index += step)
      put(ports_.to[index], spot, data);
  }

  static __device__ __forceinline__ void put(Port to, Spot spot, Data data) {
    word_pair_store(to.pair(spot.offset), word_pair_of(data.words[0], data.words[1], to.flag));
  }

  static __device__ __forceinline__ bool is_whole(const char *buffer, Spot spot) {
    return (reinterpret_cast<uintptr_t>(buffer) | spot.piece.bytes) % PACK == 0;
  }

  __device__ __forceinline__ Data load(Spot spot) const {
    const char *source = task_.input + spot.piece.input + spot.offset;
    Data data = is_whole(source, spot)
                    ? pack_load<PACK>(source)
                    : CalledPacks<PACK>::load(source, spot.piece.bytes - spot.offset);
    if (Format::IS_ANY && task_.factor.applies) data = total_premultiplied(data, task_);
    return data;
  }

  __device__ __forceinline__ void store(Spot spot, Data data) const {
    char *target = task_.output + spot.piece.output + spot.offset;
    if (is_whole(target, spot)) return pack_store(target, data);
    CalledPacks<PACK>::store(target, spot.piece.bytes - spot.offset, data);
  }

  const task &task_;
  const gait::ll_gait &gait_;
  const job &job_;
  Links<PROTOCOL_LL> &links_;
  Ports &ports_;
  const uint32_t warp_;
  uint32_t place_ = 0;  // among the warps that give, or those that receive
};

// Carries out a sheet. The pieces of all its moves are cut into units, which are dealt to the warps
// in turn, so that a small round is spread over many warps and its loads overlap. Its accesses are
// plain ones, ordered by the poster's fence, the steward's acquire and the block's barriers.
#pragma once

#include "device/span.cuh"
#include "device/total.cuh"

// `Gate::reach` waits for a stage, and says whether the block is well. A mover that is not hasty
// gives the same bits, from much less code.
template <class Gate, bool IS_HASTY>
class SimpleMover {
 public:
  __device__ __forceinline__ SimpleMover(const task &task, Gate &gate)
      : task_(task), gate_(gate), unit_(warp_in_block() - SIMPLE_SERVICE_WARPS) {}

  // GIVE goes first, since the peers wait for it.
  __device__ __forceinline__ void run(const Sheet &sheet) {
    copy<GIVE>(sheet.orders[GIVE]);
    if (!gate_.reach(sheet.stages.last)) return;
    if (sheet.orders[REDUCE].units.count > 0) {
      AnyNumber::dispatch(task_.arithmetic.number, [&]<class Number>(Number) INLINED {
        reduce<Number>(sheet.orders[REDUCE]);
      });
    }
    copy<TAKE>(sheet.orders[TAKE]);
  }

 private:
  static constexpr int PACK = SIMPLE_PACK_BYTES;
  static constexpr int ACCUMULATORS = 16;
  template <int ROWS>
  using Plain = Span<ROWS, WholePacks<PACK>>;
  // For buffers that are not aligned, a piece's ragged end, and inputs that have a factor.
  template <int ROWS>
  using Awkward = Span<ROWS, AnyPacks<PACK>>;

  // Calls visit(index, start, end, is_plain) for each of this warp's units. The shuffles part the
  // counter from the other formats' loops, so that one which must spill it does not make all do so.
  template <class Visit>
  __device__ __forceinline__ void each_unit(const Order &order, Visit visit) {
    uint32_t unit = __shfl_sync(WHOLE_WARP, unit_, 0);
#pragma unroll 1
    for (; unit < order.units.count; unit += threads_in_block() / WARP - SIMPLE_SERVICE_WARPS) {
      Order::Units units = order.units;
      uint32_t index = static_cast<uint64_t>(unit) * units.inverse >> 31;
      const Piece &piece = order.pieces[index];
      uint32_t start = (unit - index * units.in_piece) << units.shift;
      uint32_t end = min(piece.bytes, start + (1U << units.shift));
      uint32_t low_bits = reinterpret_cast<uintptr_t>(piece.input) |
                          reinterpret_cast<uintptr_t>(piece.output) | end;
      visit(index, start, end, IS_HASTY && low_bits % PACK == 0 && !task_.factor.applies);
    }
    unit_ = __shfl_sync(WHOLE_WARP, unit, 0) - order.units.count;
  }

  template <verb VERB>
  __device__ __forceinline__ void copy(const Order &order) {
    each_unit(order, [&](uint32_t index, uint32_t start, uint32_t end, bool is_plain) INLINED {
      auto visit = [&](auto span) INLINED { copy<VERB>(order, index, span); };
      if (is_plain) return span_walk<Plain<SIMPLE_COPY_ROWS>>(start, end, visit);
      span_walk<Awkward<SIMPLE_COPY_ROWS / 2>>(start, end, visit);
    });
  }

  // GIVE's first loads are under way while the stewards wait for room.
  template <verb VERB, class Span>
  __device__ __forceinline__ void copy(const Order &order, uint32_t index, Span span) {
    typename Span::Data data = {};
    if (VERB == GIVE) {
      span.load(order.pieces[index].input, data);
      if (!Span::IS_PLAIN) premultiply(data);
      if (!gate_.reach(STAGE_ROOMY)) return;
    } else {
      span.fetch(order.from[index], data);
    }
    deliver(order, index, span, data);
  }

  template <class Number>
  __device__ __forceinline__ void reduce(const Order &order) {
    // Narrow elements have more accumulators to a pack, which leaves registers for fewer rows.
    constexpr int FITTING = ACCUMULATORS / Total<Number, PACK>::COUNT;
    constexpr int ROWS = FITTING < SIMPLE_REDUCE_ROWS ? FITTING : SIMPLE_REDUCE_ROWS;
    each_unit(order, [&](uint32_t, uint32_t start, uint32_t end, bool is_plain) INLINED {
      auto visit = [&](auto span) INLINED { combine<Number>(order, span); };
      if (!is_plain) return span_walk<Awkward<1>>(start, end, visit);
      if (!Number::IS_COMMON || order.terms.sources != 2)
        return span_walk<Plain<ROWS>>(start, end, visit);
      span_walk<Plain<SIMPLE_PAIR_ROWS>>(
          start, end, [&](auto span) INLINED { combine_pair<Number>(order, span); });
    });
  }

  template <class Number, class Span>
  __device__ __forceinline__ void combine(const Order &order, Span span) const {
    Total<Number, PACK> totals[Span::ROWS];
    span.each([&](int row) { totals[row] = Total<Number, PACK>(task_.arithmetic.fold); });
    typename Span::Data data = {};
    if (!Span::IS_PLAIN) {
      span.load(order.pieces[0].input, data);
      premultiply(data);
    }
    add_sources<(IS_HASTY ? SIMPLE_REDUCE_SOURCES : 1)>(order, 0, span,
                                                        Span::IS_PLAIN ? nullptr : &data, totals);
    span.each(
        [&](int row) { data[row] = totals[row].result(task_.arithmetic, order.terms.completes); });
    deliver(order, 0, span, data);
  }

  // Two sources need no total from one batch to the next, which leaves registers for more rows.
  template <class Number, class Span>
  __device__ __forceinline__ void combine_pair(const Order &order, Span span) const {
    const arithmetic &arithmetic = task_.arithmetic;
    typename Span::Data data[2] = {};
    span.fetch(order.from[0], data[0]);
    span.fetch(order.from[1], data[1]);
    with_fold<true>(arithmetic.fold, [&](fold fold) INLINED {
      span.each([&](int row) INLINED {
        Total<Number, PACK> total(fold);
        total.add(fold, data[0][row], arithmetic.flip, scale_of(order, 0));
        total.add(fold, data[1][row], arithmetic.flip, scale_of(order, 1));
        data[0][row] = total.result(arithmetic, order.terms.completes);
      });
    });
    deliver(order, 0, span, data[0]);
  }

  __device__ __forceinline__ float scale_of(const Order &order, uint32_t turn) const {
    bool is_input = order.terms.from_inputs || turn == order.terms.own_turn;
    return is_input ? task_.arithmetic.scale : task_.arithmetic.sign;
  }

  // Adds the sources from `turn` on: BATCH at a time, and then what is left in smaller batches.
  // `own` is the input if it has been loaded.
  template <int BATCH, class Number, class Span>
  __device__ __forceinline__ void add_sources(const Order &order, uint32_t turn, Span span,
                                              const typename Span::Data *own,
                                              Total<Number, PACK> (&totals)[Span::ROWS]) const {
    const arithmetic &arithmetic = task_.arithmetic;
#pragma unroll 1
    for (; turn + BATCH <= order.terms.sources; turn += BATCH) {
      typename Span::Data data[BATCH] = {};
      uint32_t own_turn = order.terms.own_turn - turn;
#pragma unroll
      for (int i = 0; i < BATCH; i++) {
        if (own && i == own_turn) {
          span.each([&](int row) { data[i][row] = (*own)[row]; });
        } else {
          span.fetch(order.from[turn + i], data[i]);
        }
      }
      with_fold<(Number::IS_COMMON && Span::IS_PLAIN)>(arithmetic.fold, [&](fold fold) INLINED {
#pragma unroll
        for (int i = 0; i < BATCH; i++) {
          float scale = scale_of(order, turn + i);
          span.each([&](int row) { totals[row].add(fold, data[i][row], arithmetic.flip, scale); });
        }
      });
    }
    if constexpr (BATCH > 1) add_sources<BATCH / 2>(order, turn, span, own, totals);
  }

  template <int ROWS>
  __device__ __forceinline__ void premultiply(Pack<PACK> (&data)[ROWS]) const {
    if (!task_.factor.applies) return;
#pragma unroll
    for (Pack<PACK> &pack : data) pack = total_premultiplied(pack, task_);
  }

  template <class Span>
  static __device__ __forceinline__ void deliver(const Order &order, uint32_t index, Span span,
                                                 const typename Span::Data &data) {
#pragma unroll 1
    for (uint32_t i = 0; i < order.terms.targets; i++) span.put(order.to[index + i], data);
    if (char *output = order.pieces[index].output) span.store(output, data);
  }

  const task &task_;
  Gate &gate_;
  uint32_t unit_;  // this warp's next, in the move at hand
};

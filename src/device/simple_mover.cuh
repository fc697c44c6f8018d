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

  template <class PlainSpan, class AwkwardSpan, class Visit>
  __device__ __forceinline__ void each_span(const Order &order, Visit visit) {
#pragma unroll 1
    for (; unit_ < order.units.count; unit_ += blockDim.x / WARP - SIMPLE_SERVICE_WARPS) {
      Order::Units units = order.units;
      uint32_t index = static_cast<uint64_t>(unit_) * units.inverse >> 31;
      const Piece &piece = order.pieces[index];
      uint32_t start = (unit_ - index * units.in_piece) << units.shift;
      uint32_t end = min(piece.bytes, start + (1U << units.shift));
      uint32_t low_bits = reinterpret_cast<uintptr_t>(piece.input) |
                          reinterpret_cast<uintptr_t>(piece.output) | end;
      if (IS_HASTY && low_bits % PACK == 0 && !task_.factor.applies) {
        span_walk<PlainSpan>(start, end,
                             [&](auto span) INLINED { return visit(index, span, false); });
      } else {
        span_walk<AwkwardSpan>(start, end,
                               [&](auto span) INLINED { return visit(index, span, true); });
      }
    }
    unit_ -= order.units.count;
  }

  // GIVE's first loads are under way while the stewards wait for room.
  template <verb VERB>
  __device__ __forceinline__ void copy(const Order &order) {
    each_span<Plain<SIMPLE_COPY_ROWS>, Awkward<SIMPLE_COPY_ROWS / 2>>(
        order, [&]<class Span>(uint32_t index, Span span, bool is_awkward) INLINED {
          typename Span::Data data = {};
          if (VERB == GIVE) {
            span.load(order.pieces[index].input, data);
            if (is_awkward) premultiply(data);
            if (!gate_.reach(STAGE_ROOMY)) return false;
          } else {
            span.fetch(order.from[index], data);
          }
          deliver(order, index, span, data);
          return true;
        });
  }

  template <class Number>
  __device__ __forceinline__ void reduce(const Order &order) {
    // Narrow elements have more accumulators to a pack, which leaves registers for fewer rows.
    constexpr int FITTING = ACCUMULATORS / Total<Number, PACK>::COUNT;
    constexpr int ROWS = FITTING < SIMPLE_REDUCE_ROWS ? FITTING : SIMPLE_REDUCE_ROWS;
    each_span<Plain<ROWS>, Awkward<1>>(
        order, [&]<class Span>(uint32_t, Span span, bool is_awkward) INLINED {
          Total<Number, PACK> totals[Span::ROWS];
          span.each([&](int row) { totals[row] = Total<Number, PACK>(task_.arithmetic.fold); });
          typename Span::Data data = {};
          if (is_awkward) {
            span.load(order.pieces[0].input, data);
            premultiply(data);
          }
          add_sources<(IS_HASTY ? SIMPLE_REDUCE_SOURCES : 1)>(order, 0, span,
                                                              is_awkward ? &data : nullptr, totals);
          span.each([&](int row) {
            data[row] = totals[row].result(task_.arithmetic, order.terms.completes);
          });
          deliver(order, 0, span, data);
          return true;
        });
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
      with_fold<(Number::IS_COMMON && Span::ROWS > 1)>(arithmetic.fold, [&](fold fold) INLINED {
#pragma unroll
        for (int i = 0; i < BATCH; i++) {
          float scale =
              order.terms.from_inputs || i == own_turn ? arithmetic.scale : arithmetic.sign;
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

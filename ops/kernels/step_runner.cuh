#pragma once

#include "butterfly.cuh"
#include "ends.cuh"
#include "overlap_add.cuh"
#include "partners.cuh"
#include "prefetch.cuh"

namespace keel {

/// One thread's part in one step: it reads its points, and after any barrier writes its results.
/// Lanes never mix, so a NaN in one leaves the others alone.
///
/// `Given::step` is a constant on a GPU, where each KEEL_FIXED choice is made by the compiler. In
/// the emulator it is a variable, so that one build runs every length.
template <typename Given, typename Input, typename Output, typename Real>
struct StepRunner {
  using Value = Complex<Real>;

  const Addressing& addressing;
  const Gains<Real>& gains;
  const Value* tables;
  Value* shared;
  Value* values;  ///< As many as `Step::values`.
  unsigned block;
  unsigned thread;
  unsigned round;  ///< Of a block that adds frames.

  KEEL_INLINE void read() const {
    KEEL_FIXED Step step = Given::step;
    if (!takes_part() || has_no_input()) return;
    const Position at = step.position(thread);
    if KEEL_FIXED (step.work == Work::overlap) {
      return OverlapAdder<Given, Output, Real>{addressing, shared, run(), round > 0}.add(thread);
    }
    const auto source = [&](unsigned item, unsigned r) KEEL_LAMBDA {
      return shared + step.shared_index(step.from, at, step.source(item, r));
    };
    if KEEL_FIXED (step.work == Work::interleave) {
      for_each_item([&](unsigned item, Value* value) KEEL_LAMBDA {
        *value = interleaved(item, source(item, 0), source(item, 1), gains.output_edge);
      });
    } else if KEEL_FIXED (step.from.place == Place::shared) {
      for_each_point([&](unsigned item, unsigned r, Value& value)
                         KEEL_LAMBDA { value = *source(item, r); });
    } else {
      load();
    }
    for_each_item([&](unsigned item, Value* group) KEEL_LAMBDA { prepare(item, group); });
  }

  KEEL_INLINE void write() const {
    KEEL_FIXED Step step = Given::step;
    if (!takes_part() || step.work == Work::overlap) return;
    if KEEL_FIXED (step.may_have_no_input()) {
      if (has_no_input()) return store_zeros();
    }
    if KEEL_FIXED (step.has_filter()) {
      if (ends_early()) return store_filter();
    }
    const Position at = step.position(thread);
    compute();
    for_each_item([&](unsigned item, Value* group) KEEL_LAMBDA { finish(item, group); });
    if KEEL_FIXED (step.to.place == Place::shared) {
      for_each_point([&](unsigned item, unsigned r, Value& value) KEEL_LAMBDA {
        shared[step.shared_index(step.to, at, step.target(item, r))] = value;
      });
    } else {
      store();
    }
    if KEEL_FIXED (step.prefetches) prefetch_ahead();
  }

  /// It is the same for all the threads of a block.
  KEEL_INLINE bool ends_early() const {
    KEEL_FIXED bool has_filter = Given::step.has_filter();
    return has_no_input() || (has_filter && addressing.cutting.makes_filter);
  }

 private:
  KEEL_INLINE bool takes_part() const {
    KEEL_FIXED unsigned threads = Given::step.threads();
    return thread < threads;
  }

  KEEL_INLINE bool has_no_input() const {
    KEEL_FIXED Step step = Given::step;
    return step.may_have_no_input() && input_block<Input, Real>(addressing, step, block).is_empty();
  }

  KEEL_INLINE Run run() const {
    KEEL_FIXED Step step = Given::step;
    return {addressing.cutting, step, block, round};
  }

  KEEL_INLINE unsigned lane() const {
    KEEL_FIXED Step step = Given::step;
    const unsigned own = step.position(thread).lane;
    return adds_frames(step.fusion.role) ? run().lane(addressing, own) : block * step.lanes + own;
  }

  KEEL_INLINE Ends<Given, Real> ends() const {
    KEEL_FIXED Step step = Given::step;
    return {addressing, gains, tables, lane(), step.position(thread).line};
  }

  template <typename Body>
  KEEL_INLINE void for_each_item(const Body& body) const {
    KEEL_FIXED Step step = Given::step;
    KEEL_FIXED unsigned turns = step.turns();
    const unsigned slot = step.position(thread).slot;
    KEEL_UNROLL
    for (unsigned turn = 0; turn < turns; ++turn) {
      const unsigned item = slot + turn * step.slots;
      const bool all_have_one = (turn + 1) * step.slots <= step.items();
      if (all_have_one || item < step.items()) body(item, values + turn * step.radix);
    }
  }

  template <typename Body>
  KEEL_INLINE void for_each_point(const Body& body) const {
    KEEL_FIXED unsigned radix = Given::step.radix;
    for_each_item([&](unsigned item, Value* group) KEEL_LAMBDA {
      KEEL_UNROLL
      for (unsigned r = 0; r < radix; ++r) body(item, r, group[r]);
    });
  }

  /// False for a point that is padding whatever the length, so that its work is never compiled.
  KEEL_INLINE static bool may_exist(const End& end, Point point) {
    KEEL_FIXED unsigned points = Given::step.points;
    return !(end.chirped || end.half) || 2 * point.offset <= points;
  }

  KEEL_INLINE void load() const {
    KEEL_FIXED Step step = Given::step;
    ends().template with_input<Input>([&](const auto& line) KEEL_LAMBDA {
      for_each_point([&](unsigned item, unsigned r, Value& value) KEEL_LAMBDA {
        const Point point = step.source(item, r);
        value = may_exist(step.from, point) ? line.read(point.index()) : Value{};
      });
    });
  }

  KEEL_INLINE void store() const {
    KEEL_FIXED Step step = Given::step;
    ends().template with_output<Output>([&](const auto& line) KEEL_LAMBDA {
      for_each_point([&](unsigned item, unsigned r, Value& value) KEEL_LAMBDA {
        const Point point = step.target(item, r);
        if (!may_exist(step.to, point)) return;
        line.write(point.index(), ends().result(scaled(value)));
      });
    });
  }

  /// A block that adds frames fetches for its own next round.
  KEEL_INLINE void prefetch_ahead() const {
    KEEL_FIXED Step step = Given::step;
    if KEEL_FIXED (!adds_frames(step.fusion.role)) {
      prefetch_later_block(addressing, step.lanes, block, thread, step.threads());
    } else if (round + 1 < addressing.cutting.rounds) {
      const Position at = step.position(thread);
      prefetch_frame<Input, Real>(addressing, step, run().lane(addressing, at.lane + step.lanes),
                                  at.slot);
    }
  }

  KEEL_INLINE void store_zeros() const {
    KEEL_FIXED Step step = Given::step;
    const auto results = output_block<Output, Real>(addressing, step, block);
    KEEL_ROLLED
    for (unsigned point = thread; point < step.points; point += step.threads())
      results.write(point, {});
  }

  KEEL_INLINE void store_filter() const {
    KEEL_FIXED Step step = Given::step;
    if (lane() >= addressing.lanes) return;
    Value* const filter = ends().template factors<Value>();
    transform_items();
    for_each_point([&](unsigned item, unsigned r, Value& value)
                       KEEL_LAMBDA { filter[step.source(item, r).index()] = scaled(value); });
  }

  KEEL_INLINE Value scaled(Value value) const {
    return {value.re * gains.real_scale, value.im * gains.imaginary_scale};
  }

  KEEL_INLINE Value weighted(Value value, unsigned bin) const {
    return bin == 0 || bin == addressing.middle_bin ? as_end_bin(gains, value) : value;
  }

  KEEL_INLINE unsigned column() const {
    KEEL_FIXED unsigned columns = Given::step.columns();
    return lane() % columns;
  }

  KEEL_INLINE Value twist(unsigned item, unsigned r) const {
    KEEL_FIXED Step step = Given::step;
    const Value* twists = tables + step.factors + column() * (step.items() + step.radix);
    return twists[item] * twists[step.items() + r];
  }

  /// What an item's points need before its butterfly.
  KEEL_INLINE void prepare(unsigned item, Value* group) const {
    KEEL_FIXED Step step = Given::step;
    KEEL_UNROLL
    for (unsigned r = 0; r < step.radix; ++r) {
      const Point point = step.source(item, r);
      Value& value = group[r];
      if KEEL_FIXED (step.from.place == Place::complex) value.im *= gains.input_sign;
      if KEEL_FIXED (step.from.half) {
        value = 2 * point.index() <= step.points ? weighted(value, point.index()) : Value{};
      }
      if KEEL_FIXED (step.from.mirrored)
        value = weighted(value, column() + point.index() * step.from.spacing);
      if KEEL_FIXED (step.from.twisted) value = value * twist(item, r);
      if KEEL_FIXED (step.from.folded) value = with_fold_twist(value, r, step.radix);
      if KEEL_FIXED (step.from.chirped) {
        if (may_exist(step.from, point)) value = value * tables[step.factors + point.index()];
      }
    }
    if KEEL_FIXED (step.done > 1) twiddle(item % step.done, group);
  }

  /// Multiplies point r by the `r`th power of a root. The table has those for r = 1, 2, 4 and so
  /// on, so that it stays small and no power is more than four products from it.
  KEEL_INLINE void twiddle(unsigned k, Value* group) const {
    KEEL_FIXED Step step = Given::step;
    const Value* root = tables + step.roots + k;
    Value powers[kLargestRadix];
    KEEL_UNROLL
    for (unsigned r = 1; r < step.radix; ++r) {
      const unsigned rest = r & (r - 1);
      if (rest == 0) {
        powers[r] = *root;
        root += step.done;
      } else {
        powers[r] = powers[rest] * powers[r - rest];
      }
      group[r] = group[r] * powers[r];
    }
  }

  KEEL_INLINE void compute() const {
    KEEL_FIXED Step step = Given::step;
    if KEEL_FIXED (step.work == Work::reweigh) {
      reweigh();
    } else if KEEL_FIXED (step.work == Work::tangle) {
      for_each_item([&](unsigned k, Value* pair) KEEL_LAMBDA { partners(k, pair).tangle(); });
    } else if KEEL_FIXED (step.work == Work::untangle) {
      for_each_item([&](unsigned k, Value* pair) KEEL_LAMBDA { partners(k, pair).untangle(); });
    } else if KEEL_FIXED (step.work == Work::convolve) {
      const Value* const filter =
          step.has_filter() ? ends().template factors<const Value>() : tables + step.factors;
      for_each_item([&](unsigned item, Value* group)
                        KEEL_LAMBDA { convolve(item, group, filter); });
    } else {
      transform_items();
    }
  }

  KEEL_INLINE void transform_items() const {
    for_each_item([&](unsigned, Value* group)
                      KEEL_LAMBDA { KEEL_BUTTERFLY(Given::step.radix, group); });
  }

  KEEL_INLINE void convolve(unsigned item, Value* group, const Value* filter) const {
    KEEL_FIXED Step step = Given::step;
    KEEL_BUTTERFLY(step.radix, group);
    KEEL_UNROLL
    for (unsigned r = 0; r < step.radix; ++r) {
      group[r] = conjugate(group[r] * filter[step.source(item, r).index()]);
    }
    KEEL_BUTTERFLY(step.radix, group);
  }

  KEEL_INLINE Partners<Real> partners(unsigned k, Value* pair) const {
    KEEL_FIXED unsigned roots = Given::step.roots;
    return {gains, tables[roots + k], k == 0, pair[0], pair[1]};
  }

  KEEL_INLINE void reweigh() const {
    KEEL_FIXED Step step = Given::step;
    const Real* const gradients = ends().template factors<const Real>();
    const bool exists = lane() < addressing.lanes;
    const auto gradient = [&](long long bin) KEEL_LAMBDA {
      return exists ? gradients[bin * addressing.factors.strides[0]] : 0;
    };
    for_each_item([&](unsigned k, Value* pair) KEEL_LAMBDA {
      partners(k, pair).reweigh(step.fusion.law, gradient(k), gradient(step.points - k));
    });
  }

  /// What an item's points need after its butterfly.
  KEEL_INLINE void finish(unsigned item, Value* group) const {
    KEEL_FIXED Step step = Given::step;
    KEEL_UNROLL
    for (unsigned r = 0; r < step.radix; ++r) {
      const Point point = step.target(item, r);
      Value& value = group[r];
      if KEEL_FIXED (step.to.chirped) {
        if (may_exist(step.to, point))
          value = conjugate(value) * tables[step.factors + point.index()];
      }
      if KEEL_FIXED (step.to.half) value = weighted(value, point.index());
      if KEEL_FIXED (step.to.mirrored)
        value = weighted(value, column() + point.index() * step.to.spacing);
      if KEEL_FIXED (step.to.twisted) value = value * twist(item, r);
      if KEEL_FIXED (step.to.folded)
        value = value * with_fold_twist(tables[step.factors + item], r, step.radix);
      if KEEL_FIXED (step.gives_frames) {
        if (may_exist(step.to, point) && !is_past_frame(step, step.to, point.index())) {
          value = windowed(step.fusion, addressing.cutting, point.index(), scaled(value));
        }
      }
    }
  }
};

}  // namespace keel

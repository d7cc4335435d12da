#pragma once

#include "ops/fft/device/stage.cuh"

namespace keel {

/// One thread's share of the stage `Current::stage`: its items and their points, and the registers
/// that hold those. Every loop is unrolled, so that each register's index is a constant.
template <typename Current, typename Value>
struct StageShare {
  Value* values;  ///< `Stage::values_per_thread` of them, and then `middle`.
  unsigned thread;

  KEEL_INLINE bool takes_part() const {
    KEEL_CONSTEXPR unsigned threads = Current::stage.threads();
    return thread < threads;
  }

  template <typename Body>
  KEEL_INLINE void for_each_task(const Body& body) const {
    KEEL_CONSTEXPR Stage stage = Current::stage;
    KEEL_CONSTEXPR unsigned count = stage.tasks_per_thread();
    const unsigned rank = stage.position(thread).rank;
    KEEL_UNROLL
    for (unsigned i = 0; i < count; ++i) {
      const unsigned task = rank + i * stage.threads_per_line;
      const bool all_have_one = (i + 1) * stage.threads_per_line <= stage.tasks();
      if (all_have_one || task < stage.tasks()) body(task, values + i * stage.values_per_task());
    }
  }

  template <typename Body>
  KEEL_INLINE void for_each_item(const Body& body) const {
    for_each_task([&](unsigned task, Value* group) KEEL_LAMBDA {
      KEEL_CONSTEXPR Stage stage = Current::stage;
      body(task, group);
      if KEEL_CONSTEXPR (stage.mirrored)
        body(task == 0 ? stage.tasks() : stage.items() - task, group + stage.radix);
    });
  }

  template <typename Body>
  KEEL_INLINE void for_each_point(const Body& body) const {
    KEEL_CONSTEXPR unsigned radix = Current::stage.radix;
    for_each_item([&](unsigned item, Value* group) KEEL_LAMBDA {
      KEEL_UNROLL
      for (unsigned r = 0; r < radix; ++r) body(item, r, group[r]);
    });
  }

  /// These call `body` with each point that the thread reads or writes, and with its register.
  template <typename Body>
  KEEL_INLINE void for_each_source(const Body& body) const {
    for_each_point([&](unsigned item, unsigned r, Value& value) KEEL_LAMBDA {
      KEEL_CONSTEXPR Stage stage = Current::stage;
      body(stage.source(item, r), value);
    });
    if KEEL_CONSTEXPR (Current::stage.op == StageOp::c2r_pre) with_middle(body);
  }
  template <typename Body>
  KEEL_INLINE void for_each_target(const Body& body) const {
    for_each_point([&](unsigned item, unsigned r, Value& value) KEEL_LAMBDA {
      KEEL_CONSTEXPR Stage stage = Current::stage;
      body(stage.target(item, r), value);
    });
    if KEEL_CONSTEXPR (Current::stage.op == StageOp::r2c_post) with_middle(body);
  }

  /// As in MirroredButterflies.
  KEEL_INLINE Value& middle() const {
    KEEL_CONSTEXPR unsigned place = Current::stage.values_per_thread();
    return values[place];
  }
  template <typename Body>
  KEEL_INLINE void with_middle(const Body& body) const {
    KEEL_CONSTEXPR Stage stage = Current::stage;
    if (stage.mirrored && stage.position(thread).rank == 0)
      body(Point{stage.points / 2, 0}, middle());
  }
};

}  // namespace keel

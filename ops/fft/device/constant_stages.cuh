#pragma once

#include "ops/fft/device/stage.cuh"

namespace keel {

/// Gives a kernel's `Config` its stages, from the constant array `List::stages`. Each stage reaches
/// the code as a type, whose `stage` member is a compile-time constant.
template <typename List>
struct ConstantStages {
  static constexpr int kCount = sizeof(List::stages) / sizeof(Stage);
  static constexpr Stage kFirst = List::stages[0];
  static constexpr Stage kLast = List::stages[kCount - 1];

  static constexpr Stage first_stage() { return kFirst; }
  static constexpr Stage last_stage() { return kLast; }

  template <int Index>
  struct At {
    static constexpr Stage stage = List::stages[Index];
    static constexpr bool is_last = Index + 1 == kCount;

    static constexpr At<Index + 1> next() { return {}; }
  };

  static constexpr At<0> begin() { return {}; }

  static constexpr bool has_spectral_stage() {
    bool found = false;
    for (const Stage& stage : List::stages) found = found || stage.is_spectral();
    return found;
  }
};

}  // namespace keel

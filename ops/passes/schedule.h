#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "ops/kernels/arguments.cuh"
#include "ops/passes/pass_shape.h"
#include "ops/problem.h"

namespace keel {

/// No block holds a longer line.
constexpr std::int64_t kLongestLine = 1 << 16;
/// The most samples in a row that is cut into lanes, with its padding.
constexpr std::int64_t kLongestSignal = 1 << 30;

/// One call's part in a pass. The addresses are left for the launch to fill in.
struct Route {
  Addressing addressing{};
  /// Otherwise the first pass reads the input, and the others the output.
  bool reads_work = false;
  bool writes_work = false;
};

/// A problem as passes of Keel's kernels. Those after the first work in place in the output if it
/// has room for what lies between them, and otherwise in scratch memory.
struct Schedule {
  /// Nothing if the kernels cannot do it, and then `obstacle` says why. It is made at every call,
  /// so it leaves all searching to Pass.
  static std::optional<Schedule> of(const Problem& problem, std::size_t shared_bytes,
                                    const char*& obstacle);

  std::vector<PassShape> shapes;
  std::vector<Route> routes;
  std::size_t work_size = 0;
  /// Whether the output may be the input itself, element for element.
  bool works_in_place = true;
};

}  // namespace keel

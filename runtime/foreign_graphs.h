#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>

namespace keel {

/// Knows whether the process has made a CUDA graph that Keel was not told of, as CuPy, Warp and
/// conditional nodes do. Any thread may call it.
///
/// A device-wide event or wait breaks every capture under way, and CUDA has no call that asks
/// whether there is one. But it numbers graphs in sequence, and a capture takes a number as it
/// begins. Nothing shows when a foreign capture ends, so from the first one on, one may always be
/// under way.
class ForeignGraphs {
 public:
  /// As measured under driver 580. Under one that takes more, every graph counts as foreign.
  static constexpr std::uint64_t kPerInstantiation = 2;

  /// `count` is `Driver::graph_count`.
  explicit ForeignGraphs(std::function<std::optional<std::uint64_t>()> count)
      : count_(std::move(count)) {}

  /// To be called before a capture begins, and the result dropped after it has ended. Its graph
  /// is then not foreign, nor one instantiation of it before the next announced capture ends.
  [[nodiscard]] std::shared_ptr<void> announce_capture();
  /// For an announced capture that goes on after its announcement has been dropped.
  void note_foreign_capture();

  /// Calls `action` and says so, unless any capture, announced or foreign, may be under way on any
  /// device. None can be announced meanwhile, so `action` must be brief.
  bool unless_capturing(const std::function<void()>& action);

 private:
  void end_announced_capture();
  void look_for_new_graphs();

  const std::function<std::optional<std::uint64_t>()> count_;
  std::mutex mutex_;
  std::uint64_t accounted_for_ = 0;
  std::uint64_t uninstantiated_ = 0;
  std::uint64_t announced_graphs_ = 0;  ///< Since `accounted_for_` was counted.
  int announced_captures_ = 0;          ///< Those that have not ended.
  bool any_foreign_ = false;
};

}  // namespace keel

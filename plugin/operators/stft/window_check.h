#pragma once

#include <optional>

#include "plugin/operators/stft/short_time.h"
#include "runtime/event_manager.h"

namespace keel {

/// Refuses a synthesis whose windows leave a sample with no weight (the NOLA condition).
///
/// Nothing is remembered between calls, since a window can change without a trace: through `.data`,
/// DLPack or a CUDA graph. The check has two halves so that the caller can queue its kernels in
/// between. The host then reads the window on another stream, while they run.
class WindowCheck {
 public:
  /// `window` is undefined or a plain tensor.
  WindowCheck(const ShortTime& call, const at::Tensor& window);

  /// Waits for the work that was queued before the constructor, and throws if the condition fails.
  /// In a capturing stream, which cannot be waited for, it does neither.
  void finish() const;

 private:
  at::Tensor window_on_host() const;

  const ShortTime& call_;
  at::Tensor window_;                        ///< Undefined in a capturing stream.
  std::optional<EventManager::Mark> ready_;  ///< For one on a GPU.
};

}  // namespace keel

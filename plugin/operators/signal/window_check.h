#pragma once

#include <c10/core/Event.h>

#include <optional>

#include "plugin/operators/signal/short_time.h"

namespace keel {

/// Refuses a synthesis whose windows leave a sample with no weight (the NOLA condition).
///
/// Nothing is remembered between calls, since a window can change without a trace: through `.data`,
/// DLPack or a CUDA graph. The check has two halves so that the caller can queue its kernels in
/// between, and the GPU stays busy while the host waits for the window.
class WindowCheck {
 public:
  /// Queues a copy of the window to the host. `window` is undefined or a plain tensor.
  WindowCheck(const ShortTime& call, const at::Tensor& window);

  /// Waits for that copy, and throws if the condition fails. In a capturing stream, which cannot
  /// be waited for, it does neither.
  void finish() const;

 private:
  const ShortTime& call_;
  at::Tensor host_window_;  ///< Undefined in a capturing stream.
  std::optional<c10::Event> copied_;
};

}  // namespace keel

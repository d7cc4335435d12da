// When a call of one of PyTorch's composite operators goes to Keel.
//
// Such an operator must stay CompositeImplicitAutograd and nothing else. With a kernel at a
// backend's key, export and the compilers would stop decomposing it.
#pragma once

#include <ATen/core/Tensor.h>

#include <atomic>
#include <optional>

#include "plugin/compat/dispatch_state.h"
#include "plugin/operators/common/run_program.h"

namespace keel {

/// The dispatcher's tables may not change under a running call, so the override's kernels are
/// registered once, and while this is false they hand each call to PyTorch's own.
inline std::atomic<bool> override_is_on = false;

/// Traced calls stay PyTorch's, so that no graph comes to need Keel. Their transforms still reach
/// it. Other dispatch modes, such as a FLOP counter, must not change the path: checkpointing runs a
/// function twice, perhaps only once under the mode, and needs it to save the same tensors.
inline bool may_divert(const at::Tensor& input) {
  return override_is_on && input.defined() && !compat::is_subclass_like(input) &&
         !input.is_nested() && !compat::is_tracing() && input.numel() > 0 &&
         (input.is_cuda() || kernel_site(input).unsupported_reason == nullptr);
}

/// Arguments that Keel refuses go to PyTorch, which takes them or raises its own error.
template <typename Prepare, typename... Arguments>
auto if_accepted(Prepare prepare, const Arguments&... arguments)
    -> std::optional<decltype(prepare(arguments...))> try {
  return prepare(arguments...);
} catch (const c10::Error&) {
  return std::nullopt;
}

}  // namespace keel

// What the dispatcher's keys and modes say about a tensor, or about the calling thread.
#pragma once

#include <ATen/TensorSubclassLikeUtils.h>
#include <ATen/ops/bmm_ops.h>
#include <ATen/record_function.h>
#include <c10/core/impl/LocalDispatchKeySet.h>
#include <c10/core/impl/TorchDispatchModeTLS.h>

namespace keel::compat {

/// vmap runs a kernel that is registered here, instead of looking for a batching rule.
constexpr c10::DispatchKey kVmapDecomposition = c10::DispatchKey::FuncTorchBatchedDecomposition;

/// A subclass, a wrapper of torch.func's, or a sparse or meta tensor.
inline bool is_subclass_like(const at::Tensor& tensor) {
  return !(tensor.key_set() & at::kTensorSubclassLike).empty();
}

/// Whether a kernel may use the tensor's memory as it is, with no subclass, lazy negation or
/// conjugation, dispatch mode or torch.jit.trace that must see the call.
inline bool may_bypass_dispatcher(const at::Tensor& tensor) {
  return !at::isTensorSubclassLike(tensor) && !tensor.is_conj() && !tensor.is_neg() &&
         !tensor._is_zerotensor() &&
         !c10::impl::tls_is_dispatch_key_included(c10::DispatchKey::Tracer);
}

/// Later versions of PyTorch have no named tensors.
bool is_dense_and_unnamed(const auto& tensor) {
  if constexpr (requires { tensor.has_names(); }) {
    if (tensor.has_names()) return false;
  }
  return tensor.layout() == at::kStrided;
}

/// Whether the dispatcher would do nothing with a call on this tensor but autograd's part and the
/// CPU or CUDA kernel's: no mode, autocast, transform of torch.func or profiler is on.
inline bool goes_straight_to_backend(const at::Tensor& tensor) {
  const c10::impl::LocalDispatchKeySet local = c10::impl::tls_local_dispatch_key_set();
  return (tensor.is_cuda() || tensor.is_cpu()) && may_bypass_dispatcher(tensor) &&
         !tensor.is_nested() && is_dense_and_unnamed(tensor) &&
         c10::default_included_set.isSupersetOf(local.included_) &&
         local.excluded_.isSupersetOf(c10::default_excluded_set) && !at::hasCallbacks();
}

/// Whether torch.compile or torch.export is tracing this thread. Other dispatch modes do not count.
inline bool is_tracing() {
  using Key = c10::impl::TorchDispatchModeKey;
  using Modes = c10::impl::TorchDispatchModeTLS;
  return Modes::get_mode(Key::FAKE) || Modes::get_mode(Key::PROXY) ||
         Modes::get_mode(Key::FUNCTIONAL);
}

/// While it lives, autocast leaves the operators that this thread calls alone.
struct WithoutAutocast {
  c10::impl::ExcludeDispatchKeyGuard guard{c10::autocast_dispatch_keyset};
};

/// The last key before a backend's. A kernel there replaces nobody's, and `backends_bmm` goes on.
constexpr auto kAboveBackends = c10::DispatchKey::BackendSelect;

inline at::Tensor backends_bmm(c10::DispatchKeySet keys, const at::Tensor& left,
                               const at::Tensor& right) {
  constexpr c10::DispatchKeySet kBelow(c10::DispatchKeySet::FULL_AFTER, kAboveBackends);
  return at::_ops::bmm::redispatch(keys & kBelow, left, right);
}

}  // namespace keel::compat

// Tells apart the versions of PyTorch that Keel builds against. Only plugin/compat/ may use
// KEEL_TORCH_SINCE. This header needs no CUDA.
#pragma once

#include <c10/macros/Export.h>
#include <c10/util/intrusive_ptr.h>
#include <torch/headeronly/version.h>

#include <memory>

#define KEEL_TORCH_SINCE(major, minor) \
  (TORCH_VERSION_MAJOR * 100 + TORCH_VERSION_MINOR >= (major)*100 + (minor))

#if !KEEL_TORCH_SINCE(2, 13)
// Its header takes seconds to compile.
namespace torch::autograd {
struct Node;
TORCH_API void deleteNode(Node* function);  // NOLINT(*-redundant-declaration,*-identifier-naming)
}  // namespace torch::autograd
#endif

namespace keel::torch_versions {

/// The version of the IPC handles that PyTorch's own allocator writes, and the newest that it
/// reads.
constexpr int kIpcHandleVersion = KEEL_TORCH_SINCE(2, 13) ? 3 : 2;

/// Takes a new node of autograd's, in a way that frees a long chain of them without recursing.
template <typename Node>
auto own_node(Node* node) {
#if KEEL_TORCH_SINCE(2, 13)
  return c10::intrusive_ptr<Node>::unsafe_steal_from_new(node);
#else
  return std::shared_ptr<Node>(node, torch::autograd::deleteNode);
#endif
}

}  // namespace keel::torch_versions

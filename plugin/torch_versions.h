// All that differs between the versions of PyTorch that Keel builds against. What concerns CUDA is
// a template, so that a build without CUDA can include this too.
#pragma once

#include <c10/core/Allocator.h>
#include <torch/headeronly/version.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>
#include <utility>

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

/// `Interface` is CUDAAllocator. This has what later versions added to it.
#if KEEL_TORCH_SINCE(2, 12)
template <typename Interface>
struct WithAdditions : Interface {
  /// Keel has no policy that rejects a request before trying it, so there is nothing to observe.
  void attachOomRejectionObserver(
      std::function<void(std::int64_t, std::size_t, std::size_t, std::size_t)>) override {}
#if KEEL_TORCH_SINCE(2, 14)
  bool supportsUserMetadata() override { return true; }
#endif
};
#else
template <typename Interface>
using WithAdditions = Interface;
#endif

/// Whether this names a kind of history entry that PyTorch has and Keel never records.
constexpr bool is_torchs_own_action([[maybe_unused]] std::string_view name) {
  return KEEL_TORCH_SINCE(2, 14) && name == "annotate";
}

/// The tensors that a CUDAGeneratorState makes once, for all graphs. Since 2.12 each has its own.
template <typename State>
auto shared_by_graphs([[maybe_unused]] const State& generator) {
#if KEEL_TORCH_SINCE(2, 12)
  return std::array<std::nullptr_t, 0>{};
#else
  return std::array{&generator.seed_extragraph_, &generator.offset_extragraph_};
#endif
}

/// The block in an entry of a map of cuBLAS's workspaces.
template <typename Workspace>
const c10::DataPtr& block_of(const Workspace& workspace) {
#if KEEL_TORCH_SINCE(2, 13)
  return workspace.first;
#else
  return workspace;
#endif
}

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

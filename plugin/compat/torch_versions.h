// How to tell the versions of PyTorch that Keel builds against apart, and what they spell
// differently. What concerns CUDA is a template, so that a build without CUDA can include this too.
#pragma once

#include <c10/core/Allocator.h>
#include <c10/util/intrusive_ptr.h>
#include <torch/headeronly/version.h>

#include <array>
#include <cstddef>
#include <memory>
#include <utility>

#define KEEL_TORCH_SINCE(major, minor) \
  (TORCH_VERSION_MAJOR * 100 + TORCH_VERSION_MINOR >= (major)*100 + (minor))

// For a method that PyTorch's interfaces gained in that version. It is compiled for the earlier
// ones too, where nothing calls it.
#if KEEL_TORCH_SINCE(2, 12)
#define KEEL_OVERRIDE_SINCE_2_12 override
#else
#define KEEL_OVERRIDE_SINCE_2_12
#endif
#if KEEL_TORCH_SINCE(2, 13)
#define KEEL_OVERRIDE_SINCE_2_13 override
#else
#define KEEL_OVERRIDE_SINCE_2_13
#endif
#if KEEL_TORCH_SINCE(2, 14)
#define KEEL_OVERRIDE_SINCE_2_14 override
#else
#define KEEL_OVERRIDE_SINCE_2_14
#endif
#if KEEL_TORCH_SINCE(2, 16)
#define KEEL_OVERRIDE_SINCE_2_16 override
#else
#define KEEL_OVERRIDE_SINCE_2_16
#endif

#if !KEEL_TORCH_SINCE(2, 13)
// Its header takes seconds to compile.
namespace torch::autograd {
struct Node;
TORCH_API void deleteNode(Node* function);  // NOLINT(*-redundant-declaration,*-identifier-naming)
}  // namespace torch::autograd
#endif

namespace keel::torch_versions {

/// `Config` is CUDAAllocatorConfig.
template <typename Config>
bool throws_on_cudamalloc_oom() {
#if KEEL_TORCH_SINCE(2, 12)
  return Config::throw_on_cudamalloc_oom();
#else
  return false;
#endif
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

#include "plugin/operators/derivatives.h"

#include <torch/csrc/autograd/function.h>
#include <torch/csrc/autograd/functions/utils.h>
#include <torch/csrc/autograd/saved_variable.h>
#include <torch/library.h>

#include <algorithm>
#include <mutex>

#include "plugin/operators/transform.h"

namespace keel {
namespace {

class BackwardNode final : public torch::autograd::Node {
 public:
  BackwardNode(const char* name, const Tensors& inputs, const Tensors& saved, Backward backward)
      : Node(torch::autograd::collect_next_edges(inputs)),
        name_(name),
        backward_(std::move(backward)) {
    for (const at::Tensor& tensor : saved) saved_.emplace_back(tensor, /*is_output=*/false);
  }

  std::string name() const override { return name_; }

  void release_variables() override {
    const std::lock_guard lock(mutex_);
    for (torch::autograd::SavedVariable& tensor : saved_) tensor.reset_data();
  }

 private:
  Tensors apply(Tensors&& gradients) override {
    const std::lock_guard lock(mutex_);
    Tensors results(num_outputs());
    if (!gradients.front().defined()) return results;
    Tensors saved;
    for (const torch::autograd::SavedVariable& tensor : saved_) saved.push_back(tensor.unpack());
    // From the last, whose scratch is a convolution's largest, while the others take no memory.
    for (std::size_t i = results.size(); i-- > 0;) {
      if (task_should_compute_output(i)) results[i] = backward_(i, gradients.front(), saved);
    }
    return results;
  }

  const char* name_;
  const Backward backward_;
  std::vector<torch::autograd::SavedVariable> saved_;
};

}  // namespace

void record_backward(const char* name, const at::Tensor& output, const Tensors& inputs,
                     const Tensors& saved, Backward backward) {
  if (std::ranges::none_of(inputs, needs_gradient)) return;
  // deleteNode frees a long chain of nodes without recursing.
  const std::shared_ptr<BackwardNode> node(
      new BackwardNode(name, inputs, saved, std::move(backward)), torch::autograd::deleteNode);
  torch::autograd::set_history(output, node);
}

TORCH_LIBRARY_IMPL(keel, Autograd, library) {
  library.impl("_transform", TORCH_FN(transform_kernel<with_linear_derivatives<Transform>>));
}

}  // namespace keel

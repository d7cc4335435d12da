#include "plugin/compat/autograd.h"

#include <torch/csrc/autograd/function.h>
#include <torch/csrc/autograd/functions/utils.h>
#include <torch/csrc/autograd/saved_variable.h>
#include <torch/csrc/dynamo/compiled_autograd.h>

#include <mutex>

#include "plugin/compat/torch_versions.h"

namespace keel {
namespace {

namespace compiled = torch::dynamo::autograd;

Tensors gradients_by(const Backward& backward, const std::vector<bool>& wanted,
                     const at::Tensor& gradient, const Tensors& saved) {
  Tensors results(wanted.size());
  // From the last, whose workspace is a convolution's largest, while the others take no memory.
  for (std::size_t i = results.size(); i-- > 0;) {
    if (wanted[i] && gradient.defined()) results[i] = backward.gradient(i, gradient, saved);
  }
  return results;
}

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

  void compiled_args(compiled::CompiledNodeArgs& key) const override {
    key.collect(name() + backward_.identity());
    key.collect(saved_, /*is_output=*/false);
  }

  /// Puts a call of the backward function into compiled autograd's graph.
  Tensors apply_with_saved(const Tensors& gradients,
                           compiled::SwapSavedVariables& proxies) override {
    proxies.before(saved_);
    const c10::IValue saved = compiled::IValuePacker<Tensors>::pack(unpacked());
    const auto function = [backward = backward_, wanted = wanted()](
                              const Tensors& given, const torch::autograd::ivalue_list& more) {
      return gradients_by(backward, wanted, given.front(),
                          compiled::IValuePacker<Tensors>::unpack(more.front()));
    };
    const auto& python = compiled::getPyCompilerInterface();
    const std::string bound = python->bind_function(proxies.get_py_compiler(), name(), function,
                                                    {saved.type()}, /*is_custom_function=*/true);
    using Shapes = std::vector<std::optional<torch::autograd::InputMetadata>>;
    Tensors results = python->call_function(
        proxies.get_py_compiler(), "apply_functional", bound, gradients, {saved},
        compiled::IValuePacker<Shapes>::pack(compiled::get_input_metadata(next_edges())));
    proxies.after(saved_);
    return results;
  }

 private:
  Tensors apply(Tensors&& gradients) override {
    const std::lock_guard lock(mutex_);
    return gradients_by(backward_, wanted(), gradients.front(), unpacked());
  }

  Tensors unpacked() const {
    Tensors saved;
    for (const torch::autograd::SavedVariable& tensor : saved_) saved.push_back(tensor.unpack());
    return saved;
  }

  std::vector<bool> wanted() const {
    std::vector<bool> inputs(num_outputs());
    for (std::size_t i = 0; i < inputs.size(); ++i) inputs[i] = task_should_compute_output(i);
    return inputs;
  }

  const char* name_;
  const Backward backward_;
  std::vector<torch::autograd::SavedVariable> saved_;
};

}  // namespace

void record_backward(const char* name, const at::Tensor& output, const Tensors& inputs,
                     const Tensors& saved, Backward backward) {
  const auto node =
      torch_versions::own_node(new BackwardNode(name, inputs, saved, std::move(backward)));
  torch::autograd::set_history(output, node);
}

}  // namespace keel

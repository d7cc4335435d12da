#include "plugin/operators/fft/out_argument.h"

#include <c10/core/GradMode.h>

#include "plugin/compat/autograd.h"
#include "plugin/compat/dispatch_state.h"
#include "plugin/operators/common/explanation.h"
#include "plugin/operators/fft/gpu_transform.h"

namespace keel {
namespace {

bool is_plain(const at::Tensor& tensor) {
  return tensor.is_cuda() && compat::may_bypass_dispatcher(tensor) && !has_tangent(tensor);
}

}  // namespace

void check_out(const std::string& name, const at::Tensor& input, const at::Tensor& out, bool real) {
  TORCH_CHECK_TYPE(out.defined(), name, " expects a tensor for out, but got None");
  TORCH_CHECK(!c10::GradMode::is_enabled() || (!input.requires_grad() && !out.requires_grad()),
              name,
              "(): functions with out=... arguments don't support automatic differentiation, but "
              "one of the arguments requires grad.");
  TORCH_CHECK(out.device() == input.device(), name, "(): out is on ", out.device(),
              ", but the input is on ", input.device(), '.');
  TORCH_CHECK(real ? out.is_floating_point() : out.is_complex(), name, " expects a ",
              real ? "floating point" : "complex", " output tensor, but got ", out.scalar_type());
}

bool transform_straight_into(const at::Tensor& input, const Transform& transform, at::Tensor& out) {
  if (!is_plain(input) || !is_plain(out)) return false;
  const OutputLayout layout(input, transform);
  if (out.sym_sizes() != c10::SymIntArrayRef(layout.sizes) ||
      out.dtype() != layout.options.dtype()) {
    return false;
  }
  bump_version(out);
  const BelowAutograd untracked;
  transform_on_gpu_into(input, transform, out);
  return true;
}

void copy_into(const at::Tensor& result, const at::Tensor& out) {
  if (explanations && !explanations->empty()) ++explanations->back().passes;
  if (out.sym_sizes() != result.sym_sizes()) out.resize__symint(result.sym_sizes());
  out.copy_(result);
}

}  // namespace keel

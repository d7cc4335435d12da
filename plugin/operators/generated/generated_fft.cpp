// keel::_generated_fft runs one pass of an FFT, with functions that torch_keel._compile has
// written. Like a Triton kernel of Inductor's, those are trusted to stay within their tensors. The
// pass runs after autograd, so the operator has no derivatives, and no exported program holds it.
#include "plugin/operators/generated/generated_fft.h"

#include <ATen/ops/empty_permuted.h>
#include <ATen/ops/empty_strided.h>
#include <c10/util/accumulate.h>

#include <algorithm>
#include <utility>

#include "ops/generated/planner.h"
#include "plugin/operators/common/dtypes_and_dims.h"
#include "plugin/operators/common/run_program.h"
#include "plugin/operators/generated/description.h"

namespace keel {
namespace {

/// Empty if the pass may be generated.
std::string why_not(c10::Device device, std::string_view description, c10::SymIntArrayRef sizes) {
  const KernelSite site = kernel_site(device);
  if (site.unsupported_reason != nullptr) return site.unsupported_reason;
  const char* const reason =
      why_not_generated(GeneratedDescription(description, sizes).pass(), site.gpu, site.forced);
  return reason == nullptr ? "" : reason;
}

const char* element_type(at::ScalarType dtype) {
  switch (dtype) {
    case at::kBool:
      return "bool";
    case at::kHalf:
      return "float16";
    case at::kBFloat16:
      return "bfloat16";
    case at::kFloat:
      return "float32";
    case at::kDouble:
      return "float64";
    case at::kComplexFloat:
      return "Complex<float32>";
    case at::kComplexDouble:
      return "Complex<float64>";
    default:
      C10_THROW_ERROR(Error, kMisused);
  }
}

std::vector<GeneratedTensor> describe(at::TensorList tensors, c10::Device device) {
  std::vector<GeneratedTensor> described;
  described.reserve(tensors.size());
  for (const at::Tensor& tensor : tensors) {
    TORCH_CHECK(tensor.device() == device && tensor.dim() <= kMaxGeneratedRank, kMisused);
    described.push_back({element_type(tensor.scalar_type()), tensor.itemsize(), tensor.is_complex(),
                         tensor.is_conj(), reinterpret_cast<Address>(tensor.const_data_ptr()),
                         tensor.sizes(), tensor.strides()});
  }
  return described;
}

std::vector<at::Tensor> allocate(at::TensorList operands, const GeneratedDescription& description) {
  TORCH_CHECK(!operands.empty() && !description.results.empty() &&
                  operands.size() + description.results.size() <= kMaxGeneratedTensors,
              kMisused);
  std::vector<at::Tensor> results;
  results.reserve(description.results.size());
  for (const auto& [dtype, sizes, strides] : description.results) {
    results.push_back(
        at::empty_strided_symint(sizes, strides, operands.front().options().dtype(dtype)));
  }
  return results;
}

void check_runs(bool runs, const char* reason) {
  TORCH_CHECK(runs, "A transform that torch.compile fused cannot run, because ", reason,
              ". Compile the function again, with dynamic=False.");
}

const Program& checked(const Planned<Program>& program) {
  if (!program) check_runs(false, program.unsupported().reason);
  return *program;
}

int as_index(std::int64_t size) {
  check_runs(std::in_range<int>(size), "a dimension has 2^31 values or more");
  return static_cast<int>(size);
}

/// For a dynamic length that has no kernel. Each function takes a pass over memory of its own.
void run_unfused(const GeneratedDescription& description, const GeneratedProblem& problem,
                 const Buffers::Operands& addresses, const at::TensorOptions& options) {
  const auto apply = [&](GeneratedFunction function, const at::Tensor& lines) {
    const GeneratedLines layout{as_index(lines.size(1)), !lines.is_complex(),
                                !lines.is_contiguous()};
    run_program(checked(plan_pointwise(problem, function, layout)), lines, lines, addresses);
  };
  const auto order = [](Innermost innermost) {
    return innermost == Innermost::batch ? c10::DimVector{1, 0} : c10::DimVector{0, 1};
  };
  at::Tensor lines;
  for (std::size_t i = 0; i < description.transforms.size(); ++i) {
    Transform transform = description.transforms[i];
    transform.output_lengths = {transform.whole_output_length(0)};
    transform.order = order(description.output);
    if (i == 0) {
      lines = at::empty_permuted(
          {c10::multiply_integers(problem.pass.batch),
           transform.whole_input_length(0).expect_int()},
          order(description.input),
          options.dtype(real_or_complex(transform.precision, reads_real(transform.kind))));
    }
    apply(i == 0 ? GeneratedFunction::load : GeneratedFunction::spectral, lines);
    lines = transform(lines);
  }
  apply(GeneratedFunction::store, lines);
}

template <bool Computes>
std::vector<at::Tensor> generated_fft(at::TensorList operands, std::string_view text,
                                      std::string load, std::string spectral, std::string store,
                                      c10::SymIntArrayRef sizes) {
  const GeneratedDescription description(text, sizes);
  std::vector<at::Tensor> results = allocate(operands, description);
  if (!Computes || std::ranges::count(description.batch, c10::SymInt(0)) > 0) return results;

  const c10::Device device = operands.front().device();
  const KernelSite site = kernel_site(device);
  check_runs(site.unsupported_reason == nullptr, site.unsupported_reason);
  GeneratedProblem problem{.pass = description.pass(),
                           .bodies = {std::move(load), std::move(spectral), std::move(store)},
                           .operands = describe(operands, device),
                           .results = describe(results, device),
                           .has_static_strides = description.has_static_strides};
  for (const c10::SymInt& size : description.arguments) {
    problem.sizes.push_back(as_index(size.expect_int()));
  }
  Buffers::Operands addresses{};
  auto* address = addresses.data();
  for (const at::Tensor& operand : operands) *address++ = operand.const_data_ptr();
  for (const at::Tensor& result : results) *address++ = result.mutable_data_ptr();

  const Planned<Program> program = plan_generated(problem, site.gpu, site.forced);
  if (!program && description.has_dynamic_length) {
    run_unfused(description, problem, addresses, results.front().options());
  } else {
    run_program(checked(program), results.front(), results.front(), addresses);
  }
  return results;
}

}  // namespace

void define_generated_operators(torch::Library& library) {
  library.def("_why_not_generated(Device device, str description, SymInt[] sizes) -> str", why_not);
  library.def(
      "_generated_fft(Tensor[] operands, str description, str load, str spectral, str store, "
      "SymInt[] sizes) -> Tensor[]",
      {at::Tag::pt2_compliant_tag, at::Tag::flexible_layout});
  library.impl("_generated_fft", c10::DispatchKey::CPU, generated_fft<true>);
  library.impl("_generated_fft", c10::DispatchKey::CUDA, generated_fft<true>);
  library.impl("_generated_fft", c10::DispatchKey::Meta, generated_fft<false>);
  // The kernel conjugates as it reads, and a saved tensor may come with its history.
  for (const auto key : {c10::DispatchKey::Conjugate, c10::DispatchKey::Autograd}) {
    library.impl("_generated_fft", key, torch::CppFunction::makeFallthrough());
  }
}

}  // namespace keel

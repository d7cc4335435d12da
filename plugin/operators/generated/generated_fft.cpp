// keel::_generated_fft runs one pass of an FFT, with functions that torch_keel._compile has
// written. Like a Triton kernel of Inductor's, those are trusted to stay within their tensors. The
// pass runs after autograd, so the operator has no derivatives, and no exported program holds it.
#include "plugin/operators/generated/generated_fft.h"

#include <ATen/ops/empty_strided.h>

#include <algorithm>

#include "ops/generated/planner.h"
#include "plugin/operators/common/dtypes_and_dims.h"
#include "plugin/operators/common/run_program.h"
#include "plugin/operators/fft/transform.h"

namespace keel {
namespace {

using Integers = c10::IntArrayRef;
using Strings = std::vector<std::string>;

/// For each transform of a pass, these arguments of `keel::_transform` in a row.
enum TransformField { kKind, kInverse, kScaling, kSwappedWeights, kTransformFields };

bool can_follow(Kind first, Kind second) {
  if (is_onesided(first) || is_onesided(second)) return first == Kind::r2c && second == Kind::c2r;
  return !writes_real(first) && !reads_real(second);
}

GeneratedPass pass_of(Integers transforms, Integers lengths, Integers batch,
                      at::ScalarType precision, Integers innermost) {
  const std::size_t count = transforms.size() / kTransformFields;
  const auto is_a_place = [&](std::int64_t place) {
    return place == static_cast<int>(Innermost::batch) ||
           (place >= 0 && std::cmp_less(place, lengths.size()));
  };
  TORCH_CHECK(transforms.size() % kTransformFields == 0 && (count == 1 || count == 2) &&
                  (lengths.size() == 1 || lengths.size() == 2) && std::ranges::min(lengths) > 0 &&
                  precision == working_dtype(precision) && innermost.size() == 2 &&
                  std::ranges::all_of(innermost, is_a_place),
              kMisused);
  GeneratedPass pass{.lengths = lengths.vec(),
                     .batch = batch.vec(),
                     .precision = precision_of(precision),
                     .input = static_cast<Innermost>(innermost[0]),
                     .output = static_cast<Innermost>(innermost[1])};
  for (std::size_t i = 0; i < count; ++i) {
    const Integers fields = transforms.slice(i * kTransformFields, kTransformFields);
    Transform transform;
    transform.lengths.assign(lengths.begin(), lengths.end());
    transform.kind = static_cast<Kind>(fields[kKind]);
    transform.inverse = fields[kInverse] != 0;
    transform.scaling = static_cast<Scaling>(fields[kScaling]);
    transform.swapped_weights = fields[kSwappedWeights] != 0;
    TORCH_CHECK(transform.kind >= Kind::c2c && transform.kind <= Kind::c2r, kMisused);
    TORCH_CHECK(i == 0 || can_follow(pass.transforms.front().kind, transform.kind), kMisused);
    pass.transforms.push_back({transform.kind, transform.fft_scaling()});
  }
  return pass;
}

/// Empty if the pass may be generated.
std::string why_not(c10::Device device, Integers transforms, Integers lengths, Integers batch,
                    at::ScalarType precision, Integers innermost) {
  const KernelSite site = kernel_site(device);
  if (site.unsupported_reason != nullptr) return site.unsupported_reason;
  const char* const reason = why_not_generated(
      pass_of(transforms, lengths, batch, precision, innermost), site.gpu, site.forced);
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

/// The results' sizes and strides are each in one list, which `ranks` divides.
std::vector<at::Tensor> allocate(at::TensorList operands, c10::SymIntArrayRef sizes,
                                 c10::SymIntArrayRef strides, Integers ranks,
                                 const Strings& dtypes) {
  TORCH_CHECK(!operands.empty() && !ranks.empty() && ranks.size() == dtypes.size() &&
                  operands.size() + ranks.size() <= kMaxGeneratedTensors,
              kMisused);
  std::vector<at::Tensor> results;
  results.reserve(ranks.size());
  std::size_t start = 0;
  for (std::size_t i = 0; i < ranks.size(); start += ranks[i++]) {
    results.push_back(at::empty_strided_symint(
        sizes.slice(start, ranks[i]), strides.slice(start, ranks[i]),
        operands.front().options().dtype(c10::getStringToDtypeMap().at(dtypes[i]))));
  }
  return results;
}

template <bool Computes>
std::vector<at::Tensor> generated_fft(at::TensorList operands, Strings bodies, Integers transforms,
                                      Integers lengths, c10::SymIntArrayRef batch,
                                      at::ScalarType precision, Integers innermost,
                                      bool has_static_strides, c10::SymIntArrayRef sizes,
                                      c10::SymIntArrayRef strides, Integers ranks,
                                      const Strings& dtypes) {
  TORCH_CHECK(bodies.size() == 3, kMisused);
  std::vector<at::Tensor> results = allocate(operands, sizes, strides, ranks, dtypes);
  if (!Computes) return results;
  const Integers batch_sizes = C10_AS_INTARRAYREF_SLOW(batch);
  if (std::ranges::count(batch_sizes, 0) > 0) return results;

  const c10::Device device = operands.front().device();
  const KernelSite site = kernel_site(device);
  GeneratedProblem problem{pass_of(transforms, lengths, batch_sizes, precision, innermost),
                           {std::move(bodies[0]), std::move(bodies[1]), std::move(bodies[2])},
                           describe(operands, device),
                           describe(results, device),
                           has_static_strides};
  const Planned<Program> program = site.unsupported_reason != nullptr
                                       ? Unsupported{site.unsupported_reason}
                                       : plan_generated(std::move(problem), site.gpu);
  TORCH_CHECK(program, "A transform that torch.compile fused cannot run, because ",
              program.unsupported().reason, ". Compile the function again, with dynamic=False.");
  Buffers::Operands addresses{};
  auto* address = addresses.data();
  for (const at::Tensor& operand : operands) *address++ = operand.const_data_ptr();
  for (const at::Tensor& result : results) *address++ = result.mutable_data_ptr();
  run_program(*program, results.front(), results.front(), addresses);
  return results;
}

}  // namespace

void define_generated_operators(torch::Library& library) {
  library.def(
      "_why_not_generated(Device device, int[] transforms, int[] lengths, int[] batch, "
      "ScalarType precision, int[] innermost) -> str",
      why_not);
  library.def(
      "_generated_fft(Tensor[] operands, str[] bodies, int[] transforms, int[] lengths, "
      "SymInt[] batch, ScalarType precision, int[] innermost, bool has_static_strides, "
      "SymInt[] sizes, SymInt[] strides, int[] ranks, str[] dtypes) -> Tensor[]",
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

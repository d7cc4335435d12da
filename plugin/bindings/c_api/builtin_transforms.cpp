#include "plugin/bindings/c_api/builtin_transforms.h"

#include "plugin/compat/dispatch_state.h"
#include "plugin/compat/python.h"
#include "plugin/operators/fft/schemas.h"
#include "runtime/errors.h"

namespace keel::c_api {
namespace {

namespace python = compat::python;

using Ints = std::optional<c10::DimVector>;

at::Tensor transform(const Fft& fft, const at::Tensor& input, std::optional<std::int64_t> n,
                     std::int64_t dim, Norm norm) {
  return fft_1d(fft, input, n, dim, {norm});
}

at::Tensor transform(const Fft& fft, const at::Tensor& input, const Ints& shape, const Ints& dims,
                     Norm norm) {
  const auto lengths =
      shape ? c10::SymDimVector(shape->begin(), shape->end()) : c10::SymDimVector();
  return fft_nd(fft, input, shape ? at::OptionalSymIntArrayRef(lengths) : std::nullopt,
                dims ? at::OptionalIntArrayRef(*dims) : std::nullopt, {norm});
}

/// `Lengths` and `Dims` are as in the operator's schema.
template <typename Lengths, typename Dims>
python::Object* call(const void* fft, std::span<python::Object* const> arguments) {
  at::Tensor input;
  Lengths lengths;
  Dims dims{};
  Norm norm;
  const bool is_plain = arguments.size() == 4 && python::read(arguments[0], input) &&
                        compat::goes_straight_to_backend(input) &&
                        python::read(arguments[1], lengths) && python::read(arguments[2], dims) &&
                        python::read(arguments[3], norm);
  if (!is_plain) return python::none();
  return python::call_without_gil(
      [&] { return transform(*static_cast<const Fft*>(fft), input, lengths, dims, norm); });
}

}  // namespace

void* make_builtin_transform(std::string_view name) {
  const Fft* const fft = find_fft(name);
  if (fft == nullptr) throw InvalidArgument("There is no transform named ", name, '.');
  python::Function function = call<std::optional<std::int64_t>, std::int64_t>;
  if (name.ends_with('2')) function = call<Ints, c10::DimVector>;
  if (name.ends_with('n')) function = call<Ints, Ints>;
  return python::make_function(fft->name.c_str(), function, fft);
}

}  // namespace keel::c_api

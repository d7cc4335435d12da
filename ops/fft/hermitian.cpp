#include "ops/fft/hermitian.h"

#include "ops/jit/plain_kernel.h"
#include "runtime/errors.h"
#include "runtime/units.h"

namespace keel {

std::string HermitianKernelSpec::name() const { return concat("hermitian_", to_string(precision)); }

Kernel HermitianKernelSpec::build(Target /*target*/) const {
  return make_plain_kernel<Params>(
      {.name = name(),
       .definitions = R"(#include "ops/fft/device/hermitian_kernel.cuh")",
       .entry = concat("HermitianKernel<", to_string(precision), ", ",
                       to_string(working_precision(precision)), '>'),
       .config = *this},
      [](const Params& params) { return params.blocks; });
}

Program plan_hermitian(const PlanKey& c2r, bool copies) {
  using Params = HermitianParams;
  const auto from_last = [&](std::size_t place) -> unsigned {
    return place < c2r.lengths.size() ? c2r.lengths[c2r.lengths.size() - 1 - place] : 1;
  };
  Params params{};
  params.planes = Divisor(from_last(2));
  params.rows = Divisor(from_last(1));
  params.bins = Divisor(from_last(0) / 2 + 1);
  params.edges_per_row = Divisor(2 - from_last(0) % 2);
  const Divisor per_row = copies ? params.bins : params.edges_per_row;
  params.count = c2r.batch * from_last(2) * from_last(1) * per_row.value();
  params.blocks = divide_up(params.count, copies ? Params::kValuesPerBlock : Params::kThreads);

  Program program{.key = {Engine::keel}};
  const HermitianKernelSpec spec{c2r.precision};
  const Binding spectra{&params.spectra, Buffer::output};
  if (copies) {
    program.add(spec, params, {{&params.source, Buffer::input}, spectra});
  } else {
    program.add(spec, params, {spectra});
  }
  return program;
}

}  // namespace keel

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
      [](const Params& params) { return divide_up(params.edges, Params::kThreads); });
}

Program plan_hermitian(const PlanKey& c2r) {
  const auto from_last = [&](std::size_t place) -> std::size_t {
    return place < c2r.lengths.size() ? c2r.lengths[c2r.lengths.size() - 1 - place] : 1;
  };
  HermitianParams params{};
  params.planes = from_last(2);
  params.rows = from_last(1);
  params.bins = from_last(0) / 2 + 1;
  params.edges_per_row = 2 - from_last(0) % 2;
  params.edges = c2r.batch * params.planes * params.rows * params.edges_per_row;
  Program program{.key = {Engine::keel}};
  program.add(HermitianKernelSpec{c2r.precision}, params, {{&params.spectra, Buffer::output}});
  return program;
}

}  // namespace keel

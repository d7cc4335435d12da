#include "tests/support/kernel_emulator.h"

#include <array>
#include <map>
#include <utility>
#include <vector>

#define KEEL_FIXED
#define KEEL_INLINE inline
#define KEEL_LAMBDA
#define KEEL_UNROLL
#define KEEL_BUTTERFLY(radix, values) emulator::any_butterfly(radix, values)
#define KEEL_PREFETCH(address) [[maybe_unused]] const volatile char touched = *(address)

#include "ops/kernels/butterfly.cuh"
#include "ops/kernels/step.cuh"

namespace keel::emulator {

template <typename Real>
void any_butterfly(unsigned radix, Complex<Real>* values) {
  static constexpr auto kButterflies = []<int... Less>(std::integer_sequence<int, Less...>) {
    return std::array{&butterfly<Less + 1, Real>...};
  }
  (std::make_integer_sequence<int, kLargestRadix>());
  kButterflies.at(radix - 1)(values);
}

}  // namespace keel::emulator

#include "ops/kernels/step_runner.cuh"
#include "ops/passes/pass_arguments.h"
#include "ops/passes/tables.h"
#include "runtime/units.h"

namespace keel::emulator {
namespace {

struct Current {
  static inline Step step;
};

/// The even numbers are the steps' reads, and the odd ones their writes.
bool waits_before(const Pass& pass, std::size_t move) {
  const Step& step = pass.steps[move / 2];
  return move % 2 == 0 ? step.waits_to_read() : step.waits_to_write();
}

template <typename Input, typename Output, typename Real>
void run_pass(const Pass& pass, const Launch& launch, std::size_t index, ThreadOrder order) {
  constexpr Real kNan = std::numeric_limits<Real>::quiet_NaN();
  const std::vector<Complex<Real>> tables = make_tables<Real>(pass);
  Addressing addressing = addressing_of(launch, index);
  addressing.blocks_ahead = 1;
  const Gains<Real> gains = gains_of<Real>(launch, index);
  std::vector<std::vector<Complex<Real>>> registers(pass.threads);
  for (unsigned block = 0; block < divide_up(addressing.lanes, pass.lanes()); ++block) {
    std::vector<Complex<Real>> shared(pass.shared_values, {kNan, kNan});
    for (std::size_t first = 0, last = 1; first < 2 * pass.steps.size(); first = last++) {
      while (last < 2 * pass.steps.size() && !waits_before(pass, last)) ++last;
      for (unsigned turn = 0; turn < pass.threads; ++turn) {
        const unsigned thread = order == ThreadOrder::rising ? turn : pass.threads - 1 - turn;
        for (std::size_t move = first; move < last; ++move) {
          Current::step = pass.steps[move / 2];
          if (move % 2 == 0) registers[thread].assign(Current::step.values(), {kNan, kNan});
          const StepRunner<Current, Input, Output, Real> runner{
              addressing, gains, tables.data(), shared.data(), registers[thread].data(),
              block,      thread};
          move % 2 == 0 ? runner.read() : runner.write();
        }
      }
    }
  }
}

}  // namespace

void run(const Launch& launch, std::size_t shared_bytes, ThreadOrder order) {
  static std::map<std::pair<std::string, std::size_t>, Pass> designs;
  for (std::size_t i = 0; i < launch.schedule->shapes.size(); ++i) {
    const PassShape& shape = launch.schedule->shapes[i];
    const Pass& pass =
        designs.try_emplace({to_string(shape), shared_bytes}, shape, shared_bytes).first->second;
    const bool short_input = real_size(shape.input.precision) == sizeof(Short);
    const bool short_output = real_size(shape.output.precision) == sizeof(Short);
    auto* kernel = short_output ? run_pass<float, Short, float> : run_pass<float, float, float>;
    if (short_input)
      kernel = short_output ? run_pass<Short, Short, float> : run_pass<Short, float, float>;
    if (shape.precision() == Precision::float64) kernel = run_pass<double, double, double>;
    kernel(pass, launch, i, order);
  }
}

}  // namespace keel::emulator

#include "tests/support/kernel_emulator.h"

#include <array>
#include <map>
#include <utility>
#include <vector>

#define KEEL_FIXED
#define KEEL_INLINE inline
#define KEEL_LAMBDA
#define KEEL_UNROLL
#define KEEL_UNROLL_SOME
#define KEEL_ROLLED
#define KEEL_BUTTERFLY(radix, values) emulator::any_butterfly(radix, values)
#define KEEL_PREFETCH(address) [[maybe_unused]] const volatile char touched = *(address)

#include "ops/kernels/butterfly.cuh"
#include "ops/kernels/step.cuh"

namespace keel {

using std::fma;
using std::pow;
using std::sqrt;

template <typename Real>
Real rsqrt(Real value) {
  return 1 / sqrt(value);
}

}  // namespace keel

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

/// So few that a short row is shared among several blocks, each with several rounds.
constexpr unsigned kRunningBlocks = 4;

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
  const unsigned blocks = share_among_blocks(addressing, pass, kRunningBlocks);
  const std::size_t moves = 2 * pass.steps.size();
  const std::size_t all_moves =
      moves * (adds_frames(pass.shape.role) ? addressing.cutting.rounds : 1);
  std::vector<std::vector<Complex<Real>>> registers(pass.threads);
  for (unsigned block = 0; block < blocks; ++block) {
    std::vector<Complex<Real>> shared(pass.shared_values, {kNan, kNan});
    std::vector<bool> has_ended(pass.threads);
    for (std::size_t first = 0, last = 1; first < all_moves; first = last++) {
      while (last < all_moves && !waits_before(pass, last % moves)) ++last;
      for (unsigned turn = 0; turn < pass.threads; ++turn) {
        const unsigned thread = order == ThreadOrder::rising ? turn : pass.threads - 1 - turn;
        for (std::size_t move = first; move < last && !has_ended[thread]; ++move) {
          Current::step = pass.steps[move % moves / 2];
          if (move % 2 == 0) registers[thread].assign(Current::step.values(), {kNan, kNan});
          const StepRunner<Current, Input, Output, Real> runner{
              addressing,
              gains,
              tables.data(),
              shared.data(),
              registers[thread].data(),
              block,
              thread,
              static_cast<unsigned>(move / moves)};
          move % 2 == 0 ? runner.read() : runner.write();
          has_ended[thread] = move % 2 == 1 && runner.ends_early();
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

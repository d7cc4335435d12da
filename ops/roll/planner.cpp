#include "ops/roll/planner.h"

#include <algorithm>
#include <limits>
#include <span>

#include "ops/jit/plain_kernel.h"
#include "runtime/errors.h"
#include "runtime/units.h"

namespace keel {
namespace {

using Dimension = RollProblem::Dimension;

constexpr int kMaxWordBytes = 16;

/// A dimension that is not rolled becomes part of the next, if it steps evenly into that.
std::vector<Dimension> merged(std::span<const Dimension> dimensions) {
  std::vector<Dimension> kept;
  for (const Dimension& next : dimensions) {
    if (next.size == 1) continue;
    Dimension* const last = kept.empty() ? nullptr : &kept.back();
    if (last != nullptr && last->shift == 0 &&
        next.input_stride == last->size * last->input_stride) {
      last->shift = next.shift * last->size;
      last->size *= next.size;
    } else {
      kept.push_back(next);
    }
  }
  return kept;
}

/// Makes each two neighbouring words one, if all such pairs are aligned and stay together.
bool pair_words(std::span<Dimension> dimensions) {
  if (dimensions.empty()) return false;
  Dimension& row = dimensions.front();
  const auto has_even_stride = [](const Dimension& each) { return each.input_stride % 2 == 0; };
  if (row.input_stride != 1 || row.size % 2 != 0 || row.shift % 2 != 0 ||
      !std::ranges::all_of(dimensions.subspan(1), has_even_stride)) {
    return false;
  }
  row.size /= 2;
  row.shift /= 2;
  for (Dimension& outer : dimensions.subspan(1)) outer.input_stride /= 2;
  return true;
}

}  // namespace

std::string RollKernelSpec::name() const { return concat("roll_", word_bytes, "_bytes"); }

Kernel RollKernelSpec::build(Target /*target*/) const {
  return make_plain_kernel<Params>(
      {.name = name(),
       .definitions = R"(#include "ops/roll/kernel.cuh")",
       .entry = concat("RollKernel<", word_bytes, '>'),
       .config = *this},
      [](const Params& params) {
        return divide_up(params.words, std::size_t{Params::kThreads} * Params::kWordsPerThread);
      });
}

Planned<Program> plan_roll(const RollProblem& problem) {
  std::vector<Dimension> dimensions = merged(problem.dimensions);
  if (dimensions.size() > RollParams::kMaxRank) return Unsupported{"it has too many dimensions"};
  int word_bytes = problem.element_bytes;
  if (problem.input % word_bytes != 0) return Unsupported{"its elements are not aligned"};
  while (word_bytes < kMaxWordBytes && problem.input % (2UL * word_bytes) == 0 &&
         pair_words(dimensions)) {
    word_bytes *= 2;
  }

  RollParams params{};
  std::int64_t words = 1;
  for (const auto& [size, shift, input_stride] : dimensions) {
    words *= size;
    if (words > std::numeric_limits<int>::max()) return Unsupported{"it is too large to index"};
    params.dimensions[params.rank++] = {Divisor(static_cast<unsigned>(size)),
                                        static_cast<unsigned>((size - shift) % size), input_stride};
  }
  params.words = static_cast<unsigned>(words);

  Program program{.key = {Engine::keel}, .reason = "one pass rolls all the dimensions"};
  program.add(RollKernelSpec{word_bytes}, params,
              {{&params.input, Buffer::input}, {&params.output, Buffer::output}});
  return program;
}

}  // namespace keel

#include "ops/fft/general_block.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "ops/fft/cost_model.h"
#include "runtime/units.h"

namespace keel {
namespace {

constexpr unsigned kMinThreads = 128;
constexpr unsigned kValuesPerThread = 16;

/// One digit of an index, and what each step of it adds to an address and to an item.
struct Digit {
  unsigned size = 1;
  unsigned address = 0;
  unsigned item = 0;
};

/// `digits` start with the least significant. Those that are missing before the last have one
/// value.
template <typename Split>
DigitSplitter split_by(std::vector<Digit> digits, const Split& set_weights) {
  digits.insert(digits.end() - 1, kMaxRadices - digits.size(), Digit{});
  DigitSplitter splitter{};
  Digit previous{0};
  unsigned place_value = 1;
  for (int i = 0; i < kMaxRadices; previous = digits[i++]) {
    if (i > 0) splitter.reciprocals[i - 1] = DigitSplitter::reciprocal(place_value);
    place_value *= digits[i].size;
    // These may wrap around, as their sum then does too.
    set_weights(i, digits[i].address - previous.size * previous.address,
                digits[i].item - previous.size * previous.item);
  }
  return splitter;
}

class LayoutBuilder {
 public:
  LayoutBuilder(const PassShape& shape, unsigned ffts) : ffts_(ffts), points_(shape.points(0)) {
    unsigned pitch = points_;
    for (const unsigned radix : shape.radices[0]) {
      if (radix != 0) digits_.push_back({radix, pitch /= radix});
    }
    // Neighbouring threads mostly differ in the first digit, or else in their line.
    const unsigned period = digits_[0].address;
    digits_[0].address |= 1;
    nyquist_ = digits_[0].size * digits_[0].address;
    fft_pitch = (nyquist_ + 1) | 1;
    layout.natural = {DigitSplitter::reciprocal(period), digits_[0].address - period};
    layout.results = layout.bins = order_of(digits_);
  }

  void add(const Stage& stage) {
    if (stage.op == StageOp::gather) return;
    if (!stage.is_pairwise()) add_butterflies(stage);
    if (stage.op == StageOp::butterfly) return;
    add_pointwise(stage);
    if (stage.op == StageOp::c2r_pre || stage.op == StageOp::r2c_post) return;
    is_inverse_ = true;
    layout.results = order_of({digits_.rbegin(), digits_.rend()});
    if (!stage.has_two_butterflies()) return;
    Stage first = stage;
    first.sub_length = 1;
    first.twiddles = {};
    add_butterflies(first);
  }

  GeneralLayout layout{};
  unsigned fft_pitch = 0;

 private:
  PointOrder order_of(const std::vector<Digit>& digits) const {
    PointOrder order{.digits = {}, .weights = {}, .points = points_, .nyquist = nyquist_};
    order.digits = split_by(
        digits, [&](int i, unsigned address, unsigned /*item*/) { order.weights[i] = address; });
    return order;
  }

  /// A forward FFT takes the digits from the first, and an inverse one from the last. A butterfly's
  /// twiddle depends on those that it has done.
  void add_butterflies(const Stage& stage) {
    const std::size_t own = is_inverse_ ? --next_ : next_++;
    std::vector<Digit> others = digits_;
    unsigned done = 1;
    for (std::size_t i = is_inverse_ ? others.size() - 1 : 0; i != own; is_inverse_ ? --i : ++i) {
      others[i].item = std::exchange(done, done * others[i].size);
    }
    others.erase(others.begin() + static_cast<std::ptrdiff_t>(own));
    if (own == 0) std::ranges::reverse(others);
    GeneralStage& added = append(StageOp::butterfly, stage, std::move(others));
    added.is_twiddled = stage.is_twiddled();
    added.stride = digits_[own].address;
  }

  void add_pointwise(const Stage& stage) {
    if (stage.is_spectral()) layout.spectral_stage = layout.stage_count;
    GeneralStage& added =
        append(stage.op, stage, {{stage.is_pairwise() ? stage.items() : points_, 0, 1}});
    added.twiddles = {.start = stage.factors};
  }

  /// `digits` are those of a task within its line.
  GeneralStage& append(StageOp op, const Stage& stage, std::vector<Digit> digits) {
    GeneralStage& added = layout.stages[layout.stage_count++];
    added.op = op;
    added.radix = stage.radix;
    added.sub_length = stage.sub_length;
    added.twiddles = stage.twiddles;
    digits.push_back({ffts_, fft_pitch});
    added.tasks = 1;
    for (const Digit& digit : digits) added.tasks *= digit.size;
    added.digits = split_by(digits, [&](int i, unsigned address, unsigned item) {
      added.address[i] = address;
      added.item[i] = item;
    });
    return added;
  }

  const unsigned ffts_;
  const unsigned points_;
  std::vector<Digit> digits_;  ///< Of a point's index, from the most significant.
  unsigned nyquist_ = 0;
  std::size_t next_ = 0;
  bool is_inverse_ = false;
};

/// `stage` is the one that a specialized kernel would load or store in.
GeneralIo io_for(const Stage& stage, const StageIo& io, const Access& access, unsigned threads) {
  const unsigned points = stage.points + (stage.is_pairwise() ? 1 : 0);
  const unsigned items = stage.is_pairwise() ? points : stage.items();
  const unsigned ffts = stage.ffts_per_block;
  const bool is_across = access.innermost == Innermost::batch;
  return {.side_by_side = Divisor(is_across ? ffts : access.interleaved),
          .ranks = Divisor(threads / ffts),
          .items = Divisor(items),
          .points = points,
          .padding = io.last_point >= points ? points : (io.last_point / items + 1) * items};
}

}  // namespace

unsigned general_ffts_per_block(const PassShape& shape, std::size_t shared_bytes) {
  const unsigned usual = usual_ffts_per_block(shape, shared_bytes);
  if (shape.is_batch_innermost()) return usual;
  // Two threads for each line at least, so that a warp's accesses share sectors.
  const unsigned ffts = std::min(kMinThreads * kValuesPerThread / shape.points(0), kMinThreads / 2);
  const unsigned multiple = shape.fft_multiple();
  return std::max(1U, std::bit_floor(ffts / multiple)) * multiple;
}

GeneralBlock lay_out_general_block(const PassShape& shape, std::vector<Stage>& stages,
                                   unsigned ffts) {
  LayoutBuilder builder(shape, ffts);
  GeneralLayout& layout = builder.layout;
  const auto busy = static_cast<unsigned>(divide_up(ffts * shape.points(0), kValuesPerThread));
  layout.threads = std::clamp(std::bit_ceil(std::max(busy, ffts)), kMinThreads, kMaxGeneralThreads);
  for (Stage& stage : stages) {
    builder.add(stage);
    stage.ffts_per_block = ffts;
    stage.threads_per_line = layout.threads / ffts;
    stage.fft_pitch = builder.fft_pitch;
  }
  if (!shape.fusion.spectral) layout.spectral_stage = layout.stage_count;
  layout.first_stage = stages.front();
  layout.last_stage = stages.back();
  layout.input = shape.input.precision;
  layout.output = shape.output.precision;
  layout.load = io_for(stages.front(), stages.front().in, shape.input, layout.threads);
  layout.store = io_for(stages.back(), stages.back().out, shape.output, layout.threads);
  layout.columns = ffts * builder.fft_pitch;
  // Each value has room for two columns.
  return {layout, layout.columns + static_cast<unsigned>(divide_up(ffts, 2))};
}

}  // namespace keel

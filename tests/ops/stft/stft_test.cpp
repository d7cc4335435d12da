#include "ops/stft/planner.h"

#include "tests/support/block_limits.h"
#include "tests/support/emulated_rows.h"

namespace keel::emulator {
namespace {

constexpr double kFrameScale = 0.03;
constexpr double kEps = 0.25;

/// A random problem, and its definitions in double precision.
class StftTest : public testing::Test {
 protected:
  void draw(StftMode mode, Kind kind, std::int64_t frame_length) {
    length = frame_length;
    const Precision precision = dice.precision();
    problem = {.mode = mode,
               .kind = kind,
               .input = precision,
               .output = mode == StftMode::spectrogram ? working_precision(precision) : precision,
               .eps = kEps,
               .hop = dice.among({std::int64_t{1}, length / 4 + 1, length, length + 3}),
               .before = dice.flip() ? length / 2 : 0,
               .padding = static_cast<PadMode>(dice.between(0, 3))};
    if (mode != StftMode::analysis && mode != StftMode::synthesis)
      problem.power = dice.among({2.0, 1.0, 0.6});
    rows = dice.between(1, 3);
    frames = dice.between(2, dice.flip() ? 5 : 70);
    samples =
        (frames - 1) * problem.hop + length + dice.between(0, problem.hop - 1) - 2 * problem.before;
    if (samples <= problem.before) problem.padding = PadMode::constant;
    bins = is_onesided(kind) ? length / 2 + 1 : length;
    window = filled(rows_of(1, length, working_precision(precision), true), dice.random);
    weights = window.elements();
    roots.resize(length);
    for (std::int64_t k = 0; k < length; ++k)
      roots[k] = std::polar(1.0L, -2 * std::numbers::pi_v<long double> * k / length);
  }

  bool is_real() const { return problem.kind != Kind::c2c; }
  Array signal() {
    return filled(rows_of(rows, samples, problem.input, is_real(), 1), dice.random);
  }

  /// The sample that a place in the padded row copies, or -1.
  std::int64_t origin_of(std::int64_t place) const {
    const std::int64_t i = place - problem.before;
    if (i >= 0 && i < samples) return i;
    if (problem.padding == PadMode::reflect) return i < 0 ? -i : 2 * samples - 2 - i;
    if (problem.padding == PadMode::replicate) return i < 0 ? 0 : samples - 1;
    return problem.padding == PadMode::circular ? (i + samples) % samples : -1;
  }

  std::vector<Exact> analysed(const std::vector<Exact>& values) const {
    std::vector<Exact> spectra;
    for (std::int64_t fft = 0; fft < rows * frames; ++fft) {
      std::vector<Exact> frame(length);
      for (std::int64_t j = 0; j < length; ++j) {
        const std::int64_t i = origin_of(fft % frames * problem.hop + j);
        if (i >= 0) frame[j] = values[fft / frames * samples + i] * weights[j] * kFrameScale;
      }
      frame = exact_transform(frame.data(), 1, roots);
      spectra.insert(spectra.end(), frame.begin(), frame.begin() + bins);
    }
    return spectra;
  }

  /// The adjoint of that, but for its padding: the rows, and then their margins.
  std::pair<std::vector<Exact>, std::vector<Exact>> synthesised(
      const std::vector<Exact>& spectra) const {
    std::vector<Exact> sums(rows * samples);
    std::vector<Exact> margins(rows * 2 * problem.before);
    for (std::int64_t fft = 0; fft < rows * frames; ++fft) {
      std::vector<Exact> frame(length);
      for (std::int64_t k = 0; k < bins; ++k) frame[k] = std::conj(spectra[fft * bins + k]);
      frame = exact_transform(frame.data(), 1, roots);
      for (std::int64_t j = 0; j < length; ++j) {
        const std::int64_t i = fft % frames * problem.hop + j - problem.before;
        const std::int64_t margin =
            (fft / frames * 2 + 1) * problem.before + (i < 0 ? i : i - samples);
        Exact& sum = i >= 0 && i < samples ? sums[fft / frames * samples + i] : margins[margin];
        sum += (is_real() ? frame[j].real() : std::conj(frame[j])) * weights[j] * kFrameScale;
      }
    }
    return {sums, margins};
  }

  std::vector<Exact> launch(Array& input, const Array& output, StftOperands operands = {}) {
    const bool reads_bins = problem.mode == StftMode::synthesis;
    const bool writes_bins = !writes_signal(problem.mode);
    problem.dimensions = {
        {length, reads_bins ? bins : samples, writes_bins ? bins : samples, 1, 1, 1},
        {0, frames, frames, reads_bins ? bins : 0, writes_bins ? bins : 0, bins},
        {0, rows, rows, reads_bins ? frames * bins : samples + 1,
         writes_bins ? frames * bins : samples, frames * bins}};
    problem.scaling = {reads_bins, kFrameScale, reads_bins ? 0.5 : 1};
    operands.window = window.data();
    return checked_run(*plan_stft(problem, 99_KiB), input, output, 99_KiB, operands.in_order());
  }

  void expect_synthesis(Array& input, const std::vector<Exact>& spectra, const void* gradient) {
    const Precision working = working_precision(problem.output);
    Array margins =
        rows_of(rows, std::max<std::int64_t>(1, 2 * problem.before), working, is_real());
    const bool has_margins = problem.before > 0 && dice.flip();
    const auto got =
        launch(input, rows_of(rows, samples, problem.output, is_real()),
               {.gradient = gradient, .margins = has_margins ? margins.data() : nullptr});
    const auto [sums, wanted_margins] = synthesised(spectra);
    EXPECT_TRUE(agree(got, sums, problem.output));
    EXPECT_TRUE(!has_margins || agree(margins.elements(), wanted_margins, working));
  }

  std::int64_t any_length() { return dice.among({1, 2, 4, 15, 37, 64, 200}); }

  Dice dice;
  StftProblem problem;
  std::int64_t length = 0;
  std::int64_t rows = 0;
  std::int64_t frames = 0;
  std::int64_t samples = 0;
  std::int64_t bins = 0;
  Array window = rows_of(1, 1, Precision::float32, true);
  std::vector<Exact> weights;
  std::vector<Exact> roots;
};

TEST_F(StftTest, AnalysisPadsFramesAndWindows) {
  for (int round = 0; round < 100; ++round) {
    const StftMode mode = round % 2 == 0 ? StftMode::analysis : StftMode::spectrogram;
    draw(mode, dice.among({Kind::r2c, Kind::r2c_twosided, Kind::c2c}), any_length());
    Array input = signal();
    std::vector<Exact> wanted = analysed(input.elements());
    if (mode == StftMode::spectrogram) {
      for (Exact& bin : wanted) bin = std::pow(std::norm(bin) + kEps, problem.power / 2);
    }
    const Array output =
        rows_of(rows * frames, bins, problem.output, mode == StftMode::spectrogram);
    EXPECT_TRUE(agree(launch(input, output), wanted, problem.output)) << round;
  }
}

TEST_F(StftTest, SynthesisWritesEachSumOnce) {
  for (int round = 0; round < 100; ++round) {
    SCOPED_TRACE(round);
    draw(StftMode::synthesis, dice.among({Kind::c2r, Kind::c2r_twosided, Kind::c2c}), any_length());
    Array spectra = filled(rows_of(rows * frames, bins, problem.input, false), dice.random);
    expect_synthesis(spectra, spectra.elements(), nullptr);
  }
}

TEST_F(StftTest, ASpectrogramsGradientIsAnAnalysisAndASynthesisInOneKernel) {
  for (int round = 0; round < 50; ++round) {
    SCOPED_TRACE(round);
    draw(StftMode::spectrogram_gradient, Kind::r2c, dice.among({4, 30, 64, 200}));
    Array input = signal();
    Array gradient =
        filled(rows_of(rows * frames, bins, working_precision(problem.input), true), dice.random);
    std::vector<Exact> spectra = analysed(input.elements());
    const std::vector<Exact> given = gradient.elements();
    for (std::size_t i = 0; i < spectra.size(); ++i) {
      spectra[i] *=
          given[i] * problem.power * std::pow(std::norm(spectra[i]) + kEps, problem.power / 2 - 1);
    }
    expect_synthesis(input, spectra, gradient.data());
  }
}

TEST_F(StftTest, TheKernelDependsOnNeitherTheClipNorItsPadding) {
  const auto key_for = [](std::int64_t count, PadMode padding) {
    const std::int64_t frame_count = count / 160 + 1;
    const StftProblem clip{
        .hop = 160,
        .before = 200,
        .padding = padding,
        .dimensions = {{400, count, 201, 1, 1}, {0, frame_count, frame_count, 0, 201}}};
    return plan_stft(clip, 227_KiB)->key;
  };
  for (std::int64_t count = 1; count < 500'000; count += 999) {
    EXPECT_EQ(key_for(count, PadMode::constant), key_for(480'000, PadMode::reflect));
  }
}

PassShape synthesis_shape(Kind kind, int length, int hop, const Access& spectra = {}) {
  return StftKernelSpec(StftMode::synthesis, {kind, {length, 0}, spectra}, PowerMode::square, hop)
      .shape;
}

TEST_F(StftTest, ABlockThatAddsFramesHasRoomForItsSums) {
  for (const std::size_t shared_bytes : {99_KiB, 227_KiB}) {
    for (const int n_fft : {2, 30, 37, 400, 2048, 4099, 8192, 12000, 16384, 24576}) {
      for (const int hop : {1, n_fft / 4 + 1, n_fft}) {
        for (const Kind kind : {Kind::c2r, Kind::c2c}) {
          const Access spectra{Precision::float32,
                               hop == 1 ? Innermost::batch : Innermost::first_axis};
          const PassShape shape = synthesis_shape(kind, n_fft, hop, spectra);
          if (shape.max_ffts_per_block(shared_bytes) > 0) {
            expect_fits(BlockConfig(shape, shared_bytes), shared_bytes);
          }
        }
      }
    }
  }
}

TEST_F(StftTest, AnIterationAddsSeveralFramesEvenIfTheyAreLong) {
  const auto frames_per_iteration = [](int n_fft, int hop) {
    return BlockConfig(synthesis_shape(Kind::c2r, n_fft, hop), 227_KiB).ffts_per_block();
  };
  EXPECT_EQ(frames_per_iteration(2048, 512), 4);
  EXPECT_EQ(frames_per_iteration(4096, 1024), 2);
  EXPECT_EQ(frames_per_iteration(4096, 4096), 1);
}

TEST(StftBlockTest, ManyShortFramesFitAGeneralKernelOnAGpuWithLittleSharedMemory) {
  const Access wide{Precision::float64};
  for (const auto& [n_fft, hop] : {std::pair(240, 3), {476, 7}, {920, 14}, {936, 234}}) {
    const StftKernelSpec spec(StftMode::synthesis, {Kind::c2r, {n_fft, 0}, wide, wide},
                              PowerMode::square, hop);
    expect_fits(BlockConfig(spec.shape, 99_KiB), 99_KiB);
  }
}

}  // namespace
}  // namespace keel::emulator

#include "ops/passes/framing.h"

#include "tests/support/emulated_rows.h"

namespace keel::emulator {
namespace {

constexpr double kFrameScale = 0.03;
constexpr double kEps = 0.25;

/// A random problem, and its definitions in double precision.
class FramingTest : public testing::Test {
 protected:
  void draw(Role role, Kind kind, std::int64_t frame_length) {
    length = frame_length;
    const Precision precision = dice.precision();
    framing = {role,
               kind,
               precision,
               role == Role::spectrogram ? working_precision(precision) : precision,
               2,
               false,
               dice.among({std::int64_t{1}, length / 4 + 1, length, length + 3}),
               dice.flip() ? length / 2 : 0,
               static_cast<PadMode>(dice.between(0, 3)),
               {}};
    if (role != Role::analysis && role != Role::synthesis)
      framing.power = dice.among({2.0, 1.0, 0.6});
    rows = dice.between(1, 3);
    frames = dice.between(2, dice.flip() ? 5 : 70);
    samples =
        (frames - 1) * framing.hop + length + dice.between(0, framing.hop - 1) - 2 * framing.before;
    if (samples <= framing.before) framing.padding = PadMode::constant;
    bins = is_one_sided(kind) ? length / 2 + 1 : length;
    window = filled(rows_of(1, length, working_precision(precision), true), dice.random);
    weights = window.elements();
    roots.resize(length);
    for (std::int64_t k = 0; k < length; ++k)
      roots[k] = std::polar(1.0L, -2 * std::numbers::pi_v<long double> * k / length);
  }

  bool is_real() const { return framing.kind != Kind::complex_to_complex; }
  Array signal() {
    return filled(rows_of(rows, samples, framing.input, is_real(), 1), dice.random);
  }

  /// The sample that a place in the padded row copies, or -1.
  std::int64_t origin_of(std::int64_t place) const {
    const std::int64_t i = place - framing.before;
    if (i >= 0 && i < samples) return i;
    if (framing.padding == PadMode::reflect) return i < 0 ? -i : 2 * samples - 2 - i;
    if (framing.padding == PadMode::replicate) return i < 0 ? 0 : samples - 1;
    return framing.padding == PadMode::circular ? (i + samples) % samples : -1;
  }

  std::vector<Exact> analysed(const std::vector<Exact>& values) const {
    std::vector<Exact> spectra;
    for (std::int64_t lane = 0; lane < rows * frames; ++lane) {
      std::vector<Exact> frame(length);
      for (std::int64_t j = 0; j < length; ++j) {
        const std::int64_t i = origin_of(lane % frames * framing.hop + j);
        if (i >= 0) frame[j] = values[lane / frames * samples + i] * weights[j] * kFrameScale;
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
    std::vector<Exact> margins(rows * 2 * framing.before);
    for (std::int64_t lane = 0; lane < rows * frames; ++lane) {
      std::vector<Exact> frame(length);
      for (std::int64_t k = 0; k < bins; ++k) frame[k] = std::conj(spectra[lane * bins + k]);
      frame = exact_transform(frame.data(), 1, roots);
      for (std::int64_t j = 0; j < length; ++j) {
        const std::int64_t i = lane % frames * framing.hop + j - framing.before;
        const std::int64_t margin =
            (lane / frames * 2 + 1) * framing.before + (i < 0 ? i : i - samples);
        Exact& sum = i >= 0 && i < samples ? sums[lane / frames * samples + i] : margins[margin];
        sum += (is_real() ? frame[j].real() : std::conj(frame[j])) * weights[j] * kFrameScale;
      }
    }
    return {sums, margins};
  }

  std::vector<Exact> launch(Array& input, const Array& output, Extras extras = {}) {
    const bool reads_bins = framing.role == Role::synthesis;
    const bool writes_bins = !adds_frames(framing.role);
    framing.dimensions = {
        {length, reads_bins ? bins : samples, writes_bins ? bins : samples, 1, 1, 1},
        {0, frames, frames, reads_bins ? bins : 0, writes_bins ? bins : 0, bins},
        {0, rows, rows, reads_bins ? frames * bins : samples + 1,
         writes_bins ? frames * bins : samples, frames * bins}};
    const Schedule schedule = schedule_frames(framing, 99_KiB).value();
    extras.window = window.data();
    extras.power = framing.power;
    extras.eps = kEps;
    return checked_run({.inverse = reads_bins,
                        .schedule = &schedule,
                        .scale = kFrameScale,
                        .interior_gain = reads_bins ? 0.5 : 1,
                        .extras = extras},
                       input, output, 99_KiB);
  }

  void expect_synthesis(Array& input, const std::vector<Exact>& spectra, const void* factors) {
    const Precision working = working_precision(framing.output);
    Array margins =
        rows_of(rows, std::max<std::int64_t>(1, 2 * framing.before), working, is_real());
    const bool has_margins = framing.before > 0 && dice.flip();
    const auto got =
        launch(input, rows_of(rows, samples, framing.output, is_real()),
               {.factors = factors, .margins = has_margins ? margins.data() : nullptr});
    const auto [sums, wanted_margins] = synthesised(spectra);
    EXPECT_TRUE(agree(got, sums, framing.output));
    EXPECT_TRUE(!has_margins || agree(margins.elements(), wanted_margins, working));
  }

  std::int64_t any_length() { return dice.among({1, 2, 4, 15, 37, 64, 200}); }

  Dice dice;
  Framing framing;
  std::int64_t length = 0;
  std::int64_t rows = 0;
  std::int64_t frames = 0;
  std::int64_t samples = 0;
  std::int64_t bins = 0;
  Array window = rows_of(1, 1, Precision::float32, true);
  std::vector<Exact> weights;
  std::vector<Exact> roots;
};

TEST_F(FramingTest, AnalysisPadsFramesAndWindows) {
  for (int round = 0; round < 100; ++round) {
    const Role role = round % 2 == 0 ? Role::analysis : Role::spectrogram;
    draw(role, dice.among({Kind::real_to_half, Kind::real_to_complex, Kind::complex_to_complex}),
         any_length());
    Array input = signal();
    std::vector<Exact> wanted = analysed(input.elements());
    if (role == Role::spectrogram) {
      for (Exact& bin : wanted) bin = std::pow(std::norm(bin) + kEps, framing.power / 2);
    }
    const Array output = rows_of(rows * frames, bins, framing.output, role == Role::spectrogram);
    EXPECT_TRUE(agree(launch(input, output), wanted, framing.output)) << round;
  }
}

TEST_F(FramingTest, SynthesisWritesEachSumOnce) {
  for (int round = 0; round < 100; ++round) {
    SCOPED_TRACE(round);
    draw(Role::synthesis,
         dice.among({Kind::half_to_real, Kind::complex_to_real, Kind::complex_to_complex}),
         any_length());
    Array spectra = filled(rows_of(rows * frames, bins, framing.input, false), dice.random);
    expect_synthesis(spectra, spectra.elements(), nullptr);
  }
}

TEST_F(FramingTest, ASpectrogramsGradientGoesThereAndBack) {
  for (int round = 0; round < 50; ++round) {
    SCOPED_TRACE(round);
    draw(Role::spectrogram_gradient, Kind::real_to_half, dice.among({4, 30, 64, 200}));
    Array input = signal();
    Array gradient =
        filled(rows_of(rows * frames, bins, working_precision(framing.input), true), dice.random);
    std::vector<Exact> spectra = analysed(input.elements());
    const std::vector<Exact> given = gradient.elements();
    for (std::size_t i = 0; i < spectra.size(); ++i) {
      spectra[i] *=
          given[i] * framing.power * std::pow(std::norm(spectra[i]) + kEps, framing.power / 2 - 1);
    }
    expect_synthesis(input, spectra, gradient.data());
  }
}

TEST_F(FramingTest, TheKernelDependsOnNeitherTheClipNorItsPadding) {
  const auto shape_for = [](std::int64_t count, PadMode padding) {
    const std::int64_t cuts = count / 160 + 1;
    const Framing clip{.hop = 160,
                       .before = 200,
                       .padding = padding,
                       .dimensions = {{400, count, 201, 1, 1}, {0, cuts, cuts, 0, 201}}};
    return schedule_frames(clip, 227_KiB).value().shapes;
  };
  for (std::int64_t count = 1; count < 500'000; count += 999) {
    EXPECT_EQ(shape_for(count, PadMode::constant), shape_for(480'000, PadMode::reflect));
  }
}

}  // namespace
}  // namespace keel::emulator

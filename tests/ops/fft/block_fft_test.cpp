// BlockFft with functors that no operator of Keel's has.
#include "ops/fft/addressing.h"
#include "ops/fft/schedule.h"
#include "runtime/errors.h"
#include "tests/support/emulated_device.h"
#include "tests/support/emulated_rows.h"
#include "tests/support/problems.h"

// Device code, which needs the definitions above.
#include "ops/fft/device/general_fft.cuh"
#include "ops/fft/device/strided.cuh"

namespace keel::emulator {
namespace {

/// A low-pass filter that is even in frequency, so that it keeps a real signal real.
double low_pass(std::int64_t bin, std::int64_t length) {
  return 1 / static_cast<double>(1 + std::min(bin, length - bin));
}

struct LowPass {
  int length;

  template <typename Body>
  void with_line(Position /*at*/, const Body& body) const {
    body(*this);
  }
  double read(unsigned bin) const { return low_pass(bin, length); }
  template <typename Real>
  Complex<Real> apply(Complex<Real> bin, double factor) const {
    return bin * factor;
  }
};

template <typename Config>
struct LowPassKernel {
  using Params = FftParams;
  using Value = Complex<double>;

  static void run(const Params& params, const Complex<double>* tables, Complex<double>* shared) {
    BlockFft<Config>{params, tables, shared}.run(
        StridedLoad<Config>{params}, LowPass{Config::constants()}, StridedStore<Config>{params});
  }
};

struct LowPassSpec {
  using Params = FftParams;
  static constexpr bool kHasGeneralVariant = true;

  std::string name() const { return "low_pass_" + to_string(shape); }
  Kernel build(Target target) const {
    return make_block_kernel<Params>(
        BlockConfig(shape, target),
        {name(), "", "LowPassKernel", {shape.lengths[0], concat(shape.lengths[0])}});
  }
  bool operator==(const LowPassSpec&) const = default;

  PassShape shape;
};

PassShape spectral_shape(Kind kind, int length) {
  const Access wide{Precision::float64};
  return {kind, {length, 0}, wide, wide, {.spectral = true}};
}

std::vector<Exact> low_passed(const std::vector<Exact>& rows, std::int64_t length) {
  const Dimension axis{length, length, length};
  std::vector<Exact> bins = exact_along(rows, axis, 1, /*inverse=*/false, false, 1, 1);
  for (std::int64_t i = 0; i < std::ssize(bins); ++i) {
    bins[i] *= low_pass(i % length, length) / static_cast<double>(length);
  }
  return exact_along(bins, axis, 1, /*inverse=*/true, false, 1, 1);
}

TEST(BlockFftTest, ASpectralFunctorActsBetweenAForwardAndAnInverseFft) {
  add_host_kernel("LowPassKernel", [](const Kernel& kernel, auto... others) {
    const bool is_general = kernel.source.variant == Variant::general;
    (is_general ? run_general<LowPassKernel, int, double, double, double>
                : run_typed<LowPassKernel, int, double, double, double>)(kernel, others...);
  });
  Dice dice;
  for (const Kind kind : {Kind::c2c, Kind::r2c_twosided, Kind::r2c}) {
    for (const int length : {1, 2, 4, 6, 15, 30, 64, 400, 1024, 2187, 4096}) {
      if (kind == Kind::r2c && (length < 4 || length % 2 == 1)) continue;
      const PassShape shape = spectral_shape(kind, length);
      Problem rows = dense_problem(Kind::c2c, {3, length}, {1});
      std::ranges::reverse(rows.dimensions);
      FftParams params = make_params(shape, rows.dimensions).value();
      params.scales = spectral_scales(shape, 1.0 / length);
      Program program = fused_program(shape, "");
      program.add(LowPassSpec{shape}, params,
                  {{&params.input.data, Buffer::input}, {&params.output.data, Buffer::output}});

      Array input = filled(rows_of(3, length, Precision::float64, reads_real(kind)), dice.random);
      const Array output = rows_of(3, length, Precision::float64, kind == Kind::r2c);
      EXPECT_TRUE(agree(checked_run(program, input, output, 227_KiB),
                        low_passed(input.elements(), length), Precision::float64))
          << to_string(shape);
    }
  }
}

TEST(BlockFftTest, NoBlockTakesASpectralFunctorThatItsAlgorithmHasNoPlaceFor) {
  EXPECT_EQ(spectral_shape(Kind::c2c, 37).max_ffts_per_block(227_KiB), 0);
  EXPECT_EQ(spectral_shape(Kind::r2c, 15).max_ffts_per_block(227_KiB), 0);
  EXPECT_EQ(spectral_shape(Kind::c2r, 64).max_ffts_per_block(227_KiB), 0);
}

TEST(BlockFftTest, ThePlannerSaysWhyASpectralFunctorHasNoPlace) {
  const auto reason = [](Problem problem) {
    problem.fusion.spectral = true;
    return std::string(schedule_passes(problem, 227_KiB).unsupported().reason);
  };
  EXPECT_TRUE(reason(dense_problem(Kind::c2c, {3, 37}, {1})).ends_with("large prime factor"));
  EXPECT_TRUE(reason(dense_problem(Kind::r2c, {3, 15}, {1})).ends_with("even length from 4"));
  EXPECT_TRUE(reason(dense_problem(Kind::c2r, {3, 64}, {1})).ends_with("start with a C2R"));
  EXPECT_TRUE(reason(dense_problem(Kind::c2c, {512, 512}, {0, 1})).ends_with("one dimension"));
  EXPECT_TRUE(
      reason(dense_problem(Kind::c2c, {3, 1 << 16}, {1})).starts_with("a line is too long"));
}

}  // namespace
}  // namespace keel::emulator

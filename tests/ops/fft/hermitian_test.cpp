#include "ops/fft/hermitian.h"

#include <complex>

#include "ops/fft/cufft_planner.h"
#include "runtime/units.h"
#include "tests/support/emulated_rows.h"

namespace keel::emulator {
namespace {

/// Where the conjugate of a one-sided spectrum's value belongs, if the spectrum holds that bin.
std::optional<std::int64_t> mirror_of(std::int64_t index, std::span<const std::int64_t> lengths) {
  const std::int64_t bins = lengths.back() / 2 + 1;
  std::int64_t mirror = index % bins;
  if (2 * mirror % lengths.back() != 0) return std::nullopt;
  std::int64_t stride = bins;
  for (auto length = lengths.rbegin() + 1; length != lengths.rend(); ++length) {
    mirror += (*length - index / stride % *length) % *length * stride;
    stride *= *length;
  }
  return mirror + index / stride * stride;
}

template <typename Real>
void check_random_spectra(Precision precision) {
  Dice dice;
  for (int round = 0; round < 100; ++round) {
    std::vector<std::int64_t> lengths(dice.between(1, kMaxCufftDimensions));
    const std::int64_t batch = dice.between(1, 12);
    std::int64_t count = batch;
    for (std::int64_t& length : lengths) count *= length = dice.between(1, 9);
    std::vector<std::complex<Real>> given(count / lengths.back() * (lengths.back() / 2 + 1));
    for (auto& value : given) value = {Real(dice.between(-99, 99)), Real(dice.between(-99, 99))};

    auto wanted = given;
    for (std::int64_t i = 0; i < std::ssize(given); ++i) {
      if (const auto mirror = mirror_of(i, lengths))
        wanted[i] = (given[i] + std::conj(given[*mirror])) / Real{2};
    }
    const PlanKey key = cufft_key(Kind::c2r, precision, lengths, batch);
    ASSERT_EQ(spectrum_bytes(key), given.size() * sizeof(given[0]));
    const ThreadOrder order = dice.flip() ? ThreadOrder::falling : ThreadOrder::rising;
    decltype(given) copy(given.size());
    run(plan_hermitian(key, /*copies=*/true), {.input = given.data(), .output = copy.data()},
        227_KiB, order);
    ASSERT_EQ(copy, wanted) << round;
    run(plan_hermitian(key, /*copies=*/false), {.output = given.data()}, 227_KiB, order);
    ASSERT_EQ(given, wanted) << round;
  }
}

TEST(HermitianTest, BinsWhoseMirrorImageIsStoredGetTheMeanOfBothAndNoOthersChange) {
  check_random_spectra<float>(Precision::float32);
  check_random_spectra<double>(Precision::float64);
}

}  // namespace
}  // namespace keel::emulator

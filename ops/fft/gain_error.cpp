#include "ops/fft/gain_error.h"

#include <numeric>

#include "ops/common/complex.cuh"
#include "ops/fft/device/radix.cuh"

namespace keel {
namespace {

/// The part of a root's rounding error that changes its magnitude.
template <typename Real>
double root_error(long long k, long long n) {
  const Complex<double> exact = root_of_unity<double>(k, n);
  const Complex<Real> rounded = root_of_unity<Real>(k, n);
  return (rounded.re - exact.re) * exact.re + (rounded.im - exact.im) * exact.im;
}

/// The mean for the `n`th roots to the power a * b, over all a below `rows` and b below `columns`.
template <typename Real>
double mean_error(int rows, int columns, int n) {
  double sum = 0;
  for (int a = 0; a < rows; ++a) {
    for (int b = 0; b < columns; ++b) sum += root_error<Real>(a * b % n, n);
  }
  return sum / (rows * columns);
}

template <typename Real>
double butterfly_error(int n) {
  if (n <= 2) return 0;
  const int first = first_factor(n);
  if (first == n) return mean_error<Real>(n, n, n);
  const int rest = n / first;
  const double twiddles = std::gcd(first, rest) == 1 ? 0 : mean_error<Real>(first, rest, n);
  return butterfly_error<Real>(first) + butterfly_error<Real>(rest) + twiddles;
}

/// The `r`th power of a twiddle is a product of one from the table for each bit of `r`.
template <typename Real>
double twiddle_error(const Stage& stage) {
  double sum = 0;
  for (unsigned power = 1; power < stage.radix; power *= 2) {
    int uses = 0;
    for (unsigned r = 0; r < stage.radix; ++r) uses += (r & power) != 0 ? 1 : 0;
    for (long long k = 0; k < stage.sub_length; ++k)
      sum += uses * root_error<Real>(power * k, 1LL * stage.sub_length * stage.radix);
  }
  return sum / (stage.sub_length * stage.radix);
}

}  // namespace

template <typename Real>
double gain_error(const std::vector<Stage>& stages) {
  double sum = 0;
  for (const Stage& stage : stages) {
    const int butterflies = stage.has_two_butterflies() ? 2 : 1;
    sum += butterflies * butterfly_error<Real>(static_cast<int>(stage.radix)) +
           twiddle_error<Real>(stage);
  }
  return sum;
}

template double gain_error<float>(const std::vector<Stage>&);
template double gain_error<double>(const std::vector<Stage>&);

}  // namespace keel

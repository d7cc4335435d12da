#include "ops/passes/tables.h"

namespace keel {
namespace {

using Exact = Complex<long double>;

/// The transform of every `stride`th value from `values` on. `roots` are those of the whole length.
std::vector<Exact> transform(const Exact* values, std::size_t stride,
                             const std::vector<Exact>& roots) {
  const std::size_t length = roots.size() / stride;
  if (length == 1) return {*values};
  std::size_t radix = 2;
  while (length % radix != 0) ++radix;
  std::vector<Exact> bins(length);
  for (std::size_t r = 0; r < radix; ++r) {
    const std::vector<Exact> part = transform(values + r * stride, stride * radix, roots);
    for (std::size_t k = 0; k < length; ++k) {
      bins[k] = bins[k] + part[k % part.size()] * roots[r * k % length * stride];
    }
  }
  return bins;
}

template <typename Real>
Complex<Real> chirp(long long j, long long length) {
  return root_of_unity<Real>(j * j % (2 * length), 2 * length);
}

/// The spectrum of the conjugate chirp, wrapped around, with the scale of the transform back.
template <typename Real>
void fill_filter(Complex<Real>* filter, unsigned points, int length) {
  std::vector<Exact> roots(points);
  for (unsigned k = 0; k < points; ++k) roots[k] = root_of_unity<long double>(k, points);
  std::vector<Exact> taps(points);
  for (int j = 0; j < length; ++j) {
    taps[j] = taps[(points - j) % points] = conjugate(chirp<long double>(j, length));
  }
  for (const Exact bin : transform(taps.data(), 1, roots)) {
    *filter++ = {static_cast<Real>(bin.re / points), static_cast<Real>(bin.im / points)};
  }
}

/// `quarters` is how far the bins are moved, in quarters of a bin.
template <typename Real>
void fill_roots(Complex<Real>* roots, const Step& step, int quarters) {
  if (step.is_pairwise()) {
    for (unsigned k = 0; k < step.items(); ++k)
      roots[k] = root_of_unity<Real>(k, 2LL * step.points);
  } else if (step.done > 1) {
    for (long long power = 1; power < step.radix; power *= 2) {
      for (unsigned k = 0; k < step.done; ++k) {
        *roots++ = root_of_unity<Real>(power * (4 * k + quarters), 4LL * step.done * step.radix);
      }
    }
  }
}

/// Point k of a lane needs the root to the power k * lane. That is one factor for its item and one
/// for its place in the item.
template <typename Real>
void fill_twists(Complex<Real>* twists, const Step& step, const PassShape& shape) {
  const long long whole = 1LL * shape.lengths[0] * shape.split.other_length;
  for (long long lane = 0; lane < step.row_lanes; ++lane) {
    for (unsigned item = 0; item < step.items(); ++item) {
      *twists++ = root_of_unity<Real>(lane * item, whole);
    }
    for (unsigned r = 0; r < step.radix; ++r) {
      *twists++ = root_of_unity<Real>(lane * r * step.items(), whole);
    }
  }
}

/// Type 4 has one for each sample, with its sign, and then one for each result.
template <typename Real>
void fill_phases(Complex<Real>* phases, const Fusion& fusion) {
  const long long n = fusion.length;
  for (long long k = 0; k < phase_count(fusion); ++k) {
    if (fusion.role != Role::cosine_4) {
      phases[k] = root_of_unity<Real>(k, 4 * n);
    } else if (k < n) {
      phases[k] = root_of_unity<Real>(2 * k < n ? k : k + n, 2 * n);
    } else {
      phases[k] = root_of_unity<Real>(2 * (k - n) + 1, 8 * n);
    }
  }
}

}  // namespace

template <typename Real>
std::vector<Complex<Real>> make_tables(const Pass& pass) {
  std::vector<Complex<Real>> tables(pass.table_values);
  const int length = pass.shape.lengths[0];
  int quarters = pass.steps.front().from.folded ? 1 : 0;
  for (const Step& step : pass.steps) {
    fill_roots(tables.data() + step.roots, step, quarters);
    if (step.has_filter()) quarters = 0;
    Complex<Real>* const factors = tables.data() + step.factors;
    if (has_chirp_filter(step)) fill_filter(factors, step.points, length);
    if (step.is_twisted()) fill_twists(factors, step, pass.shape);
    for (unsigned item = 0; step.to.folded && item < step.items(); ++item) {
      factors[item] = root_of_unity<Real>(item, 4LL * step.points);
    }
    for (int j = 0; step.from.chirped && j < length; ++j) factors[j] = chirp<Real>(j, length);
  }
  const Fusion& fusion = pass.steps.front().fusion;
  fill_phases(tables.data() + fusion.phases, fusion);
  return tables;
}

template std::vector<Complex<float>> make_tables(const Pass& pass);
template std::vector<Complex<double>> make_tables(const Pass& pass);

}  // namespace keel

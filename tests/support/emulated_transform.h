// A transform in the emulator, beside its definition in double precision.
#pragma once

#include <algorithm>
#include <complex>
#include <numbers>
#include <numeric>
#include <random>
#include <stdexcept>
#include <vector>

#include "ops/fft/planner.h"
#include "runtime/units.h"
#include "tests/support/kernel_emulator.h"

namespace keel::emulator {

using Exact = std::complex<double>;

/// A strided array of any precision. It ends with its last element, and its gaps are NaN.
class Array {
 public:
  using Member = std::int64_t Dimension::*;

  Array(const Problem& problem, Precision precision, bool real, Member size, Member stride)
      : width_(real ? 1 : 2), part_size_(real_size(precision)) {
    for (const Dimension& dimension : problem.dimensions) {
      std::vector<std::int64_t> more;
      for (const std::int64_t offset : offsets_) {
        for (std::int64_t i = 0; i < dimension.*size; ++i)
          more.push_back(offset + i * dimension.*stride);
      }
      offsets_ = std::move(more);
    }
    parts_ = (offsets_.back() + 1) * width_;
    bytes_.resize(parts_ * part_size_);
    for (std::int64_t i = 0; i < parts_; ++i) set_part(i, std::nan(""));
  }

  void* data() { return bytes_.data(); }
  bool operator==(const Array&) const = default;

  void fill(std::mt19937& random) {
    std::normal_distribution<double> normal;
    for (const std::int64_t offset : offsets_) {
      for (int i = 0; i < width_; ++i) set_part(offset * width_ + i, normal(random));
    }
  }
  /// With the last dimension innermost.
  std::vector<Exact> elements() const {
    std::vector<Exact> all;
    all.reserve(offsets_.size());
    for (const std::int64_t offset : offsets_) {
      all.emplace_back(part(offset * width_), width_ == 2 ? part(2 * offset + 1) : 0);
    }
    return all;
  }
  bool has_only_its_elements() const {
    std::size_t written = 0;
    for (std::int64_t i = 0; i < parts_; ++i) written += std::isnan(part(i)) ? 0 : 1;
    return written == offsets_.size() * width_;
  }

 private:
  double part(std::int64_t i) const {
    const void* data = bytes_.data();
    if (part_size_ == 8) return static_cast<const double*>(data)[i];
    return part_size_ == 4 ? static_cast<const float*>(data)[i]
                           : static_cast<float>(static_cast<const Short*>(data)[i]);
  }
  void set_part(std::int64_t i, double value) {
    if (part_size_ == 8) static_cast<double*>(data())[i] = value;
    if (part_size_ == 4) static_cast<float*>(data())[i] = static_cast<float>(value);
    if (part_size_ == 2) static_cast<Short*>(data())[i] = Short(value);
  }

  int width_;
  int part_size_;
  std::int64_t parts_ = 0;
  std::vector<std::int64_t> offsets_{0};
  std::vector<std::byte> bytes_;
};

/// The transform of every `stride`th value, split by its smallest factor.
inline std::vector<Exact> exact_transform(const Exact* values, std::size_t stride,
                                          const std::vector<Exact>& roots) {
  const std::size_t length = roots.size() / stride;
  std::size_t factor = std::min<std::size_t>(2, length);
  while (length % factor != 0) ++factor;
  std::vector<Exact> bins(length);
  for (std::size_t j = 0; j < factor; ++j) {
    std::vector<Exact> part{values[j * stride]};
    if (factor < length) part = exact_transform(values + j * stride, stride * factor, roots);
    for (std::size_t k = 0; k < length; ++k) {
      bins[k] += part[k % part.size()] * roots[j * k % length * stride];
    }
  }
  return bins;
}

/// Along one axis, with `inner` elements inside it. A one-sided spectrum's bins have
/// `interior_weight`.
inline std::vector<Exact> exact_along(const std::vector<Exact>& data, const Dimension& axis,
                                      std::int64_t inner, bool inverse, bool centered,
                                      double input_weight, double output_weight) {
  const std::int64_t n = axis.length;
  std::vector<Exact> roots(n);
  for (std::int64_t k = 0; k < n; ++k) {
    roots[k] = std::polar(1.0L, (inverse ? 2 : -2) * std::numbers::pi_v<long double> * k / n);
  }
  const auto weight = [n](std::int64_t bin, double interior) {
    return 2 * bin % n == 0 ? 1 : interior;
  };
  const auto point = [&](std::int64_t i) { return centered ? (i + n - n / 2) % n : i; };
  const std::int64_t lines = std::ssize(data) / axis.input_size;
  std::vector<Exact> result(lines * axis.output_size);
  for (std::int64_t line = 0; line < lines; ++line) {
    const auto at = [&](std::int64_t size, std::int64_t i) {
      return (line / inner * size + i) * inner + line % inner;
    };
    std::vector<Exact> padded(n);
    for (std::int64_t i = 0; i < axis.input_size; ++i) {
      padded[point(i)] = data[at(axis.input_size, i)] * weight(i, input_weight);
    }
    const std::vector<Exact> bins = exact_transform(padded.data(), 1, roots);
    for (std::int64_t i = 0; i < axis.output_size; ++i) {
      result[at(axis.output_size, i)] = bins[point(i)] * weight(i, output_weight);
    }
  }
  return result;
}

inline std::vector<Exact> by_definition(std::vector<Exact> data, const Problem& problem,
                                        const FftScaling& scaling) {
  std::int64_t inner = 1;
  bool is_last = true;
  for (auto axis = problem.dimensions.rbegin(); axis != problem.dimensions.rend(); ++axis) {
    if (axis->length > 0) {
      const auto weight = [&](Kind kind, double usual) {
        return is_last && problem.kind == kind ? usual * scaling.interior_scale : 1;
      };
      data = exact_along(data, *axis, inner, scaling.inverse, problem.centered,
                         weight(Kind::c2r, 2), weight(Kind::r2c, 1));
      is_last = false;
    }
    inner *= axis->output_size;
  }
  for (Exact& value : data)
    value = scaling.scale * (writes_real(problem.kind) ? value.real() : value);
  return data;
}

/// Returns the output's elements. Throws if the kernels write what they should not, or depend on
/// the order of threads or on their variant.
inline std::vector<Exact> checked_run(const Program& program, Array& input, const Array& output,
                                      std::size_t shared_bytes,
                                      const Buffers::Operands& operands = {}) {
  const Array saved = input;
  std::vector<Array> outputs;
  for (const Variant variant : {Variant::specialized, Variant::general}) {
    for (const ThreadOrder order : {ThreadOrder::rising, ThreadOrder::falling}) {
      void* const written = outputs.emplace_back(output).data();
      run(program, {input.data(), written, nullptr, operands}, {shared_bytes, variant}, order);
    }
  }
  if (input != saved) throw std::runtime_error("the input was written");
  if (outputs[0] != outputs[1] || outputs[2] != outputs[3])
    throw std::runtime_error("a barrier is missing");
  if (outputs[0] != outputs[2]) throw std::runtime_error("the general kernels give other bits");
  if (!outputs[0].has_only_its_elements())
    throw std::runtime_error("the wrong places were written");
  return outputs[0].elements();
}

/// An sm_90 GPU whose blocks may have this much shared memory.
inline DeviceProperties gpu_with(std::size_t shared_bytes) {
  return {.architecture = 90, .shared_memory_per_block = shared_bytes};
}

struct Outcome {
  double error = 0;  ///< In the L2 norm, over that of the result or of its typical value.
  std::size_t passes = 0;
};

/// Throws if the kernels refuse it, too.
inline Outcome transform(const Problem& problem, const FftScaling& scaling = {},
                         const DeviceProperties& gpu = gpu_with(227_KiB)) {
  const Planned<Program> program = plan_fft(problem, scaling, gpu);
  if (!program) throw std::runtime_error(program.unsupported().reason);
  Array input(problem, problem.input, reads_real(problem.kind), &Dimension::input_size,
              &Dimension::input_stride);
  std::mt19937 random(problem.dimensions.back().input_size);
  input.fill(random);
  const Array output(problem, problem.output, writes_real(problem.kind), &Dimension::output_size,
                     &Dimension::output_stride);
  const std::vector<Exact> got = checked_run(*program, input, output, gpu.shared_memory_per_block);

  const std::vector<Exact> given = input.elements();
  const std::vector<Exact> wanted = by_definition(given, problem, scaling);
  double error = 0;
  double size = 0;
  for (std::size_t i = 0; i < got.size(); ++i) {
    error += std::norm(got[i] - wanted[i]);
    size += std::norm(wanted[i]);
  }
  double typical = scaling.scale * scaling.scale * static_cast<double>(got.size());
  for (const Dimension& axis : problem.dimensions) {
    if (axis.length > 0) typical *= static_cast<double>(axis.input_size);
  }
  return {std::sqrt(error / std::max(size, typical)), program->launches.size()};
}

}  // namespace keel::emulator

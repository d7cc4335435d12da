// How a row gets from memory to registers and back. Padding, cropping, scale and direction are all
// applied here, on the way: an inverse is the forward transform between two conjugations.
#pragma once

#include "complex.cuh"

namespace keel {

/// One row's elements. Past `length` they read as zero and ignore writes.
template <typename Element>
struct Elements {
  Element* data;
  int length;

  __device__ auto read(int index) const { return index < length ? data[index] : Element{}; }
  __device__ void write(int index, Element value) const {
    if (index < length) data[index] = value;
  }
  /// Whether real values can be moved two at a time.
  __device__ bool in_whole_pairs() const {
    return reinterpret_cast<unsigned long long>(data) % sizeof(Complex) == 0 && length % 2 == 0;
  }
};

/// Calls `body(value, point)` for each point that this thread holds.
template <typename Row, typename Body>
__device__ inline void for_each_point(Row& row, const Body& body) {
  unrolled<sizeof(row.values) / sizeof(Complex)>(
      [&](auto j) { body(row.values[j], row.thread + j * Row::kThreads); });
}

template <typename Row>
__device__ inline void load(Row& row, Elements<const Complex> input, float sign) {
  for_each_point(row, [&](Complex& value, int point) { value = input.read(point); });
  for_each_point(row, [&](Complex& value, int) { value.im *= sign; });
}

template <typename Row>
__device__ inline void load(Row& row, Elements<const float> input, float /*sign*/) {
  for_each_point(row, [&](Complex& value, int point) { value = {input.read(point), 0}; });
}

template <typename Row>
__device__ inline void load_pairs(Row& row, Elements<const float> input) {
  if (input.in_whole_pairs()) {
    load(row, {reinterpret_cast<const Complex*>(input.data), input.length / 2}, 1);
  } else {
    for_each_point(row, [&](Complex& value, int point) {
      value = {input.read(2 * point), input.read(2 * point + 1)};
    });
  }
}

template <typename Row>
__device__ inline void store(Row& row, Elements<Complex> output, float scale, float sign) {
  const float imaginary_scale = scale * sign;
  for_each_point(row, [&](Complex value, int point) {
    output.write(point, {value.re * scale, value.im * imaginary_scale});
  });
}

template <typename Row>
__device__ inline void store(Row& row, Elements<float> output, float scale, float /*sign*/) {
  for_each_point(row, [&](Complex value, int point) { output.write(point, value.re * scale); });
}

/// Stores the conjugate of each point as two real values.
template <typename Row>
__device__ inline void store_pairs(Row& row, Elements<float> output, float scale) {
  if (output.in_whole_pairs()) {
    store(row, {reinterpret_cast<Complex*>(output.data), output.length / 2}, scale, -1);
  } else {
    for_each_point(row, [&](Complex value, int point) {
      output.write(2 * point, value.re * scale);
      output.write(2 * point + 1, value.im * -scale);
    });
  }
}

}  // namespace keel

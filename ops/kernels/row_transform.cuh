// A whole transform of contiguous rows in one pass over memory.
#pragma once

#include "row_arguments.cuh"
#include "row_io.cuh"
#include "stockham.cuh"

namespace keel {

template <bool Real>
struct ElementOf {
  using Type = Complex;
};
template <>
struct ElementOf<true> {
  using Type = float;
};

/// One thread's work. Rows never mix, so a NaN in one leaves the others alone.
template <Kind RowKind, int Length>
__device__ inline void transform_rows(const RowArguments& arguments, Complex* shared,
                                      unsigned block, unsigned thread) {
  using Input = const typename ElementOf<reads_real(RowKind)>::Type;
  using Output = typename ElementOf<writes_real(RowKind)>::Type;
  constexpr RowGeometry geometry = row_geometry(RowKind, Length);
  constexpr int points = geometry.points;
  constexpr unsigned threads = geometry.threads_per_row();
  constexpr unsigned shared_per_row = geometry.shared_per_row();

  const unsigned row_in_block = geometry.rows_per_block == 1 ? 0 : thread / threads;
  const long long wanted = static_cast<long long>(block) * geometry.rows_per_block + row_in_block;
  // Threads past the last row touch no global memory, but still have to reach the barriers.
  const bool exists = wanted < arguments.rows;
  const long long index = exists ? wanted : 0;
  const Elements<Input> input{static_cast<Input*>(arguments.input) + index * arguments.input_stride,
                              exists ? arguments.input_length : 0};
  const Elements<Output> output{
      static_cast<Output*>(arguments.output) + index * arguments.output_length,
      exists ? arguments.output_length : 0};

  Row<points, geometry.points_per_thread> row;
  row.thread = static_cast<int>(thread % threads);
  row.shared = shared + row_in_block * shared_per_row;

  if constexpr (RowKind == Kind::real_to_half) {
    load_pairs(row, input);
    row.transform();
    const Complex first = row.values[0];
    row.barrier();
    row.untangle(first);
    if (row.thread == 0) {
      row.values[0] = {2 * (first.re + first.im) * arguments.end_gain, 0};
      output.write(points, {(first.re - first.im) * arguments.end_gain * arguments.scale, 0});
    }
    store(row, output, arguments.scale / 2, arguments.sign);
  } else if constexpr (RowKind == Kind::half_to_real) {
    // The end bins of a real signal's spectrum are real, whatever the input says.
    const float last = row.thread == 0 ? input.read(points).re : 0;
    load(row, input, arguments.sign);
    if (row.thread == 0) row.values[0] = {row.values[0].re * arguments.end_gain, 0};
    row.untangle({last * arguments.end_gain, 0});
    row.barrier();
    row.transform();
    store_pairs(row, output, arguments.scale);
  } else {
    load(row, input, arguments.sign);
    row.transform();
    store(row, output, arguments.scale, arguments.sign);
  }
}

}  // namespace keel

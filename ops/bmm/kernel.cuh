// Many small matrix products, with neighbouring threads in neighbouring products.
#pragma once

#include "ops/bmm/params.cuh"
#include "ops/common/complex.cuh"

namespace keel {

/// `Value` is float, double or a Complex of one.
template <typename Value>
struct BmmKernel {
  using Params = BmmParams;

  KEEL_INLINE static void run(const Params& params) {
    const unsigned thread = blockIdx.x * Params::kThreads + threadIdx.x;
    const unsigned tile = thread / params.group;
    const unsigned strip = tile / params.column_tiles;
    const unsigned product =
        strip / params.row_tiles * params.group.value() + thread % params.group;
    if (product >= params.batch) return;
    const unsigned row = strip % params.row_tiles * kTile;
    const unsigned column = tile % params.column_tiles * kTile;

    const Value* left = at<const Value>(params.left_data, params.left, product, row, 0);
    const Value* right = at<const Value>(params.right_data, params.right, product, 0, column);
    Tile sums = {};
    KEEL_NO_UNROLL
    for (unsigned first = 0; first < params.depth; first += kTile) {
      Tile lefts;
      Tile rights;
      read(lefts, left, params.left, params.rows - row, params.depth - first);
      read(rights, right, params.right, params.depth - first, params.columns - column);
      KEEL_UNROLL
      for (unsigned k = 0; k < kTile; ++k) {
        for_each_place([&](unsigned i, unsigned j)
                           KEEL_LAMBDA { add_product(sums[i][j], lefts[i][k], rights[k][j]); });
      }
      left += kTile * params.left.column_stride;
      right += kTile * params.right.row_stride;
    }
    for_each_place([&](unsigned i, unsigned j) KEEL_LAMBDA {
      if (row + i >= params.rows || column + j >= params.columns) return;
      *at<Value>(params.output_data, params.output, product, row + i, column + j) = sums[i][j];
    });
  }

 private:
  static constexpr unsigned kTile = Params::kTile;
  static constexpr bool kIsComplex = requires(Value value) { value.im; };
  using Tile = Value[kTile][kTile];

  template <typename Element, typename Void>
  KEEL_INLINE static Element* at(Void* data, const StridedMatrices& matrices, unsigned product,
                                 unsigned row, unsigned column) {
    return static_cast<Element*>(data) + product * matrices.batch_stride +
           row * matrices.row_stride + column * matrices.column_stride;
  }

  /// Zero past the given rows and columns.
  KEEL_INLINE static void read(Tile& tile, const Value* from, const StridedMatrices& matrices,
                               unsigned rows, unsigned columns) {
    for_each_place([&](unsigned i, unsigned j) KEEL_LAMBDA {
      tile[i][j] = load_read_only(from + i * matrices.row_stride + j * matrices.column_stride,
                                  i < rows && j < columns);
      if constexpr (kIsComplex) tile[i][j].im *= matrices.is_conjugated ? -1 : 1;
    });
  }

  KEEL_INLINE static void add_product(Value& sum, Value a, Value b) {
    if constexpr (kIsComplex) {
      sum = multiply_add(Value{-b.im, b.re}, a.im, multiply_add(b, a.re, sum));
    } else {
      sum = multiply_add(a, b, sum);
    }
  }

  template <typename Body>
  KEEL_INLINE static void for_each_place(const Body& body) {
    KEEL_UNROLL
    for (unsigned place = 0; place < kTile * kTile; ++place) body(place / kTile, place % kTile);
  }
};

}  // namespace keel

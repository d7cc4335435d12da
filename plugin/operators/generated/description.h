// The text by which torch_keel._compile describes a generated kernel. A call from Python pays for
// each list among its arguments and for each number in it, and next to nothing for a string.
//
//   precision: float32 transforms: 3 0 0 0 lengths: $0 batch: 8 $1 innermost: 0 0
//   arguments: $0 static_strides: 0
//   result: complex64 sizes: $1 8 $2 strides: $3 $2 1
//
// The words are separated by single spaces, and `$0` is the first of the call's dynamic sizes. Each
// transform has its `kind`, `inverse`, `scaling` and `swapped_weights`, as in Transform. The first
// line describes the pass and may stand alone, and the last is repeated for each result.
#pragma once

#include <ATen/core/Tensor.h>

#include <string_view>
#include <vector>

#include "ops/generated/planner.h"
#include "plugin/operators/fft/transform.h"

namespace keel {

struct GeneratedDescription {
  struct Result {
    at::ScalarType dtype;
    c10::SymDimVector sizes;
    c10::SymDimVector strides;
  };

  /// @throws c10::Error if the text is not such a description.
  GeneratedDescription(std::string_view text, c10::SymIntArrayRef dynamic_sizes);

  /// Its sizes must not be symbolic.
  GeneratedPass pass() const;

  c10::SmallVector<Transform, 2> transforms;  ///< As for a matrix of lines, without output lengths.
  bool has_dynamic_length;
  c10::SymDimVector batch;
  Innermost input;
  Innermost output;
  c10::SymDimVector arguments;  ///< The sizes that the functions read.
  bool has_static_strides = false;
  c10::SmallVector<Result, 2> results;
};

}  // namespace keel

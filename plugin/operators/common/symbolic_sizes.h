// Comparisons for sizes that may depend on data, as after a boolean mask under torch.export. A
// plain `==` or `<` on such a size raises. These give false instead, so "false" must lead to code
// that is right for any size.
#pragma once

#include <ATen/core/Tensor.h>

#include <algorithm>

namespace keel {

inline bool known_equal(const c10::SymInt& one, const c10::SymInt& other) {
  return TORCH_GUARD_OR_FALSE(one.sym_eq(other));
}

inline bool known_equal(c10::SymIntArrayRef one, c10::SymIntArrayRef other) {
  return std::ranges::equal(
      one, other, [](const c10::SymInt& a, const c10::SymInt& b) { return known_equal(a, b); });
}

inline bool known_at_most(const c10::SymInt& size, const c10::SymInt& bound) {
  return TORCH_GUARD_OR_FALSE(size.sym_le(bound));
}

/// The first `length` entries along `dim`, or all if there are fewer.
inline at::Tensor cropped_to(const at::Tensor& tensor, std::int64_t dim,
                             const c10::SymInt& length) {
  const c10::SymInt size = tensor.sym_size(dim);
  if (known_at_most(size, length)) return tensor;
  return tensor.narrow_symint(dim, 0, known_at_most(length, size) ? length : length.min(size));
}

}  // namespace keel

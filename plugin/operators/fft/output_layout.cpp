#include "plugin/operators/fft/output_layout.h"

#include <ATen/ops/empty_strided.h>

#include <algorithm>
#include <utility>

#include "plugin/operators/common/dtypes_and_dims.h"
#include "plugin/operators/common/symbolic_sizes.h"

namespace keel {
namespace {

/// Strides that depend on data may not compare, but the outer is then a multiple of the inner.
bool is_longer_stride(const c10::SymInt& one, const c10::SymInt& other) {
  if (known_at_most(one, other)) return false;
  return known_at_most(other, one) || known_equal(one % other, 0);
}

}  // namespace

c10::DimVector memory_order(const at::Tensor& tensor) {
  // A dimension that is expanded or has one element says nothing of order, and stays where it is.
  c10::DimVector places;
  for (std::int64_t dim = 0; dim < tensor.dim(); ++dim) {
    if (known_at_most(tensor.sym_size(dim), 1) || known_equal(tensor.sym_stride(dim), 0)) continue;
    places.push_back(dim);
  }
  const auto is_outer = [&](std::int64_t one, std::int64_t other) {
    return is_longer_stride(tensor.sym_stride(one), tensor.sym_stride(other));
  };
  c10::DimVector sorted = places;
  if (!std::ranges::is_sorted(sorted, is_outer)) std::ranges::stable_sort(sorted, is_outer);

  c10::DimVector order = dimension_range(0, tensor.dim());
  for (std::size_t i = 0; i < places.size(); ++i) order[places[i]] = sorted[i];
  return order;
}

OutputLayout::OutputLayout(const at::Tensor& input, const Transform& transform)
    : OutputLayout(input, transform,
                   transform.order.empty() ? memory_order(input) : transform.order) {}

OutputLayout::OutputLayout(const at::Tensor& input, const Transform& transform,
                           c10::DimVector wanted_order)
    : order(std::move(wanted_order)),
      sizes(input.sym_sizes().begin(), input.sym_sizes().end()),
      strides(input.dim()) {
  for (std::size_t i = 0; i < transform.dims.size(); ++i) {
    sizes[transform.dims[i]] = transform.output_lengths[i];
  }
  c10::SymInt stride = 1;
  for (auto dim = order.rbegin(); dim != order.rend(); ++dim) {
    strides[*dim] = stride;
    stride *= sizes[*dim].max(1);
  }
  options =
      input.options().dtype(real_or_complex(transform.precision, writes_real(transform.kind)));
}

at::Tensor OutputLayout::allocate() const {
  return at::empty_strided_symint(sizes, strides, options);
}

}  // namespace keel

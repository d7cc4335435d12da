#include "plugin/operators/override/torch_order.h"

#include <algorithm>

#include "ops/fft/cufft_planner.h"
#include "plugin/operators/common/dtypes_and_dims.h"

namespace keel {
namespace {

/// Follows a tensor's layout through PyTorch's calls of cuFFT. Strides tie where a dimension is
/// expanded or has one element, so this uses the same algorithms, which are not the stable ones.
class Layout {
 public:
  Layout(c10::IntArrayRef sizes, c10::IntArrayRef strides) : sizes_(sizes), strides_(strides) {}

  const c10::DimVector& order() const { return order_; }
  void resize(std::int64_t dim, std::int64_t size) { sizes_[dim] = size; }

  void copy_contiguous() { copy_in(dimension_range(0, sizes_.size())); }
  void copy_with_innermost(std::int64_t dim) {
    c10::DimVector order = dimension_range(0, sizes_.size());
    std::rotate(order.begin() + dim, order.begin() + dim + 1, order.end());
    copy_in(order);
  }

  /// One call leaves the batch outside, in the order that it had, and `dims` inside as given.
  void call_once(c10::IntArrayRef dims) {
    c10::DimVector order = dimension_range(0, sizes_.size());
    auto* const batch_end = std::partition(order.begin(), order.end(), [&](std::int64_t dim) {
      return std::ranges::count(dims, dim) == 0;
    });
    sort_outermost_first(order.begin(), batch_end);
    std::ranges::copy(dims, batch_end);
    copy_in(order);
  }

  /// Complex dimensions are taken from the innermost, as many at a time as cuFFT can.
  void call_for_all(c10::IntArrayRef dims) {
    for (c10::DimVector left(dims); !left.empty();) {
      sort_outermost_first(left.begin(), left.end());
      const std::size_t staying = left.size() - std::min(left.size(), kMaxCufftDimensions);
      call_once(c10::IntArrayRef(left).slice(staying));
      left.resize(staying);
    }
  }

 private:
  void sort_outermost_first(std::int64_t* first, std::int64_t* last) const {
    std::sort(first, last, [&](std::int64_t one, std::int64_t other) {
      return strides_[one] > strides_[other];
    });
  }

  void copy_in(const c10::DimVector& order) {
    order_ = order;
    std::int64_t stride = 1;
    for (auto dim = order.rbegin(); dim != order.rend(); ++dim) {
      strides_[*dim] = stride;
      stride *= sizes_[*dim];
    }
  }

  c10::DimVector sizes_;
  c10::DimVector strides_;
  c10::DimVector order_;
};

}  // namespace

c10::DimVector torch_order(c10::IntArrayRef sizes, c10::IntArrayRef strides, c10::IntArrayRef dims,
                           Kind kind, bool is_aligned) {
  const c10::IntArrayRef complex_dims = dims.slice(0, dims.size() - 1);
  const bool in_one_call =
      dims.size() == 1 || (dims.size() <= kMaxCufftDimensions && (dims[0] != 0 || dims[1] != 1));
  Layout layout(sizes, strides);
  if (kind == Kind::c2c) {
    layout.call_for_all(dims);
  } else if (kind == Kind::c2r) {
    in_one_call ? layout.copy_contiguous() : layout.call_for_all(complex_dims);
    layout.call_once(in_one_call ? dims : dims.back());
  } else {
    if (!is_aligned) layout.copy_with_innermost(dims.back());
    const std::int64_t length = sizes[dims.back()];
    layout.resize(dims.back(), length / 2 + 1);
    layout.call_once(in_one_call ? dims : dims.back());
    if (!in_one_call) layout.call_for_all(complex_dims);
    const bool grows = kind == Kind::r2c_twosided && length / 2 + 1 < length;
    if (!in_one_call && grows) layout.copy_contiguous();
  }
  return layout.order();
}

c10::DimVector torch_order(const at::Tensor& input, const Transform& transform) {
  const auto address = reinterpret_cast<std::uintptr_t>(input.const_data_ptr());
  return torch_order(input.sizes(), input.strides(), transform.dims, transform.kind,
                     address % (2 * input.itemsize()) == 0);
}

}  // namespace keel

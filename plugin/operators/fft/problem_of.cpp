#include "plugin/operators/fft/problem_of.h"

#include <algorithm>

#include "plugin/operators/common/kernel_site.h"

namespace keel {

Problem problem_of(const at::Tensor& input, const Transform& transform, c10::IntArrayRef sizes,
                   c10::IntArrayRef strides) {
  Problem problem{transform.kind,
                  precision_of(input.scalar_type()),
                  precision_of(transform.precision),
                  transform.centered,
                  {}};
  problem.dimensions.reserve(sizes.size());
  const auto add = [&](std::int64_t dim, std::int64_t length) {
    problem.dimensions.push_back(
        {length, input.sizes()[dim], sizes[dim], input.strides()[dim], strides[dim]});
  };
  for (std::int64_t dim = 0; dim < input.dim(); ++dim) {
    if (std::ranges::count(transform.dims, dim) == 0) add(dim, 0);
  }
  for (std::size_t i = 0; i < transform.dims.size(); ++i) {
    add(transform.dims[i], transform.lengths[i].expect_int());
  }
  return problem;
}

}  // namespace keel

#pragma once

#include <cstddef>

namespace keel {

/// A *specialized* kernel has its lengths and radices as constants, and is compiled at run time. A
/// *general* one reads them from its tables, and is compiled with Keel. Both give the same bits.
enum class Variant { specialized, general };

/// What a kernel is built for.
struct Target {
  // NOLINTNEXTLINE(google-explicit-constructor)
  constexpr Target(std::size_t shared_bytes, Variant variant = Variant::specialized)
      : shared_bytes(shared_bytes), variant(variant) {}

  std::size_t shared_bytes;  ///< The most that a block of the GPU may have.
  Variant variant;
  unsigned max_cluster_blocks = 1;
};

}  // namespace keel

#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace keel {

/// What each thread of a kernel takes, as `cuobjdump --dump-resource-usage` reports it.
struct ResourceUsage {
  std::uint32_t registers = 0;
  std::uint32_t stack_bytes = 0;  ///< Local memory, which is where registers spill to.
};

/// Reads it from a cubin with one kernel. Nothing if the cubin does not record it.
std::optional<ResourceUsage> resource_usage(std::string_view cubin);

}  // namespace keel

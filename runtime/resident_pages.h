#pragma once

#include <cstddef>
#include <functional>
#include <memory>

#include "runtime/range.h"

namespace keel {

/// Maps host memory at a multiple of `alignment`, on huge pages where the system has those. It is
/// unmapped with the last copy of the pointer. Null if the system refuses.
/// @param alignment A power of two, and at least a page.
std::shared_ptr<void> map_pages(std::size_t size, std::size_t alignment);

/// Faults such memory in from that many `threads`. The calling one gives each part in turn to
/// `use` as it becomes resident, until that returns false.
void fault_in_parts(Range memory, std::size_t part_size, std::size_t threads,
                    const std::function<bool(Range)>& use);

/// Both of those.
std::shared_ptr<void> map_resident_pages(std::size_t size, std::size_t alignment,
                                         std::size_t threads);

}  // namespace keel

#pragma once

#include <cstddef>
#include <memory>

namespace keel {

/// Maps host memory at a multiple of `alignment`, and faults its pages in from that many `threads`.
/// It is unmapped with the last copy of the pointer. Null if the system refuses.
/// @param alignment A power of two, and at least a page.
std::shared_ptr<void> map_resident_pages(std::size_t size, std::size_t alignment,
                                         std::size_t threads);

}  // namespace keel

// Chooses addresses for a block that no free range can hold. Pure arithmetic on the boundaries
// between slots: it knows no stream and calls no driver.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

namespace keel {

/// The boundary before one slot, as the arena that wants a block sees it. From two of these, any
/// run of slots is judged in constant time.
struct Boundary {
  /// How many slots before it map nothing.
  std::uint32_t empty_slots = 0;
  /// A run that ends here starts no earlier, or it would cover a page that the arena may not take,
  /// or one page twice.
  std::uint32_t earliest_start = 0;
  /// The arena's free bytes on each side, where that page is partly used.
  std::uint32_t room_before = 0;
  std::uint32_t room_after = 0;
};

struct PlacementRequest {
  std::size_t size = 0;
  std::size_t page_size = 0;
  /// Among aliases: the idle pages that the arena may take, wherever they are.
  std::size_t reusable_pages = ~std::size_t{0};
  /// An arena whose pages cannot move wants this many slots after the block to grow into.
  std::size_t headroom = 0;
};

struct Placement {
  std::size_t offset = 0;
  /// The slots that must become the arena's. The block may also reach into the room on either side.
  std::size_t first_slot = 0;
  std::size_t slot_count = 0;
  std::size_t empty_slots = 0;
  /// Pages that are still to be mapped on either side, for their room.
  std::optional<std::size_t> page_before;
  std::optional<std::size_t> page_after;
};

/// The place that needs the fewest pages beyond the reusable ones; then has the fewest empty slots;
/// then has its headroom; then takes the fewest pages; then the lowest. Nothing if there is none.
std::optional<Placement> place_block(std::span<const Boundary> boundaries,
                                     const PlacementRequest& request);

}  // namespace keel

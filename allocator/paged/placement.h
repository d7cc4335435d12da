// Chooses addresses for a block that no free range can hold. Pure arithmetic on a survey of the
// slots: it knows no stream and calls no driver.
#pragma once

#include <cstddef>
#include <optional>
#include <span>

namespace keel {

/// One slot, as the lane that wants a block sees it.
struct SlotSurvey {
  enum class State {
    empty,    ///< Maps nothing.
    ready,    ///< Maps a page that the lane may take.
    blocked,  ///< Maps a page that is in use, or that is waiting for its fence.
  };
  State state = State::empty;
  /// A block that covers this slot starts no earlier, or it would cover one page twice.
  std::size_t earliest_start = 0;
  /// The lane's free bytes at each end of a page that it partly uses.
  std::size_t front_room = 0;
  std::size_t back_room = 0;
};

struct Placement {
  std::size_t offset = 0;
  /// The slots that must become the lane's. The block may also reach into the room on either side.
  std::size_t first_slot = 0;
  std::size_t slot_count = 0;
};

/// The place that needs the fewest new pages, beyond the `spare_pages` that the lane may take; then
/// the fewest new mappings; then the fewest pages; then the lowest. Nothing if there is none.
std::optional<Placement> place_block(std::span<const SlotSurvey> slots, std::size_t page_size,
                                     std::size_t size, std::size_t spare_pages);

}  // namespace keel

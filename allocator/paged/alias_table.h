#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "allocator/paged/page_table.h"

namespace keel {

/// Second addresses for pages, where scattered ones lie side by side for one block.
///
/// An alias outlasts its block, so that a pattern that recurs finds it ready. It is never replaced,
/// and is removed only when no block uses it and its fence has passed.
class AliasTable {
 public:
  static constexpr std::uint32_t kNoPage = ~std::uint32_t{0};

  struct Alias {
    std::uint32_t page = kNoPage;
    std::uint32_t blocks = 0;
    Fence fence;  ///< The last free through this address.
  };

  AliasTable(const Pool::Context& context, PageTable& table, std::size_t page_size,
             std::size_t capacity);

  AddressZone& zone() { return zone_; }
  const AddressZone& zone() const { return zone_; }
  std::size_t count() const { return count_; }
  /// The slots after these are empty.
  std::span<const Alias> aliases() const { return aliases_; }
  bool is_empty(std::size_t slot) const {
    return slot >= aliases_.size() || aliases_[slot].page == kNoPage;
  }
  std::size_t page_at(Address address) const {
    return aliases_[(address - zone_.base()) / page_size_].page;
  }
  /// Whether there is an alias at each of these addresses, which start in the zone.
  bool covers(Range addresses) const;
  /// The lowest run of this many empty slots.
  std::optional<std::size_t> find_gap(std::size_t slots) const;
  /// The sizes of the blocks here, by address.
  const std::map<Address, std::size_t>& blocks() const { return blocks_; }

  /// Maps one of the table's `pages` at each of the empty `slots`, which ascend. Does all of it or,
  /// when the GPU is full or fails, none.
  [[nodiscard]] bool map(std::span<const std::size_t> slots, std::span<const std::size_t> pages);
  /// Where these addresses' bytes are, as offsets into the page table, in order.
  std::vector<Range> pieces(Range addresses) const;
  void add_block(Range block);
  void remove_block(Range block, Fence fence);

  /// Unmaps the aliases of these pages, which ascend, but remembers them. No work may use them.
  void suspend(std::span<const std::size_t> pages);
  /// Maps those again whose pages are back. False if the GPU is full.
  [[nodiscard]] bool resume();

  bool any_unused() const;
  /// Unmaps unused aliases whose fence has passed, longest unused first, until `keep` are left.
  void trim(std::size_t keep);
  /// Does that if there are too many for the number of pages.
  void keep_bounded();

  static constexpr std::size_t kAliasesPerPage = 8;
  static constexpr std::size_t kMinCap = 1024;

 private:
  std::span<Alias> under(Range block);

  AddressZone zone_;
  const Pool::Context context_;
  PageTable& table_;
  const std::size_t page_size_;
  std::vector<Alias> aliases_;
  std::size_t count_ = 0;
  std::map<Address, std::size_t> blocks_;
};

}  // namespace keel

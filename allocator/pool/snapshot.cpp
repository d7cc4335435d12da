#include "allocator/pool/snapshot.h"

#include <algorithm>
#include <utility>

namespace keel {

std::vector<Snapshot::SegmentInfo> describe_segments(std::span<const Pool* const> pools,
                                                     const BlockTable& table,
                                                     const History& history) {
  using State = Snapshot::BlockInfo::State;
  using AtAddress = std::pair<Address, BlockTable::Entry>;
  std::vector<AtAddress> blocks;
  table.for_each(
      [&](Address address, BlockTable::Entry block) { blocks.emplace_back(address, block); });
  std::ranges::sort(blocks, {}, &AtAddress::first);

  std::vector<Snapshot::SegmentInfo> parts;
  for (const Pool* pool : pools) {
    for (const Segment& segment : pool->segments()) {
      Snapshot::SegmentInfo part{
          segment, pool->id(), history.stack_of_segment(segment.addresses.start), {}};
      Address covered = segment.addresses.start;
      const auto unused_until = [&](Address end) {
        if (covered < end) part.blocks.push_back({State::unused, end - covered, 0, nullptr});
      };
      auto next = std::ranges::lower_bound(blocks, covered, {}, &AtAddress::first);
      for (; next != blocks.end() && next->first < segment.addresses.end(); ++next) {
        const auto& [address, block] = *next;
        unused_until(address);
        part.blocks.push_back({block.freed ? State::waiting : State::live, table.size_of(block),
                               block.requested, history.stack_of_block(address)});
        covered = address + table.size_of(block);
      }
      unused_until(segment.addresses.end());
      parts.push_back(std::move(part));
    }
  }
  std::ranges::sort(parts, {}, [](const auto& part) { return part.segment.addresses.start; });
  return parts;
}

}  // namespace keel

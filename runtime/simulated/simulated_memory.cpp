#include "runtime/simulated/simulated_memory.h"

#include <algorithm>
#include <utility>

#include "runtime/simulated/misuse.h"
#include "runtime/units.h"

namespace keel {
namespace {

constexpr unsigned kBitsPerDevice = 56;

/// The last of a map's disjoint spans that overlaps `range`, or null.
template <typename Spans>
const typename Spans::value_type* find_overlap(const Spans& spans, Range range) {
  auto found = spans.lower_bound(range.end());
  if (found == spans.begin()) return nullptr;
  --found;
  return range.overlaps({found->first, found->second.size}) ? &*found : nullptr;
}

template <typename Spans>
bool contains_exactly(const Spans& spans, Range range) {
  const auto found = spans.find(range.start);
  return found != spans.end() && found->second.size == range.size;
}

}  // namespace

bool overlap(const std::vector<Range>& some, const std::vector<Range>& others) {
  return std::ranges::any_of(some, [&](const Range& one) {
    return std::ranges::any_of(others, [&](const Range& other) { return one.overlaps(other); });
  });
}

SimulatedMemory::SimulatedMemory(DeviceId device, std::size_t total, std::size_t granularity)
    : total_(total),
      granularity_(granularity),
      next_address_(static_cast<Address>(device + 1) << kBitsPerDevice),
      next_physical_(next_address_) {}

DeviceId SimulatedMemory::device_of(Address address) {
  return static_cast<DeviceId>(address >> kBitsPerDevice) - 1;
}

/// Segments follow each other with no gap, which exposes a block that lies in two.
std::optional<Address> SimulatedMemory::allocate_segment(std::size_t size) {
  const std::optional<PageHandle> handle = take(size);
  if (!handle) return std::nullopt;
  pages_.at(*handle) = {size, /*mappings=*/1, /*handles=*/0};
  const Address start = std::exchange(next_address_, next_address_ + size);
  mappings_.emplace_hint(mappings_.end(), start, Mapping{size, *handle, /*is_segment=*/true, {}});
  return start;
}

void SimulatedMemory::free_segment(Address start) {
  const auto found = mappings_.find(start);
  require(found != mappings_.end() && found->second.is_segment,
          "freed a segment twice, or on the wrong device");
  remove_mapping(found);
}

Address SimulatedMemory::reserve(std::size_t size) {
  require(granularity_ > 0, "this GPU has no virtual memory");
  require(size > 0 && size % granularity_ == 0, "a reservation is not whole pages");
  next_address_ = round_up(next_address_, granularity_);
  reservations_[next_address_] = {size};
  return std::exchange(next_address_, next_address_ + size);
}

void SimulatedMemory::unreserve(Range addresses) {
  require(contains_exactly(reservations_, addresses), "freed addresses that are not reserved");
  require(find_overlap(mappings_, addresses) == nullptr, "freed addresses that are still mapped");
  reservations_.erase(addresses.start);
}

std::optional<PageHandle> SimulatedMemory::create(std::size_t size, bool on_host) {
  require(granularity_ > 0, "this GPU has no virtual memory");
  require(size > 0 && size % granularity_ == 0, "a page is not a multiple of the granularity");
  return take(size, on_host);
}

std::optional<PageHandle> SimulatedMemory::take(std::size_t size, bool on_host) {
  if (!on_host && size > total_ - used_) return std::nullopt;
  const PageHandle handle{next_physical_};
  next_physical_ += size;
  (on_host ? used_on_host_ : used_) += size;
  peak_ = std::max(peak_, used_);
  pages_[handle] = {.size = size, .on_host = on_host};
  return handle;
}

void SimulatedMemory::require_handle(PageHandle handle) const {
  const auto page = pages_.find(handle);
  require(page != pages_.end() && page->second.handles > 0,
          "used a page that was released, or on the wrong device");
}

void SimulatedMemory::retain(PageHandle handle) {
  require_handle(handle);
  ++pages_.at(handle).handles;
}

void SimulatedMemory::release(PageHandle handle) {
  require_handle(handle);
  --pages_.at(handle).handles;
  return_if_unused(handle);
}

void SimulatedMemory::map(Range addresses, PageHandle handle) {
  require_handle(handle);
  const auto page = pages_.find(handle);
  require(addresses.size == page->second.size, "mapped part of a page");
  require(addresses.start % granularity_ == 0, "mapped at a misaligned address");
  const auto* reserved = find_overlap(reservations_, addresses);
  require(reserved != nullptr && reserved->first <= addresses.start &&
              addresses.end() <= reserved->first + reserved->second.size,
          "mapped outside a reservation");
  const auto after = mappings_.lower_bound(addresses.end());
  require(after == mappings_.begin() ||
              std::prev(after)->first + std::prev(after)->second.size <= addresses.start,
          "mapped over a mapping");
  mappings_.emplace_hint(after, addresses.start,
                         Mapping{addresses.size, handle, /*is_segment=*/false, {}});
  ++page->second.mappings;
}

void SimulatedMemory::unmap(Range addresses) {
  const auto found = mappings_.find(addresses.start);
  require(found != mappings_.end() && found->second.size == addresses.size,
          "unmapped something that is not one mapping");
  remove_mapping(found);
}

void SimulatedMemory::remove_mapping(std::map<Address, Mapping>::iterator mapping) {
  require(find_overlap(blocks_, {mapping->first, mapping->second.size}) == nullptr,
          "unmapped a live block");
  const PageHandle handle = mappings_.extract(mapping).mapped().page;
  --pages_.at(handle).mappings;
  return_if_unused(handle);
}

void SimulatedMemory::grant(Range addresses, DeviceId peer) {
  require(contains_exactly(mappings_, addresses), "granted access to what is not one mapping");
  mappings_.at(addresses.start).peers.insert(peer);
}

bool SimulatedMemory::is_granted(Range addresses, DeviceId peer) const {
  return std::ranges::all_of(mappings_, [&](const auto& item) {
    const auto& peers = item.second.is_segment ? segment_peers_ : item.second.peers;
    return peers.contains(peer) || !addresses.overlaps({item.first, item.second.size});
  });
}

bool SimulatedMemory::is_mapped(Address address) const {
  return find_overlap(mappings_, {address, 1}) != nullptr;
}

bool SimulatedMemory::is_segment(Address address) const {
  const auto* found = find_overlap(mappings_, {address, 1});
  return found != nullptr && found->second.is_segment;
}

std::vector<Range> SimulatedMemory::physical(Range addresses) const {
  std::vector<Range> pieces;
  for (Address at = addresses.start; at < addresses.end(); at += pieces.back().size) {
    const auto* found = find_overlap(mappings_, {at, 1});
    require(found != nullptr, "used an address that is not mapped on this device");
    const auto& [start, mapping] = *found;
    pieces.push_back({static_cast<std::size_t>(mapping.page) + (at - start),
                      std::min(addresses.end(), start + mapping.size) - at});
  }
  return pieces;
}

void SimulatedMemory::claim(Range addresses) {
  const auto next = mappings_.upper_bound(addresses.start);
  require(next == mappings_.end() || !next->second.is_segment || next->first >= addresses.end(),
          "a block lies in two segments");
  for (const Range& piece : physical(addresses)) {
    require(find_overlap(claimed_, piece) == nullptr, "two live blocks share a physical byte");
    claimed_[piece.start] = {piece.size};
  }
  blocks_[addresses.start] = {addresses.size};
}

void SimulatedMemory::unclaim(Address start) {
  const auto block = blocks_.extract(start);
  require(!block.empty(), "freed a block that is not live");
  for (const Range& piece : physical({start, block.mapped().size})) claimed_.erase(piece.start);
}

void SimulatedMemory::return_if_unused(PageHandle handle) {
  const Page page = pages_.at(handle);
  if (page.handles > 0 || page.mappings > 0) return;
  (page.on_host ? used_on_host_ : used_) -= page.size;
  pages_.erase(handle);
}

}  // namespace keel

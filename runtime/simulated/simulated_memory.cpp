#include "runtime/simulated/simulated_memory.h"

#include <algorithm>

#include "runtime/simulated/misuse.h"

namespace keel {
namespace {

constexpr unsigned kBitsPerDevice = 56;

/// The last of a map's disjoint spans that overlaps `extent`, or null.
template <typename Spans>
const typename Spans::value_type* find_overlap(const Spans& spans, Extent extent) {
  auto found = spans.lower_bound(extent.end());
  if (found == spans.begin()) return nullptr;
  --found;
  return extent.overlaps({found->first, found->second.size}) ? &*found : nullptr;
}

template <typename Spans>
bool contains_exactly(const Spans& spans, Extent extent) {
  const auto found = spans.find(extent.start);
  return found != spans.end() && found->second.size == extent.size;
}

}  // namespace

bool overlap(const std::vector<Extent>& some, const std::vector<Extent>& others) {
  return std::ranges::any_of(some, [&](const Extent& one) {
    return std::ranges::any_of(others, [&](const Extent& other) { return one.overlaps(other); });
  });
}

SimulatedMemory::SimulatedMemory(DeviceId device, std::size_t total, std::size_t granularity)
    : total_(total),
      granularity_(granularity),
      next_address_(static_cast<Address>(device + 1) << kBitsPerDevice),
      next_physical_(next_address_) {}

Address SimulatedMemory::reserve(std::size_t size) {
  require(size > 0 && size % granularity_ == 0, "a reservation is not whole pages");
  reservations_[next_address_] = {size};
  next_address_ += size;
  return next_address_ - size;
}

void SimulatedMemory::unreserve(Extent addresses) {
  require(contains_exactly(reservations_, addresses), "freed addresses that are not reserved");
  require(find_overlap(mappings_, addresses) == nullptr, "freed addresses that are still mapped");
  reservations_.erase(addresses.start);
}

std::optional<PageHandle> SimulatedMemory::create(std::size_t size) {
  require(size > 0 && size % granularity_ == 0, "a page is not a multiple of the granularity");
  if (size > total_ - used_) return std::nullopt;
  const PageHandle handle{next_physical_};
  next_physical_ += size;
  used_ += size;
  pages_[handle] = {size};
  return handle;
}

void SimulatedMemory::release(PageHandle handle) {
  const auto page = pages_.find(handle);
  require(page != pages_.end() && !page->second.released,
          "released a page twice, or on the wrong device");
  page->second.released = true;
  return_if_unused(handle);
}

void SimulatedMemory::map(Extent addresses, PageHandle handle) {
  const auto page = pages_.find(handle);
  require(page != pages_.end() && !page->second.released,
          "mapped a page that was released, or is on another device");
  require(addresses.size == page->second.size, "mapped part of a page");
  require(addresses.start % granularity_ == 0, "mapped at a misaligned address");
  const auto* reserved = find_overlap(reservations_, addresses);
  require(reserved != nullptr && reserved->first <= addresses.start &&
              addresses.end() <= reserved->first + reserved->second.size,
          "mapped outside a reservation");
  require(find_overlap(mappings_, addresses) == nullptr, "mapped over a mapping");
  mappings_[addresses.start] = {addresses.size, handle, {}};
  ++page->second.mappings;
}

void SimulatedMemory::unmap(Extent addresses) {
  require(contains_exactly(mappings_, addresses), "unmapped something that is not one mapping");
  require(find_overlap(blocks_, addresses) == nullptr, "unmapped a live block");
  const PageHandle handle = mappings_.extract(addresses.start).mapped().page;
  --pages_.at(handle).mappings;
  return_if_unused(handle);
}

void SimulatedMemory::grant(Extent addresses, DeviceId peer) {
  require(contains_exactly(mappings_, addresses), "granted access to what is not one mapping");
  mappings_.at(addresses.start).peers.insert(peer);
}

bool SimulatedMemory::is_granted(Extent addresses, DeviceId peer) const {
  return std::ranges::all_of(mappings_, [&](const auto& item) {
    return item.second.peers.contains(peer) || !addresses.overlaps({item.first, item.second.size});
  });
}

std::vector<Extent> SimulatedMemory::physical(Extent addresses) const {
  std::vector<Extent> pieces;
  for (Address at = addresses.start; at < addresses.end(); at += pieces.back().size) {
    const auto* found = find_overlap(mappings_, {at, 1});
    require(found != nullptr, "used an address that is not mapped on this device");
    const auto& [start, mapping] = *found;
    pieces.push_back({static_cast<std::size_t>(mapping.page) + (at - start),
                      std::min(addresses.end(), start + mapping.size) - at});
  }
  return pieces;
}

void SimulatedMemory::claim(Extent addresses) {
  for (const Extent& piece : physical(addresses)) {
    require(find_overlap(claimed_, piece) == nullptr, "two live blocks share a physical byte");
    claimed_[piece.start] = {piece.size};
  }
  blocks_[addresses.start] = {addresses.size};
}

void SimulatedMemory::unclaim(Address start) {
  const auto block = blocks_.extract(start);
  require(!block.empty(), "freed a block that is not live");
  for (const Extent& piece : physical({start, block.mapped().size})) claimed_.erase(piece.start);
}

void SimulatedMemory::return_if_unused(PageHandle handle) {
  const Page page = pages_.at(handle);
  if (!page.released || page.mappings > 0) return;
  used_ -= page.size;
  pages_.erase(handle);
}

}  // namespace keel

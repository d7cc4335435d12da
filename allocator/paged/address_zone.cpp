#include "allocator/paged/address_zone.h"

#include "allocator/common/or_undo.h"

namespace keel {

AddressZone::AddressZone(const Pool::Context& context, std::size_t page_size, std::size_t capacity)
    : context_(context), page_size_(page_size), capacity_(capacity) {}

AddressZone::~AddressZone() {
  while (!mapped_.empty()) unmap(*mapped_.begin());
  if (reserved_ > 0) context_.driver.free_addresses(context_.device, base_, reserved_);
}

bool AddressZone::map(std::span<const std::size_t> slots, std::span<const PageHandle> pages) {
  if (reserved_ == 0) {
    base_ = context_.driver.reserve_addresses(context_.device, capacity_ * page_size_);
    reserved_ = capacity_ * page_size_;
  }
  // No work has seen these mappings, so they can go at once.
  const auto undo = [&] {
    for (const std::size_t slot : slots) unmap(slot);
  };
  undo();  // An earlier one may itself have failed.
  const auto map_runs = [&] {
    for (const Range& run : to_runs(slots)) {
      if (!map_run(run, pages.first(run.size))) return false;
      pages = pages.subspan(run.size);
    }
    return true;
  };
  return or_undo(map_runs, undo);
}

bool AddressZone::map_run(Range slots, std::span<const PageHandle> pages) {
  if (!context_.driver.map(context_.device, address(slots.start), page_size_, pages)) return false;
  for (std::size_t slot = slots.start; slot < slots.end(); ++slot) mapped_.insert(slot);
  context_.statistics.totals.maps += static_cast<std::int64_t>(slots.size);
  for (const DeviceId peer : peers_) {
    for (std::size_t slot = slots.start; slot < slots.end(); ++slot) {
      context_.driver.grant_access(context_.device, address(slot), page_size_, peer);
    }
  }
  return true;
}

void AddressZone::unmap(std::size_t slot) {
  if (!is_mapped(slot)) return;
  context_.driver.unmap(context_.device, address(slot), page_size_);
  mapped_.erase(slot);
  ++context_.statistics.totals.unmaps;
}

void AddressZone::add_peer(DeviceId peer) {
  peers_.insert(peer);
  for (const std::size_t slot : mapped_) {
    context_.driver.grant_access(context_.device, address(slot), page_size_, peer);
  }
}

std::vector<Range> to_runs(std::span<const std::size_t> numbers) {
  std::vector<Range> runs;
  for (const std::size_t number : numbers) {
    if (runs.empty() || runs.back().end() != number) runs.push_back({number, 0});
    ++runs.back().size;
  }
  return runs;
}

}  // namespace keel

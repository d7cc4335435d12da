#include "allocator/guard/guarded_memory.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "allocator/common/or_undo.h"
#include "runtime/errors.h"
#include "runtime/units.h"

namespace keel {
namespace {

constexpr std::size_t kGpusOfAddresses = 32;

}  // namespace

GuardedMemory::GuardedMemory(Driver& driver, DeviceId device, OnOverwrite on_overwrite)
    : driver_(driver),
      device_(device),
      on_overwrite_(std::move(on_overwrite)),
      granularity_(driver.properties(device).page_granularity) {
  if (granularity_ == 0) {
    throw InvalidArgument("KEEL_ALLOCATOR=guard needs CUDA virtual memory, which device ", device,
                          " does not offer. Use compute-sanitizer with KEEL_ALLOCATOR=unpooled.");
  }
}

GuardedMemory::~GuardedMemory() {
  if (zone_.size > 0 && mappings_.empty()) driver_.free_addresses(device_, zone_.start, zone_.size);
}

std::optional<Address> GuardedMemory::map(std::size_t size) {
  const std::optional<PageHandle> page = driver_.create_page(device_, size);
  return page ? attach(*page, size, /*holds_canary=*/false) : std::nullopt;
}

void GuardedMemory::unmap(Address start) {
  driver_.release_page(device_, detach(start, withdraw(start), /*refill=*/false));
}

std::optional<Address> GuardedMemory::move(Address start) {
  const Mapping mapping = withdraw(start);
  const bool refill = mapping.requested.size < mapping.size;
  return attach(detach(start, mapping, refill), mapping.size, /*holds_canary=*/refill);
}

std::optional<Address> GuardedMemory::attach(PageHandle page, std::size_t size, bool holds_canary) {
  std::optional<Address> start;
  bool mapped = false;
  const auto undo = [&] {
    if (mapped) {
      driver_.wait_for_stream(stream_);
      driver_.unmap(device_, *start, size);
    }
    if (start) forget(*start);
    driver_.release_page(device_, page);
  };
  const auto map = [&] {
    start = take_addresses(size);
    mapped = start && driver_.map(device_, *start, size, {&page, 1});
    if (!mapped) return false;
    if (on_overwrite_ && !holds_canary) {
      // The block's stream is not ordered after this one.
      driver_.fill({*start, size}, kCanary, stream_);
      driver_.wait_for_stream(stream_);
    }
    const std::lock_guard lock(mutex_);
    for (const DeviceId peer : peers_) driver_.grant_access(device_, *start, size, peer);
    mappings_.at(*start).page = page;
    return true;
  };
  return or_undo(map, undo) ? start : std::nullopt;
}

/// The first gap that is wide enough, going round from the last mapping.
std::optional<Address> GuardedMemory::take_addresses(std::size_t size) {
  const std::lock_guard lock(mutex_);
  if (zone_.size == 0) {
    const std::size_t gpu = round_up(driver_.properties(device_).total_memory, granularity_);
    stream_ = driver_.create_stream(device_);
    zone_ = {driver_.reserve_addresses(device_, kGpusOfAddresses * gpu), kGpusOfAddresses * gpu};
    next_ = zone_.start + granularity_;
  }
  for (const Address from : {next_, zone_.start + granularity_}) {
    Address start = from;
    auto after = mappings_.lower_bound(start);
    for (; after != mappings_.end() && after->first < start + 2 * size; ++after) {
      start = after->first + 2 * after->second.size;
    }
    if (start + 2 * size > zone_.end()) continue;
    mappings_.emplace_hint(after, start, Mapping())->second.size = size;
    next_ = start + 2 * size;
    return start;
  }
  return std::nullopt;
}

void GuardedMemory::watch(Range requested, Stack stack) {
  if (!on_overwrite_) return;
  const std::lock_guard lock(mutex_);
  Mapping& mapping = std::prev(mappings_.upper_bound(requested.start))->second;
  mapping.requested = requested;
  mapping.stack = std::move(stack);
}

/// Its addresses stay taken, but no peer is given them any more.
GuardedMemory::Mapping GuardedMemory::withdraw(Address start) {
  const std::lock_guard lock(mutex_);
  Mapping& mapping = mappings_.at(start);
  return std::exchange(mapping, {mapping.size, std::nullopt, {}, nullptr});
}

PageHandle GuardedMemory::detach(Address start, const Mapping& mapping, bool refill) {
  if (on_overwrite_ && mapping.requested.size > 0) {
    // Reading the canaries waits for these too.
    if (refill) driver_.fill(mapping.requested, kCanary, stream_);
    if (const std::size_t front = mapping.requested.start - start; refill && front > kFrontBytes) {
      driver_.fill({start, front - kFrontBytes}, kCanary, stream_);
    }
    check_canaries({start, mapping.size}, mapping);
  }
  driver_.unmap(device_, start, mapping.size);
  forget(start);
  return mapping.page.value_or(PageHandle());
}

void GuardedMemory::check_canaries(Range addresses, const Mapping& mapping) {
  const Range block = mapping.requested;
  const std::size_t front = std::min(kFrontBytes, block.start - addresses.start);
  const auto is_changed = [](std::byte value) { return value != kCanary; };
  for (const Range side :
       {Range{block.end(), addresses.end() - block.end()}, Range{block.start - front, front}}) {
    if (side.size == 0) continue;
    std::vector<std::byte> bytes(side.size);
    driver_.read(bytes, side.start, stream_);
    const auto first = std::ranges::find_if(bytes, is_changed);
    if (first == bytes.end()) continue;
    const auto offset =
        static_cast<std::ptrdiff_t>(side.start - block.start) + (first - bytes.begin());
    on_overwrite_(
        concat("a kernel wrote ", offset < 0 ? "before the start" : "past the end",
               " of the block of ", block.size, " bytes at 0x", std::hex, block.start, std::dec,
               " on cuda:", device_, ". The first byte changed is at offset ", offset,
               ", and the number changed is ", std::ranges::count_if(bytes, is_changed), '.'),
        mapping.stack);
  }
}

void GuardedMemory::forget(Address start) {
  const std::lock_guard lock(mutex_);
  mappings_.erase(start);
}

PageHandle GuardedMemory::page_at(Address start) {
  const std::lock_guard lock(mutex_);
  return mappings_.at(start).page.value_or(PageHandle());
}

void GuardedMemory::add_peer(DeviceId peer) {
  const std::lock_guard lock(mutex_);
  peers_.insert(peer);
  for (const auto& [start, mapping] : mappings_) {
    if (mapping.page) driver_.grant_access(device_, start, mapping.size, peer);
  }
}

}  // namespace keel

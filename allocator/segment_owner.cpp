#include "allocator/segment_owner.h"

#include <algorithm>
#include <exception>
#include <utility>

namespace keel {

SegmentOwner::Source SegmentOwner::Source::of_driver(Driver& driver, DeviceId device) {
  return {
      [&driver, device](std::size_t size, Stream) { return driver.allocate_segment(device, size); },
      [&driver, device](Address start) { driver.free_segment(device, start); }};
}

SegmentOwner::~SegmentOwner() {
  for (const auto& [start, piece] : pieces_) source_.free(start);
}

void SegmentOwner::count_awaiting(StreamIndex stream, std::span<std::size_t> by_owner) const {
  if (is_private()) return;
  const StreamFences::Horizon horizon = context_.fences.horizon(stream);
  for (const auto& [start, piece] : pieces_) {
    if (piece.used > 0 || horizon.admits(piece.fence)) continue;
    by_owner[piece.fence.owner] += piece.addresses.size;
  }
}

bool SegmentOwner::has_cached() const {
  return std::ranges::any_of(pieces_, [](const auto& item) { return item.second.used == 0; });
}

std::vector<Segment> SegmentOwner::segments() const {
  std::vector<Segment> all;
  all.reserve(pieces_.size());
  for (const auto& [start, piece] : pieces_) {
    all.push_back({piece.addresses, context_.fences.stream(piece.fence.owner).id, piece.size_class,
                   piece.serial});
  }
  return all;
}

SegmentOwner::Piece* SegmentOwner::create(std::size_t size, SizeClass kind, StreamIndex stream,
                                          std::size_t allowance) {
  if (size > allowance) return nullptr;
  const Stream owner = context_.fences.stream(stream);
  std::optional<Address> start;
  {
    const Statistics::Order order(context_.statistics, size);
    const Unlocked unlocked(context_.mutex);
    start = source_.allocate(size, owner);
  }
  if (!start) return nullptr;

  Piece& piece = pieces_[*start] = {{*start, size}, kind, next_serial_++, {stream, 0}};
  offer(piece);
  held_ += size;
  context_.statistics.take(kind, size);
  ++context_.statistics.totals.maps;
  note(History::Action::segment_allocated, piece);
  return &piece;
}

SegmentOwner::Piece* SegmentOwner::take_over(StreamIndex stream,
                                             const std::function<bool(const Piece&)>& suits) {
  if (is_private()) return nullptr;
  std::vector<Piece*> suitable;
  for (auto& [start, piece] : pieces_) {
    if (piece.used == 0 && suits(piece)) suitable.push_back(&piece);
  }
  if (suitable.empty()) return nullptr;
  context_.fences.advance();
  const StreamFences::Horizon horizon = context_.fences.horizon(stream);
  std::erase_if(suitable, [&](const Piece* piece) { return !horizon.admits(piece->fence); });
  if (suitable.empty()) return nullptr;

  Piece* best = std::ranges::min(suitable, {}, [](Piece* piece) { return piece->addresses.size; });
  withdraw(*best);
  best->fence = {stream, context_.fences.epoch()};
  offer(*best);
  return best;
}

Placed SegmentOwner::occupy(Piece& piece, Range block) {
  set_used(piece, piece.used + block.size);
  return {block.start, piece.size_class};
}

void SegmentOwner::vacate(Piece& piece, std::size_t size, Epoch epoch) {
  set_used(piece, piece.used - size);
  piece.fence.epoch = std::max(piece.fence.epoch, epoch);
}

const SegmentOwner::Piece& SegmentOwner::piece_at(Address address) const {
  return std::prev(pieces_.upper_bound(address))->second;
}

SegmentOwner::Piece& SegmentOwner::piece_at(Address address) {
  return std::prev(pieces_.upper_bound(address))->second;
}

void SegmentOwner::release_unused(std::optional<Address> only) {
  if (context_.fences.may_be_capturing()) return;
  const StreamFences::Horizon passed = context_.fences.horizon(std::nullopt);
  std::vector<Address> unused;
  for (const auto& [start, piece] : pieces_) {
    if (only && !piece.addresses.overlaps({*only, 1})) continue;
    if (piece.used == 0 && passed.admits(piece.fence)) unused.push_back(start);
  }
  for (const Address start : unused) {
    const Piece piece = pieces_.extract(start).mapped();
    withdraw(piece);
    held_ -= piece.addresses.size;
    context_.statistics.give_back(piece.size_class, piece.addresses.size);
    ++context_.statistics.totals.unmaps;
    note(History::Action::segment_freed, piece);
  }
  const Unlocked unlocked(context_.mutex);
  std::exception_ptr failure;
  for (const Address start : unused) {
    try {
      source_.free(start);
    } catch (...) {
      failure = std::current_exception();  // It must not cost the other segments too.
    }
  }
  if (failure) std::rethrow_exception(failure);
}

void SegmentOwner::set_used(Piece& piece, std::size_t used) {
  context_.statistics.change_use(piece.size_class, piece.addresses.size,
                                 std::exchange(piece.used, used), used);
}

void SegmentOwner::note(History::Action action, const Piece& piece) {
  context_.history.note(action, piece.addresses.start, piece.addresses.size,
                        context_.fences.stream(piece.fence.owner).id, id());
}

}  // namespace keel

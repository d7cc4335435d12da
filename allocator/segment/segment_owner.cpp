#include "allocator/segment/segment_owner.h"

#include <algorithm>
#include <utility>

namespace keel {

SegmentOwner::Source SegmentOwner::Source::of_driver(Driver& driver, DeviceId device) {
  return {
      [&driver, device](std::size_t size, Stream) { return driver.allocate_segment(device, size); },
      [&driver, device](Address start) { driver.free_segment(device, start); }};
}

SegmentOwner::~SegmentOwner() {
  for (const auto& [start, segment] : segments_) source_.free(start);
}

std::size_t SegmentOwner::pending_bytes(StreamIndex stream) const {
  if (is_private()) return 0;
  std::size_t bytes = 0;
  const StreamFences::Completed completed = context_.fences.completed(stream);
  for (StreamIndex owner = 0; owner < unused_by_fence_.size(); ++owner) {
    const std::map<Epoch, std::size_t>& epochs = unused_by_fence_[owner];
    for (auto last = epochs.rbegin(); last != epochs.rend(); ++last) {
      if (completed.admits({owner, last->first})) break;
      bytes += last->second;
    }
  }
  return bytes;
}

std::vector<Segment> SegmentOwner::segments() const {
  std::vector<Segment> all;
  all.reserve(segments_.size());
  for (const auto& [start, segment] : segments_) {
    all.push_back({segment.addresses, context_.fences.stream(segment.fence.owner).id,
                   segment.size_class,
                   /*is_pages=*/false, segment.serial});
  }
  return all;
}

SegmentCalls SegmentOwner::request_segment(std::size_t size, StreamIndex stream,
                                           std::size_t budget) {
  const std::size_t bytes = segment_size(size);
  if (bytes > budget) return {};
  return {{[this, bytes, owner = context_.fences.stream(stream)] {
             return source_.allocate(bytes, owner);
           },
           [=, this](Address start) {
             add({start, bytes}, size_class(size), stream);
           },
           bytes}};
}

SegmentCall SegmentOwner::relocate(Address start, std::function<std::optional<Address>()> move) {
  const OwnedSegment segment = remove(start);
  const auto add_at = [this, segment](Address moved) {
    add({moved, segment.addresses.size}, segment.size_class, segment.fence.owner);
  };
  return {std::move(move), add_at, segment.addresses.size};
}

void SegmentOwner::add(Range addresses, SizeClass kind, StreamIndex stream) {
  OwnedSegment& segment =
      segments_[addresses.start] = {addresses, kind, next_serial_++, {stream, 0}};
  list_as_unused(segment);
  offer(segment);
  reserved_bytes_ += addresses.size;
  context_.statistics.take(kind, addresses.size);
  ++context_.statistics.totals.maps;
  note(History::Action::segment_allocated, segment);
}

SegmentOwner::OwnedSegment SegmentOwner::remove(Address start) {
  const auto found = segments_.find(start);
  unlist(found->second);
  withdraw(found->second);
  const OwnedSegment segment = segments_.extract(found).mapped();
  reserved_bytes_ -= segment.addresses.size;
  context_.statistics.give_back(segment.size_class, segment.addresses.size);
  ++context_.statistics.totals.unmaps;
  note(History::Action::segment_freed, segment);
  return segment;
}

SegmentOwner::OwnedSegment* SegmentOwner::take_from_other_stream(
    StreamIndex stream, std::vector<OwnedSegment*> suitable) {
  if (is_private() || suitable.empty()) return nullptr;
  const auto freed_at = [](const OwnedSegment* segment) { return segment->fence.epoch; };
  context_.fences.advance(freed_at(std::ranges::max(suitable, {}, freed_at)));
  const StreamFences::Completed completed = context_.fences.completed(stream);
  std::erase_if(suitable,
                [&](const OwnedSegment* segment) { return !completed.admits(segment->fence); });
  if (suitable.empty()) return nullptr;

  OwnedSegment* best = std::ranges::min(suitable, {}, [](OwnedSegment* segment) {
    return std::pair(segment->addresses.size, segment->addresses.start);
  });
  withdraw(*best);
  unlist(*best);
  best->fence.owner = stream;
  list_as_unused(*best);
  offer(*best);
  return best;
}

Allocation SegmentOwner::occupy(OwnedSegment& segment, Range block) {
  set_used(segment, segment.used + block.size);
  return {block.start, segment.size_class};
}

void SegmentOwner::vacate(OwnedSegment& segment, std::size_t size, Epoch epoch) {
  segment.fence.epoch = std::max(segment.fence.epoch, epoch);
  set_used(segment, segment.used - size);
}

const SegmentOwner::OwnedSegment& SegmentOwner::segment_at(Address address) const {
  return std::prev(segments_.upper_bound(address))->second;
}

SegmentOwner::OwnedSegment& SegmentOwner::segment_at(Address address) {
  return std::prev(segments_.upper_bound(address))->second;
}

SegmentCalls SegmentOwner::release_unused(std::optional<Address> only) {
  if (context_.fences.may_be_capturing()) return {};
  const StreamFences::Completed passed = context_.fences.completed(std::nullopt);
  std::vector<Address> unused;
  const auto consider = [&](const OwnedSegment& segment) {
    if (segment.used == 0 && passed.admits(segment.fence))
      unused.push_back(segment.addresses.start);
  };
  if (!only) {
    for (const OwnedSegment* segment : unused_) consider(*segment);
  } else if (const auto after = segments_.upper_bound(*only); after != segments_.begin()) {
    const OwnedSegment& segment = std::prev(after)->second;
    if (segment.addresses.overlaps({*only, 1})) consider(segment);
  }
  SegmentCalls calls;
  for (const Address start : unused) {
    remove(start);
    calls.push_back({[this, start]() -> std::optional<Address> {
      source_.free(start);
      return std::nullopt;
    }});
  }
  return calls;
}

void SegmentOwner::set_used(OwnedSegment& segment, std::size_t used) {
  if (segment.used == 0) unlist(segment);
  if (used == 0) list_as_unused(segment);
  context_.statistics.change_use(segment.size_class, segment.addresses.size,
                                 std::exchange(segment.used, used), used);
}

void SegmentOwner::list_as_unused(OwnedSegment& segment) {
  segment.place_among_unused = unused_.size();
  unused_.push_back(&segment);
  unused_bytes_ += segment.addresses.size;
  unused_by_fence_.resize(std::max<std::size_t>(unused_by_fence_.size(), segment.fence.owner + 1));
  unused_by_fence_[segment.fence.owner][segment.fence.epoch] += segment.addresses.size;
}

void SegmentOwner::unlist(const OwnedSegment& segment) {
  const std::size_t place = segment.place_among_unused;
  unused_[place] = unused_.back();
  unused_[place]->place_among_unused = place;
  unused_.pop_back();
  unused_bytes_ -= segment.addresses.size;
  std::map<Epoch, std::size_t>& epochs = unused_by_fence_[segment.fence.owner];
  const auto bytes = epochs.find(segment.fence.epoch);
  if ((bytes->second -= segment.addresses.size) == 0) epochs.erase(bytes);
}

void SegmentOwner::note(History::Action action, const OwnedSegment& segment) {
  context_.history.note(action, segment.addresses.start, segment.addresses.size,
                        context_.fences.stream(segment.fence.owner).id, id());
}

}  // namespace keel

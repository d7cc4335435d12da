#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "runtime/units.h"

namespace keel {

/// The division that PyTorch's statistics make.
enum class SizeClass : std::uint8_t { small, large };

constexpr std::size_t kMaxSmallSize = 1_MiB;

constexpr SizeClass size_class(std::size_t size) {
  return size <= kMaxSmallSize ? SizeClass::small : SizeClass::large;
}

/// One quantity, for each size class and in all. Each allocation changes several, so it stores
/// only what cannot be worked out.
class Counters {
 public:
  struct Reading {
    std::int64_t current = 0;
    std::int64_t peak = 0;
    std::int64_t added = 0;
    std::int64_t removed = 0;
  };

  void add(SizeClass kind, std::size_t amount) {
    Part& part = parts_[static_cast<std::size_t>(kind)];
    part.current += amount;
    part.added += amount;
    if (part.current > part.peak) [[unlikely]]
      part.peak = part.current;
    if (current() > peak_) [[unlikely]]
      peak_ = current();
  }
  void remove(SizeClass kind, std::size_t amount) {
    parts_[static_cast<std::size_t>(kind)].current -= amount;
  }

  std::size_t current() const { return parts_[0].current + parts_[1].current; }
  std::size_t peak() const { return peak_; }
  Reading of(SizeClass kind) const { return read(parts_[static_cast<std::size_t>(kind)]); }
  Reading all() const {
    return read({current(), peak_, parts_[0].added + parts_[1].added,
                 parts_[0].at_reset + parts_[1].at_reset});
  }

  void reset_peaks() {
    for (Part& part : parts_) part.peak = part.current;
    peak_ = current();
  }
  void reset_totals() {
    for (Part& part : parts_) part = {part.current, part.peak, 0, part.current};
  }

 private:
  struct Part {
    std::size_t current = 0;
    std::size_t peak = 0;
    std::size_t added = 0;
    std::size_t at_reset = 0;
  };

  static Reading read(const Part& part) {
    const auto to_signed = [](std::size_t value) { return static_cast<std::int64_t>(value); };
    return {to_signed(part.current), to_signed(part.peak), to_signed(part.added),
            to_signed(part.at_reset + part.added - part.current)};
  }

  std::array<Part, 2> parts_;
  std::size_t peak_ = 0;
};

/// The statistics of one device, or of a pool on the host. In bytes, requested <= allocated <=
/// active
/// <= `backed_bytes`.
struct Statistics {
  /// Blocks that have not been freed: their number, the bytes asked for, and those rounded up.
  Counters allocations, requested_bytes, allocated_bytes;
  /// The same, with the freed blocks that still wait for a recorded stream.
  Counters active_blocks, active_bytes;
  /// Pages and segments that are partly used, and their unused bytes, which cannot be returned.
  Counters split_pages, split_bytes;
  /// The pages and segments reserved from the driver. A page counts once, whatever its addresses.
  Counters pages, reserved_bytes;
  /// The pages that are not on the GPU, and so not among those.
  Counters spilled_bytes;
  std::size_t asleep_bytes = 0;
  /// The idle part of `spilled_bytes`. Only DeviceMonitor's copies have it.
  std::size_t idle_spilled_bytes = 0;
  /// What is being allocated outside the lock. It counts against the limit.
  std::size_t in_flight_bytes = 0;

  struct Totals {
    std::int64_t maps = 0;  ///< Segments count here too.
    std::int64_t unmaps = 0;
    std::int64_t device_waits = 0;
    std::int64_t retries = 0;
    std::int64_t spills = 0;
    std::int64_t out_of_memory_errors = 0;
  } totals;

  std::size_t backed_bytes() const {
    return reserved_bytes.current() + spilled_bytes.current() + asleep_bytes;
  }

  // What happens to one block.

  void count_allocated(SizeClass kind, std::size_t requested, std::size_t size) {
    allocations.add(kind, 1);
    requested_bytes.add(kind, requested);
    allocated_bytes.add(kind, size);
    active_blocks.add(kind, 1);
    active_bytes.add(kind, size);
  }
  void count_freed(SizeClass kind, std::size_t requested, std::size_t size) {
    allocations.remove(kind, 1);
    requested_bytes.remove(kind, requested);
    allocated_bytes.remove(kind, size);
  }
  void count_reusable(SizeClass kind, std::size_t size) {
    active_blocks.remove(kind, 1);
    active_bytes.remove(kind, size);
  }

  // What happens to one page or segment.

  void take(SizeClass kind, std::size_t size) {
    pages.add(kind, 1);
    reserved_bytes.add(kind, size);
  }
  void give_back(SizeClass kind, std::size_t size) {
    pages.remove(kind, 1);
    reserved_bytes.remove(kind, size);
  }
  void change_use(SizeClass kind, std::size_t size, std::size_t was_used, std::size_t used) {
    const std::size_t before = was_used == 0 ? 0 : size - was_used;
    const std::size_t after = used == 0 ? 0 : size - used;
    if (after == before) return;
    if (after > before) {
      split_bytes.add(kind, after - before);
      if (before == 0) split_pages.add(kind, 1);
      return;
    }
    split_bytes.remove(kind, before - after);
    if (after == 0) split_pages.remove(kind, 1);
  }

  /// Whether a block has been freed, and is still kept from reuse for a recorded stream.
  bool any_block_waits() const { return active_blocks.current() > allocations.current(); }

  void reset_peaks() {
    for (Counters* counters : all_counters()) counters->reset_peaks();
  }
  void reset_totals() {
    for (Counters* counters : all_counters()) counters->reset_totals();
    totals = {};
  }

 private:
  std::array<Counters*, 10> all_counters() {
    return {&allocations, &requested_bytes, &allocated_bytes, &active_blocks,  &active_bytes,
            &split_pages, &split_bytes,     &pages,           &reserved_bytes, &spilled_bytes};
  }
};

}  // namespace keel

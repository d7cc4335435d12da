#pragma once

#include <set>
#include <span>
#include <vector>

#include "allocator/pool/pool.h"

namespace keel {

/// A range of addresses in slots of one page size, and the driver's calls on them. It is reserved
/// when the first slot is mapped, and unmapped when destroyed.
class AddressZone {
 public:
  AddressZone(const Pool::Context& context, std::size_t page_size, std::size_t capacity);
  AddressZone(const AddressZone&) = delete;
  AddressZone& operator=(const AddressZone&) = delete;
  ~AddressZone();

  std::size_t capacity() const { return capacity_; }
  Address base() const { return base_; }
  Address address(std::size_t slot) const { return base_ + slot * page_size_; }
  bool contains(Address address) const { return address - base_ < reserved_; }

  /// Maps one page at each of the empty `slots`, which ascend. Does all of it or, when the GPU is
  /// full or fails, none.
  [[nodiscard]] bool map(std::span<const std::size_t> slots, std::span<const PageHandle> pages);
  bool is_mapped(std::size_t slot) const { return mapped_.contains(slot); }
  /// Does nothing if it is not mapped. No queued work may use the slot.
  void unmap(std::size_t slot);
  /// Opens every mapping, present and future, to kernels on `peer`.
  void add_peer(DeviceId peer);

 private:
  bool map_run(Range slots, std::span<const PageHandle> pages);

  Address base_ = 0;
  std::size_t reserved_ = 0;
  const Pool::Context context_;
  const std::size_t page_size_;
  const std::size_t capacity_;
  std::set<std::size_t> mapped_;
  std::set<DeviceId> peers_;
};

/// Ascending numbers, as runs of consecutive ones.
std::vector<Range> to_runs(std::span<const std::size_t> numbers);

}  // namespace keel

#pragma once

#include <map>
#include <optional>
#include <set>
#include <unordered_map>
#include <utility>
#include <vector>

#include "runtime/driver.h"
#include "runtime/range.h"

namespace keel {

bool overlap(const std::vector<Range>& some, const std::vector<Range>& others);

/// One simulated GPU's pages and page table, and the blocks that are said to live in them.
/// Addresses and handles differ between devices, which exposes a wrong device.
class SimulatedMemory {
 public:
  SimulatedMemory(DeviceId device, std::size_t total, std::size_t granularity);

  static DeviceId device_of(Address address);

  MemoryInfo info() const { return {total_ - used_, total_}; }
  /// The most that was used since the last call.
  std::size_t take_peak() { return std::exchange(peak_, used_); }
  std::size_t used_on_host() const { return used_on_host_; }
  std::size_t mapping_count() const { return mappings_.size(); }

  std::optional<Address> allocate_segment(std::size_t size);
  void free_segment(Address start);
  void open_segments(DeviceId peer) { segment_peers_.insert(peer); }

  Address reserve(std::size_t size);
  void unreserve(Range addresses);
  std::optional<PageHandle> create(std::size_t size, bool on_host);
  void require_handle(PageHandle handle) const;
  bool is_on_host(PageHandle handle) const { return pages_.at(handle).on_host; }
  void retain(PageHandle handle);
  void release(PageHandle handle);
  void map(Range addresses, PageHandle handle);
  void unmap(Range addresses);
  void grant(Range addresses, DeviceId peer);
  bool is_granted(Range addresses, DeviceId peer) const;

  bool is_mapped(Address address) const;
  bool is_segment(Address address) const;
  /// The physical bytes behind `addresses`, all of which must be mapped.
  std::vector<Range> physical(Range addresses) const;

  void claim(Range addresses);
  void unclaim(Address start);

 private:
  /// A page's handle is its physical address, and is never used again.
  struct Page {
    std::size_t size = 0;
    int mappings = 0;
    int handles = 1;
    bool on_host = false;
  };
  struct Mapping {
    std::size_t size = 0;
    PageHandle page{};
    bool is_segment = false;  ///< Its page has no handle.
    std::set<DeviceId> peers;
  };
  struct Span {
    std::size_t size = 0;
  };

  std::optional<PageHandle> take(std::size_t size, bool on_host = false);
  void remove_mapping(std::map<Address, Mapping>::iterator mapping);
  void return_if_unused(PageHandle handle);

  std::size_t total_;
  std::size_t granularity_;
  std::size_t used_ = 0;
  std::size_t peak_ = 0;
  std::size_t used_on_host_ = 0;
  Address next_address_;
  std::size_t next_physical_;
  std::unordered_map<PageHandle, Page> pages_;
  std::map<Address, Span> reservations_;
  std::map<Address, Mapping> mappings_;
  std::set<DeviceId> segment_peers_;
  std::map<Address, Span> blocks_;
  std::map<std::size_t, Span> claimed_;  ///< By physical address.
};

}  // namespace keel

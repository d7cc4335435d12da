#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>

#include "allocator/observe/history.h"
#include "runtime/driver.h"

namespace keel {

/// One device's mappings under the `guard` strategy. Any thread may call it.
///
/// Each mapping is followed by at least its own size of unmapped addresses. They are handed out in
/// a circle, so a freed one stays unmapped for as long as possible. A new mapping is filled with
/// the canary, and what lies next to its block must still hold that when it is unmapped.
class GuardedMemory {
 public:
  /// Given what was found, and where the block was allocated if the history knows.
  using OnOverwrite = std::function<void(const std::string& finding, const Stack& stack)>;

  /// Read as a number of any type it is far from ordinary ones, so programs seldom write it.
  static constexpr std::byte kCanary{0xFE};
  /// How far before a block the canary is checked.
  static constexpr std::size_t kFrontBytes = 4096;

  /// Without `on_overwrite` there are no canaries. Throws InvalidArgument without virtual memory.
  GuardedMemory(Driver& driver, DeviceId device, OnOverwrite on_overwrite);
  GuardedMemory(const GuardedMemory&) = delete;
  GuardedMemory& operator=(const GuardedMemory&) = delete;
  /// Everything must have been unmapped.
  ~GuardedMemory();

  /// Sizes are multiples of this.
  std::size_t granularity() const { return granularity_; }
  /// Nothing if the GPU is full.
  std::optional<Address> map(std::size_t size);
  /// Notes which bytes of a mapping the program may write.
  void watch(Range requested, Stack stack);
  /// For both of these, no work that uses it may be queued.
  void unmap(Address start);
  /// Gives its memory a new address, and is quicker than making a new one.
  std::optional<Address> move(Address start);

  PageHandle page_at(Address start);
  void add_peer(DeviceId peer);

 private:
  struct Mapping {
    std::size_t size = 0;
    std::optional<PageHandle> page;  ///< Once it is mapped.
    Range requested;
    Stack stack;
  };

  /// Releases the page if it fails.
  std::optional<Address> attach(PageHandle page, std::size_t size, bool holds_canary);
  Mapping withdraw(Address start);
  /// With `refill`, the page holds only the canary again. That needs room for one beside the block.
  PageHandle detach(Address start, const Mapping& mapping, bool refill);
  std::optional<Address> take_addresses(std::size_t size);
  void check_canaries(Range addresses, const Mapping& mapping);
  void forget(Address start);

  Driver& driver_;
  const DeviceId device_;
  const OnOverwrite on_overwrite_;
  const std::size_t granularity_;
  Range zone_;
  Stream stream_;

  std::mutex mutex_;  ///< Never held while waiting for the GPU.
  Address next_ = 0;
  std::map<Address, Mapping> mappings_;
  std::set<DeviceId> peers_;
};

}  // namespace keel

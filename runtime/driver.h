#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>

#include "runtime/descriptor.h"
#include "runtime/range.h"

namespace keel {

using DeviceId = int;
using Address = std::uintptr_t;
enum class PageHandle : std::uint64_t {};
enum class EventHandle : std::uintptr_t {};
enum class StreamId : std::uintptr_t {};  ///< Zero is the device's default stream.

struct Stream {
  DeviceId device = 0;
  StreamId id{};
  /// False for a stream that its maker may destroy. Keel passes such a stream to the driver only
  /// during a call that was given it, when freeing a block that it was recorded on, or to see the
  /// end of a capture that it was part of.
  bool permanent = true;

  bool operator==(const Stream& other) const { return device == other.device && id == other.id; }
};

/// An address, and the device whose memory is there.
struct Location {
  DeviceId device = 0;
  Address address = 0;
};

struct MemoryInfo {
  std::size_t free = 0;
  std::size_t total = 0;
};

struct DeviceProperties {
  std::size_t total_memory = 0;
  /// Pages and their addresses are multiples of this. Zero where virtual memory is missing.
  std::size_t page_granularity = 0;
  int architecture = 0;  ///< 90 for sm_90.
  std::size_t shared_memory_per_block = 0;
  /// Its memory is the host's, so more can be had than `memory_info` reports as free.
  bool integrated = false;
  int multiprocessors = 0;
  std::size_t l2_cache = 0;
  bool has_host_pages = false;
};

/// The one way from Keel to a card's memory, streams and events.
///
/// Any thread may call any method, whatever its current device, and finds that unchanged
/// afterwards. Only `free_segment`, `free_pinned`, `read` and the `wait` methods block on the card.
/// Failures throw DriverError, or OutOfMemory or InvalidArgument where that is the cause.
class Driver {
 public:
  using Time = std::chrono::steady_clock::time_point;

  Driver() = default;
  Driver(const Driver&) = delete;
  Driver& operator=(const Driver&) = delete;
  virtual ~Driver() = default;

  /// None of these four creates a context. The count is zero where no driver is installed.
  virtual int device_count() = 0;
  /// The newest CUDA that the driver runs: 13000 for 13.0, and zero if there is no driver.
  virtual int cuda_version() = 0;
  virtual DeviceProperties properties(DeviceId device) = 0;
  virtual std::string name(DeviceId device) = 0;

  /// Creates the device's context, as any of the calls below would.
  virtual void open(DeviceId device) = 0;
  virtual MemoryInfo memory_info(DeviceId device) = 0;

  /// Memory with an address of its own, as from cudaMalloc, or nothing if the card is full.
  virtual std::optional<Address> allocate_segment(DeviceId device, std::size_t size) = 0;
  /// Waits for the card, but breaks no capture: an evicted plan may go at any time.
  virtual void free_segment(DeviceId device, Address start) = 0;

  /// Page-locked host memory that every device can reach, or nothing if there is no more.
  virtual std::optional<Address> allocate_pinned(DeviceId device, std::size_t size) = 0;
  /// Waits for the card, and no capture may be under way on it.
  virtual void free_pinned(DeviceId device, Address start) = 0;

  virtual Address reserve_addresses(DeviceId device, std::size_t size) = 0;
  virtual void free_addresses(DeviceId device, Address start, std::size_t size) = 0;

  /// Physical memory with no address, or nothing if the card is full.
  virtual std::optional<PageHandle> create_page(DeviceId device, std::size_t size) = 0;
  /// The same in the host's memory, where the device `has_host_pages`. It cannot be exported.
  virtual std::optional<PageHandle> create_host_page(DeviceId device, std::size_t size) = 0;
  /// The memory goes back to the card once its last mapping is gone too.
  virtual void release_page(DeviceId device, PageHandle page) = 0;
  /// A page's name for other processes, and one more handle on the page that has that name.
  virtual Descriptor export_page(DeviceId device, PageHandle page) = 0;
  virtual PageHandle import_page(DeviceId device, const Descriptor& page) = 0;

  /// Makes whole pages readable and writable, side by side from `start`. Each is one mapping, and
  /// may have other addresses too.
  /// False, with nothing changed, if the card has no room for the page table.
  [[nodiscard]] virtual bool map(DeviceId device, Address start, std::size_t page_size,
                                 std::span<const PageHandle> pages) = 0;
  /// Lets kernels on `peer` read and write one mapping too, until it is unmapped.
  virtual void grant_access(DeviceId device, Address start, std::size_t size, DeviceId peer) = 0;
  /// Does not wait: queued work that uses the address faults.
  virtual void unmap(DeviceId device, Address start, std::size_t size) = 0;

  /// Lets kernels on `peer` read and write the device's segments, present and future.
  virtual void open_segments(DeviceId device, DeviceId peer) = 0;
  /// Queues a copy between addresses that the stream's device can both reach.
  virtual void copy(Address to, Address from, std::size_t size, Stream stream) = 0;
  /// The same where it cannot. The bytes may go by way of the host.
  virtual void copy_between(Location to, Location from, std::size_t size, Stream stream) = 0;
  /// Queues the setting of each byte to `value`.
  virtual void fill(Range addresses, std::byte value, Stream stream) = 0;
  /// Copies to ordinary host memory after the stream's queued work, and waits for that.
  virtual void read(std::span<std::byte> to, Address from, Stream stream) = 0;

  virtual EventHandle create_event(DeviceId device) = 0;
  virtual void destroy_event(DeviceId device, EventHandle event) = 0;
  /// Sets `event` to finish after the work now queued on `stream`, which must not be capturing.
  virtual void record(EventHandle event, Stream stream) = 0;
  /// The same for every stream of the device; no capture may be under way on it. False if this
  /// driver is too old to do that.
  [[nodiscard]] virtual bool record_device(EventHandle event, DeviceId device) = 0;
  /// Work queued on `stream` from now on starts after `event`, as last recorded. The host goes on.
  virtual void order_after(Stream stream, EventHandle event) = 0;
  virtual bool is_finished(DeviceId device, EventHandle event) = 0;
  virtual void wait_for_event(DeviceId device, EventHandle event) = 0;
  virtual void wait_for_stream(Stream stream) = 0;
  virtual void wait_for_device(DeviceId device) = 0;

  /// It does not synchronise with the default stream, and lasts as long as the process.
  virtual Stream create_stream(DeviceId device) = 0;
  /// Whether all queued work has finished. The stream must not be capturing, and no other thread
  /// may be launching a graph on it: under driver 580, that launch can fail with an unknown error
  /// if the graph owns a user object, as those with Keel's plans do.
  virtual bool is_idle(Stream stream) = 0;
  virtual bool is_capturing(Stream stream) = 0;
  /// Calls `action` once the graph that `stream` is capturing, and every instance of it, is gone.
  /// It runs on one of the driver's threads, where it must not call the driver, or wait for a
  /// thread that does.
  virtual void when_graph_is_gone(Stream stream, std::function<void()> action) = 0;

  /// Time passes through the seam too, so that no test has to sleep.
  virtual Time now() = 0;
};

}  // namespace keel

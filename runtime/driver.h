#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "runtime/descriptor.h"
#include "runtime/foreign_graphs.h"
#include "runtime/range.h"

namespace keel {

using DeviceId = int;
using Address = std::uintptr_t;
enum class PageHandle : std::uint64_t {};
enum class EventHandle : std::uintptr_t {};
/// Zero is the default stream of the calling thread's context, if that is on the device, and
/// otherwise of the device's primary context.
enum class StreamId : std::uintptr_t {};
enum class GraphNode : std::uintptr_t {};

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

/// The one way from Keel to a GPU's memory, streams and events.
///
/// Any thread may call any method, whatever its current context, and finds that unchanged
/// afterwards. Only `free_segment`, `free_pinned`, `read` and the `wait_for` methods block on the
/// device. The first two hold up every other thread's launches meanwhile.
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
  /// Makes that context current if the calling thread has none, as cudaMalloc does.
  virtual void attach_thread(DeviceId device) = 0;
  /// False while the calling thread has another context of this device, such as a green one.
  virtual bool in_primary_context(DeviceId device) = 0;
  virtual MemoryInfo memory_info(DeviceId device) = 0;
  /// Why pages cannot be mapped in this many bytes of reserved addresses, though `properties` says
  /// that the device has virtual memory. Empty if they can.
  virtual std::string why_pages_unsupported(DeviceId device, std::size_t addresses) = 0;

  /// Memory with an address of its own, as from cudaMalloc, or nothing if the GPU is full.
  virtual std::optional<Address> allocate_segment(DeviceId device, std::size_t size) = 0;
  /// Waits for the GPU, but breaks no capture: an evicted plan may go at any time.
  virtual void free_segment(DeviceId device, Address start) = 0;

  /// Page-locked host memory that every device can reach, or nothing if there is no more.
  virtual std::optional<Address> allocate_pinned(DeviceId device, std::size_t size) = 0;
  /// Buffers of that kind that add up to `size`, or none. For gigabytes it is many times as fast,
  /// but a forked child does not have them. Each is pinned by the first `copy` to it or to a later
  /// one, so nothing else may use it before, and they have to be freed together.
  virtual std::vector<Range> allocate_pinned_in_parts(DeviceId device, std::size_t size) = 0;
  /// Waits for the GPU, and no capture may be under way on it.
  virtual void free_pinned(DeviceId device, Address start) = 0;

  virtual Address reserve_addresses(DeviceId device, std::size_t size) = 0;
  virtual void free_addresses(DeviceId device, Address start, std::size_t size) = 0;

  /// Physical memory with no address, or nothing if the GPU is full.
  virtual std::optional<PageHandle> create_page(DeviceId device, std::size_t size) = 0;
  /// The same in the host's memory, where the device `has_host_pages`. It cannot be exported.
  virtual std::optional<PageHandle> create_host_page(DeviceId device, std::size_t size) = 0;
  /// The memory goes back to the GPU once its last mapping is gone too.
  virtual void release_page(DeviceId device, PageHandle page) = 0;
  /// A page's name for other processes, and one more handle on the page that has that name.
  virtual Descriptor export_page(DeviceId device, PageHandle page) = 0;
  virtual PageHandle import_page(DeviceId device, const Descriptor& page) = 0;

  /// Makes whole pages readable and writable, side by side from `start`. Each is one mapping, and
  /// may have other addresses too.
  /// False, with nothing changed, if the GPU has no room for the page table.
  [[nodiscard]] virtual bool map(DeviceId device, Address start, std::size_t page_size,
                                 std::span<const PageHandle> pages) = 0;
  /// Lets kernels on `peer` read and write one mapping too, until it is unmapped.
  virtual void grant_access(DeviceId device, Address start, std::size_t size, DeviceId peer) = 0;
  /// Does not wait: queued work that uses the address faults.
  virtual void unmap(DeviceId device, Address start, std::size_t size) = 0;

  /// Lets kernels on `peer` read and write the device's segments, present and future.
  virtual void open_segments(DeviceId device, DeviceId peer) = 0;
  /// Whether the address lies in memory from cudaMalloc, whoever allocated it.
  virtual bool is_segment(Location where) = 0;
  /// Queues a copy between two segments, or addresses that the stream's device can both reach.
  virtual void copy(Address to, Address from, std::size_t size, Stream stream) = 0;
  /// The same between any two. The bytes may go by way of the host, and no graph can capture it.
  virtual void copy_between(Location to, Location from, std::size_t size, Stream stream) = 0;
  /// Queues the setting of each byte to `value`.
  virtual void fill(Range addresses, std::byte value, Stream stream) = 0;
  /// Copies to ordinary host memory after the stream's queued work, and waits for that.
  virtual void read(std::span<std::byte> to, Address from, Stream stream) = 0;

  virtual EventHandle create_event(DeviceId device) = 0;
  virtual void destroy_event(DeviceId device, EventHandle event) = 0;
  /// Sets `event` to finish after the work now queued on `stream`, which must not be capturing.
  virtual void record(EventHandle event, Stream stream) = 0;
  /// The same for every stream of the device, whoever made it. That breaks any capture under way on
  /// the device, so call it through `foreign_graphs`. False if the driver cannot cover them all.
  [[nodiscard]] virtual bool record_device(EventHandle event, DeviceId device) = 0;
  virtual bool is_finished(DeviceId device, EventHandle event) = 0;
  virtual void wait_for_event(DeviceId device, EventHandle event) = 0;
  /// Says whether it finished by then.
  virtual bool wait_for_event_until(DeviceId device, EventHandle event, Time deadline) = 0;
  virtual void wait_for_stream(Stream stream) = 0;
  /// Breaks any capture under way on the device.
  virtual void wait_for_device(DeviceId device) = 0;

  /// It does not synchronise with the default stream, and lasts as long as the process.
  virtual Stream create_stream(DeviceId device) = 0;
  /// Whether all queued work has finished. The stream must not be capturing, and no other thread
  /// may be launching a graph on it: under driver 580, that launch can fail with an unknown error
  /// if the graph owns a user object, as those with NCCL's collectives do.
  virtual bool is_idle(Stream stream) = 0;
  /// Work queued on `stream` from now on starts after the work now queued on `other`, which may be
  /// another device's. If that is capturing, `stream` joins the capture. The host goes on.
  virtual void order_after(Stream stream, Stream other) = 0;
  /// No kernel queued on `stream` from now on overlaps one queued before, even by programmatic
  /// dependent launch. The stream must not be capturing.
  virtual void serialize(Stream stream) = 0;

  virtual bool is_capturing(Stream stream) = 0;
  /// The nodes that a capturing stream's next node will depend on directly.
  virtual std::vector<GraphNode> capture_dependencies(Stream stream) = 0;
  /// Those, and every node that finishes before one of them starts.
  virtual std::vector<GraphNode> capture_ancestors(Stream stream) = 0;
  /// How many graphs this process has made, on any device. A capture makes one as it begins, and
  /// an instantiation makes `ForeignGraphs::kPerInstantiation`. Nothing if that cannot be told,
  /// as before any device has been opened. It does not throw.
  virtual std::optional<std::uint64_t> graph_count() = 0;
  ForeignGraphs& foreign_graphs() { return foreign_graphs_; }

  /// Time passes through the seam too, so that no test has to sleep.
  virtual Time now() = 0;

 private:
  ForeignGraphs foreign_graphs_{[this] { return graph_count(); }};
};

}  // namespace keel

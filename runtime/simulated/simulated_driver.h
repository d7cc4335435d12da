#pragma once

#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "runtime/driver.h"
#include "runtime/simulated/misuse.h"
#include "runtime/simulated/simulated_bytes.h"
#include "runtime/simulated/simulated_memory.h"
#include "runtime/simulated/simulated_streams.h"
#include "runtime/units.h"

namespace keel {

struct SimulatedGpus {
  int count = 1;
  DeviceProperties properties{80_GiB, 2_MiB, 90, 227_KiB};
  bool can_record_device = true;
  std::size_t pinnable_memory = 64_GiB;
  bool has_host_pages = true;
  /// If not empty, why the device refuses the virtual memory that it reports.
  const char* refuses_pages = "";
};

/// A Driver with no GPU behind it, which checks its caller.
///
/// Whatever would fault or corrupt memory on a GPU throws Misuse, and is also listed in
/// `misuses`, since a caller that may not throw would swallow it. Streams and the clock advance
/// only when told to, or when waited for. A copy or a fill changes the bytes as it is queued.
class SimulatedDriver : public Driver {
 public:
  enum class Call {
    describe,
    allocate_segment,
    free_segment,
    allocate_pinned,
    free_pinned,
    reserve,
    create_page,
    create_host_page,
    release_page,
    share_page,
    map,
    grant_access,
    unmap,
    copy,
    copy_between,
    fill,
    create_event,
    destroy_event,
    record,
    order_after,
    serialize,
    query,
    query_stream,
    wait
  };
  /// `out_of_memory` applies to the calls that allocate or create memory, and to `map`.
  enum class Failure { out_of_memory, error };

  explicit SimulatedDriver(SimulatedGpus gpus = {});

  int device_count() override { return gpus_.count; }
  int cuda_version() override { return 13000; }
  DeviceProperties properties(DeviceId device) override;
  std::string name(DeviceId device) override;
  void open(DeviceId device) override;
  void attach_thread(DeviceId device) override { open(device); }
  bool in_primary_context(DeviceId device) override;
  MemoryInfo memory_info(DeviceId device) override;
  std::string why_pages_unsupported(DeviceId device, std::size_t addresses) override;
  std::optional<Address> allocate_segment(DeviceId device, std::size_t size) override;
  void free_segment(DeviceId device, Address start) override;
  std::optional<Address> allocate_pinned(DeviceId device, std::size_t size) override;
  std::vector<Range> allocate_pinned_in_parts(DeviceId device, std::size_t size) override;
  void free_pinned(DeviceId device, Address start) override;
  Address reserve_addresses(DeviceId device, std::size_t size) override;
  void free_addresses(DeviceId device, Address start, std::size_t size) override;
  std::optional<PageHandle> create_page(DeviceId device, std::size_t size) override;
  std::optional<PageHandle> create_host_page(DeviceId device, std::size_t size) override;
  void release_page(DeviceId device, PageHandle page) override;
  Descriptor export_page(DeviceId device, PageHandle page) override;
  PageHandle import_page(DeviceId device, const Descriptor& page) override;
  bool map(DeviceId device, Address start, std::size_t page_size,
           std::span<const PageHandle> pages) override;
  void grant_access(DeviceId device, Address start, std::size_t size, DeviceId peer) override;
  void unmap(DeviceId device, Address start, std::size_t size) override;
  void open_segments(DeviceId device, DeviceId peer) override;
  bool is_segment(Location where) override;
  void copy(Address to, Address from, std::size_t size, Stream stream) override;
  void copy_between(Location to, Location from, std::size_t size, Stream stream) override;
  void fill(Range addresses, std::byte value, Stream stream) override;
  void read(std::span<std::byte> to, Address from, Stream stream) override;
  EventHandle create_event(DeviceId device) override;
  void destroy_event(DeviceId device, EventHandle event) override;
  void record(EventHandle event, Stream stream) override;
  bool record_device(EventHandle event, DeviceId device) override;
  bool is_finished(DeviceId device, EventHandle event) override;
  void wait_for_event(DeviceId device, EventHandle event) override;
  bool wait_for_event_until(DeviceId device, EventHandle event, Time deadline) override;
  void wait_for_stream(Stream stream) override;
  void wait_for_device(DeviceId device) override;
  Stream create_stream(DeviceId device) override;
  bool is_idle(Stream stream) override;
  void order_after(Stream stream, Stream other) override;
  void serialize(Stream stream) override;
  bool is_capturing(Stream stream) override;
  std::vector<GraphNode> capture_dependencies(Stream stream) override;
  std::vector<GraphNode> capture_ancestors(Stream stream) override;
  std::optional<std::uint64_t> graph_count() override;
  Time now() override;

  // What a program does with its GPU.

  Stream create_stream() { return create_stream(0); }
  void destroy_stream(Stream stream);
  /// Queues a kernel that touches these addresses, or none.
  void launch(Stream stream, Address start = 0, std::size_t size = 0);
  /// Changes bytes at once, as a kernel that has finished would have.
  void write(Range addresses, std::byte value);
  /// Queues a kernel that does not end until `finish`. To wait for it with no deadline is a misuse.
  void stall(Stream stream);
  /// From now on, every thread is in a green context of the device, or in its primary one.
  void use_green_context(DeviceId device, bool green);
  /// Also finishes the work of other streams that this one was ordered after. A moment passes.
  void finish(Stream stream);
  void begin_capture(Stream stream, bool blocking = false);
  void end_capture(Stream stream);
  void instantiate_graph();
  void pass_time(std::chrono::nanoseconds duration);

  /// Declares a block just handed to `stream`. Its bytes must be mapped, in no other live block,
  /// and untouched by queued work that the stream is not ordered after. Any of its own kernels may
  /// overlap the next, so they must have used these bytes at the same addresses.
  void claim(Stream stream, Address start, std::size_t size);
  void unclaim(DeviceId device, Address start);
  /// Queues a copy to or from pinned memory.
  void launch_on_pinned(Stream stream, Range addresses);
  /// The host uses a pinned block at once, so no queued work of any device may touch it.
  void claim_pinned(Range addresses);
  void unclaim_pinned(Address start);

  // Faults and inspection.

  /// Fails one call of this kind, after letting `successes` through.
  void inject(Call call, Failure failure, std::size_t successes = 0);
  void cancel_injections();
  std::size_t count(Call call) const;
  std::size_t count_all() const;
  /// The frees that had to wait for work, and so held up every thread's launches.
  std::size_t blocking_frees() const;
  bool has_context(DeviceId device);
  std::vector<SimulatedBytes::Run> contents(Range addresses);
  std::size_t pinned_bytes() const;
  std::size_t host_page_bytes(DeviceId device = 0);
  /// The most of the GPU's memory that was in use since the last call.
  std::size_t take_peak(DeviceId device = 0);
  std::size_t mapping_count(DeviceId device = 0);
  bool is_mapped(Address address);
  bool share_memory(DeviceId device, Range one, Range other);
  bool peer_can_access(DeviceId device, Range addresses, DeviceId peer);
  std::vector<std::string> misuses() const;

 private:
  struct Gpu {
    SimulatedMemory memory;
    SimulatedStreams streams;
    bool has_context = false;
  };
  struct Injection {
    Failure failure;
    std::size_t at_count;
  };

  /// Runs `action` on a GPU under the lock, and notes any misuse.
  template <typename Action>
  auto on(DeviceId device, Action action);
  /// The same for a driver call, which is counted and may have been told to fail.
  template <typename Action>
  auto call(Call kind, DeviceId device, Action action);

  void require_unused(Range addresses, const char* misuse) const;
  /// The physical bytes of any device's memory, or of pinned memory.
  std::vector<Range> physical(Range addresses) const;
  /// Queues work on `stream` that touches those, and returns them.
  std::vector<Range> touch(Stream stream, Range addresses);
  void require_on(Location where) const;

  const SimulatedGpus gpus_;
  mutable std::mutex mutex_;
  std::vector<Gpu> devices_;
  SimulatedMemory pinned_;
  SimulatedBytes bytes_;
  std::map<Call, std::size_t> counts_;
  std::map<Call, Injection> injections_;
  std::vector<std::string> misuses_;
  std::uint64_t graph_count_ = 0;
  std::size_t blocking_frees_ = 0;
  Time now_;
};

template <typename Action>
auto SimulatedDriver::on(DeviceId device, Action action) {
  const std::lock_guard lock(mutex_);
  try {
    require(device >= 0 && device < gpus_.count, "there is no such device");
    return action(devices_[device]);
  } catch (const Misuse& misuse) {
    misuses_.emplace_back(misuse.what());
    throw;
  }
}

}  // namespace keel

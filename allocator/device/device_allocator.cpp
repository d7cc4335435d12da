// The life of a DeviceAllocator's blocks, and its figures.
#include "allocator/device/device_allocator.h"

#include <algorithm>
#include <utility>

#include "runtime/errors.h"

namespace keel {

DeviceAllocator::DeviceAllocator(Driver& driver, DeviceId device, EventManager& events,
                                 Policy policy, Hooks hooks)
    : driver_(driver),
      device_(device),
      events_(events),
      policy_(std::move(policy)),
      hooks_(std::move(hooks)),
      limit_(driver.properties(device).total_memory),
      history_(hooks_.describe_caller),
      fences_(
          driver, device, [this] { return pools_.may_be_capturing(); },
          [this] { return pools_.has_graphs(); }),
      context_{driver, device, mutex_, fences_, statistics_, history_, policy_.spill},
      shared_(policy_.make_pool(context_)),
      uncached_(policy_.caches ? std::make_unique<BucketPool>(context_, PoolId())
                               : shared_->make_private(PoolId())),
      pools_(driver, fences_),
      ledger_(context_, *shared_, policy_.rounding),
      recorded_(context_, ledger_),
      using_devices_{{device, &events}} {}

DeviceAllocator::~DeviceAllocator() {
  const Lock lock(mutex_);
  wait_for_device();
}

[[gnu::flatten]] Address DeviceAllocator::allocate(std::size_t size, Stream stream, Tag tag) {
  if (size == 0) return 0;
  // Another library may have begun a capture, though never on the default stream.
  const bool capturing = stream.id != StreamId{} && driver_.is_capturing(stream);
  const std::lock_guard lock(mutex_);
  const StreamIndex index = fences_.watch(stream);
  if (caching_ && !use_segments_ && !capturing && !pools_.has_routes() && tag == Tag::none &&
      size <= BlockTable::Block::kLargest) [[likely]] {
    fences_.serialize_if_needed(index);
    const std::size_t rounded = ledger_.rounded(size);
    Placed block = ledger_.take_last_freed(rounded, index);
    if (!block) block = shared_->reuse(rounded, index);
    if (block) [[likely]]
      return ledger_.admit(block, size, index, *shared_);
  }
  return allocate_slowly(size, index, tag, capturing);
}

[[gnu::flatten]] std::size_t DeviceAllocator::free(Address block) {
  const std::lock_guard lock(mutex_);
  BlockTable::Block* live = ledger_.find_to_free(block);
  if (live == nullptr) return 0;
  const std::size_t size = ledger_.size_of(*live);
  if (live->has_notes) {
    free_with_notes(block, *live);
  } else {
    ledger_.release(block);
  }
  return size;
}

[[gnu::noinline]] void DeviceAllocator::free_with_notes(Address address, BlockTable::Block& block) {
  BlockTable::Notes& notes = ledger_.notes(address);
  notes.sharing = nullptr;
  // Neither of these pools is ever destroyed.
  Pool* const gives_back =
      notes.pool == uncached_.get() || (notes.spilled && !notes.pool->is_private()) ? notes.pool
                                                                                    : nullptr;
  if (notes.uses.empty()) {
    ledger_.release(address);
  } else {
    ledger_.mark_freed(address, block);
    recorded_.hold_back(address, block);
  }
  if (gives_back != nullptr && (gives_back->has_cached() || statistics_.any_block_waits())) {
    wait_unless_capturing([gives_back] { gives_back->finish_frees(); });
  }
}

void DeviceAllocator::record_stream(Address block, Stream stream, EventManager& events) {
  const std::lock_guard lock(mutex_);
  const BlockTable::Block* live = ledger_.find_live(block);
  if (live == nullptr) return;
  if (stream.device != device_) {
    using_devices_.emplace(stream.device, &events);
  } else {
    const StreamIndex index = fences_.watch(stream);
    if (index == live->stream) return;
    // The caller may not know that it is permanent.
    stream = fences_.stream(index);
  }
  std::vector<BlockTable::Use>& uses = ledger_.notes(block).uses;
  const bool captured = pools_.has_routes() && pools_.may_be_capturing();
  if (const auto use = std::ranges::find(uses, stream, &BlockTable::Use::stream);
      use != uses.end()) {
    use->captured = use->captured && captured;
  } else {
    uses.push_back({stream, &events, captured});
  }
}

void DeviceAllocator::add_stream(Stream stream) {
  const Lock lock(mutex_);
  fences_.watch(stream);
}

void DeviceAllocator::add_peer(DeviceId peer) {
  // Other libraries' tensors may be in segments too.
  driver_.open_segments(device_, peer);
  const Lock lock(mutex_);
  shared_->add_peer(peer);
}

std::optional<Backing> DeviceAllocator::backing(Address block) {
  const Lock lock(mutex_);
  const BlockTable::Block* live = ledger_.find_live(block);
  if (live == nullptr) return std::nullopt;
  return ledger_.pool_of(block).backing({block, ledger_.size_of(*live)});
}

std::shared_ptr<void> DeviceAllocator::share(Address block,
                                             const std::function<std::shared_ptr<void>()>& make) {
  const Lock lock(mutex_);
  const BlockTable::Block* live = ledger_.find_live(block);
  if (live == nullptr) throw InvalidArgument("Only a live block can be shared.");
  if (!ledger_.pool_of(block).backing({block, ledger_.size_of(*live)}).on_gpu) {
    throw InvalidArgument("A tensor that is asleep or has spilled to the host cannot be shared ",
                          "with another process. Wake it, or clone it once the GPU has room.");
  }
  std::shared_ptr<void>& sharing = ledger_.notes(block).sharing;
  if (!sharing) sharing = make();
  return sharing;
}

void DeviceAllocator::unshare(Tag tag, const std::function<bool(Address)>& is_closed) {
  const Lock lock(mutex_);
  std::vector<Address> closed;  // Looking up a block's notes may move the table.
  ledger_.for_each_with_notes(
      [&](Address block, BlockTable::Block, const BlockTable::Notes& notes) {
        if (notes.sharing && notes.tag == tag && is_closed(block)) closed.push_back(block);
      });
  for (const Address block : closed) ledger_.notes(block).sharing = nullptr;
}

void DeviceAllocator::set_caching(bool enabled) {
  const Lock lock(mutex_);
  caching_ = enabled && policy_.caches;
}

void DeviceAllocator::set_use_segments(bool enabled) {
  const Lock lock(mutex_);
  use_segments_ = enabled && &shared_->segment_part() != shared_.get();
}

void DeviceAllocator::set_reuse_in_captures(bool enabled) {
  const Lock lock(mutex_);
  recorded_.set_reuse_in_captures(enabled);
}

bool DeviceAllocator::is_in_use() const {
  const Lock lock(mutex_);
  return fences_.stream_count() > 0;
}

std::size_t DeviceAllocator::limit() const {
  const Lock lock(mutex_);
  return limit_;
}

void DeviceAllocator::set_limit(std::size_t bytes) {
  const std::size_t total = driver_.properties(device_).total_memory;
  const Lock lock(mutex_);
  limit_ = std::min(bytes, total);
  shared_->note_limit(bytes < total ? std::optional(bytes) : std::nullopt);
}

Statistics DeviceAllocator::statistics() {
  const Lock lock(mutex_);
  ledger_.settle();
  return statistics_;
}

void DeviceAllocator::catch_up() {
  const Lock lock(mutex_);
  if (!statistics_.any_block_waits()) return;
  recorded_.advance();
  poll_events();
}

void DeviceAllocator::reset_peaks() {
  const Lock lock(mutex_);
  ledger_.settle();
  statistics_.reset_peaks();
}

void DeviceAllocator::reset_totals() {
  const Lock lock(mutex_);
  statistics_.reset_totals();
}

Snapshot DeviceAllocator::snapshot(std::optional<PoolId> only, bool with_history) {
  catch_up();
  const Lock lock(mutex_);
  for (auto& [id, entry] : pools_.entries()) {
    if (only == id && history_.has_trackers()) entry.registered = true;
  }
  Snapshot taken{segments_of(only), {}};
  if (with_history) taken.history.assign(history_.entries().begin(), history_.entries().end());
  history_.note(History::Action::snapshot, 0, statistics_.active_bytes.current(), {},
                only.value_or(PoolId()));
  return taken;
}

std::vector<Snapshot::Part> DeviceAllocator::segments() {
  catch_up();
  const Lock lock(mutex_);
  return segments_of(std::nullopt);
}

std::vector<Snapshot::Part> DeviceAllocator::segments_of(std::optional<PoolId> only) {
  std::vector<const Pool*> pools;
  if (!only) pools = {shared_.get(), uncached_.get()};
  for (const auto& [id, entry] : pools_.entries()) {
    if (!only || only == id) pools.push_back(entry.pool.get());
  }
  return describe_segments(pools, ledger_, history_);
}

void DeviceAllocator::configure_history(const History::Options& options) {
  const Lock lock(mutex_);
  history_.configure(options);
}

void DeviceAllocator::attach_tracker(History::Tracker tracker) {
  const Lock lock(mutex_);
  history_.attach(std::move(tracker));
}

}  // namespace keel

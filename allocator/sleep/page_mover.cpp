#include "allocator/sleep/page_mover.h"

#include <algorithm>
#include <utility>

#include "runtime/errors.h"

namespace keel {
namespace {

constexpr std::size_t kBatchBytes = 256_MiB;

}  // namespace

bool can_evict(const TaggedPages::Page& page, std::span<const Range> resident) {
  const auto lies_here = [&](Range bytes) { return bytes.overlaps(page.addresses); };
  return page.residency == Residency::gpu && std::ranges::none_of(resident, lies_here);
}

/// For a scope, keeps suspended pages from being released, so that a list of them stays valid.
class PageMover::CopyScope {
 public:
  explicit CopyScope(PageMover& mover) : mover_(mover) {
    if (!mover.has_stream_) mover.stream_ = mover.state_.driver.create_stream(mover.state_.device);
    mover.has_stream_ = true;
    set_copying(true);
  }
  CopyScope(const CopyScope&) = delete;
  CopyScope& operator=(const CopyScope&) = delete;
  ~CopyScope() { set_copying(false); }

 private:
  void set_copying(bool copying) {
    const std::lock_guard lock(mover_.state_.mutex);
    mover_.pages().set_copying(copying);
  }

  PageMover& mover_;
};

void PageMover::move_out(const Tags& tags, std::span<const Range> resident) {
  const CopyScope scope(*this);
  const Batches batches =
      in_batches(tags, [&](const Page& page) { return can_evict(page, resident); });
  try {
    Event next = batches.empty() ? nullptr : start_saving(batches.front());
    for (std::size_t i = 0; i < batches.size(); ++i) {
      const Event saved = std::move(next);
      next = i + 1 < batches.size() ? start_saving(batches[i + 1]) : nullptr;
      state_.driver.wait_for_event(state_.device, *saved);
      const std::lock_guard lock(state_.mutex);
      pages().evict(batches[i]);
    }
    for (const Range& addresses : dropped_in_place(tags, resident)) {
      state_.driver.fill(addresses, std::byte{0}, stream_);
    }
  } catch (...) {
    state_.driver.wait_for_stream(stream_);
    throw;
  }
  state_.driver.wait_for_stream(stream_);
}

void PageMover::move_in(const Tags& tags) {
  const CopyScope scope(*this);
  const Batches batches = in_batches(tags, [](const Page& page) { return page.stale; });
  const auto restore_aliases = [this] {
    const std::lock_guard lock(state_.mutex);
    return pages().restore_aliases();
  };
  try {
    if (!std::ranges::all_of(batches, std::bind_front(&PageMover::start_restoring, this)) ||
        !restore_aliases()) {
      std::size_t needed = 0;
      for (const auto& batch : batches) needed += batch.size() * batch.front().addresses.size;
      throw OutOfMemory("CUDA out of memory. Tried to allocate ", format_bytes(needed), " on GPU ",
                        state_.device, " to wake tensors. They are still asleep, and nothing is ",
                        "lost. Free some memory, or wake fewer tags, and try again.");
    }
    state_.driver.wait_for_stream(stream_);
  } catch (...) {
    state_.driver.wait_for_stream(stream_);
    const std::lock_guard lock(state_.mutex);
    for (const auto& batch : batches) pages().evict(batch);
    throw;
  }
  const std::lock_guard lock(state_.mutex);
  for (const auto& batch : batches) pages().clear_stale(batch);
}

/// The tags' suspended pages that are `selected`.
PageMover::Batches PageMover::in_batches(const Tags& tags,
                                         const std::function<bool(const Page&)>& selected) const {
  const std::lock_guard lock(state_.mutex);
  Batches batches;
  pages().for_each_page([&](const Page& page) {
    if (!tags.contains(page.tag) || page.is_awake() || !selected(page)) return;
    if (batches.empty() || batches.back().front().heap != page.heap ||
        batches.back().size() * page.addresses.size >= kBatchBytes) {
      batches.emplace_back();
    }
    batches.back().push_back(page);
  });
  return batches;
}

/// For those of the pages that are `stale`, or those that are not.
std::vector<TagBackup::Copy> PageMover::copies_of(TaggedPages::Batch batch, bool stale) {
  const std::lock_guard lock(state_.mutex);
  std::vector<TagBackup::Copy> copies;
  for (const Page& page : batch) {
    if (page.stale != stale) continue;
    TagBackup& backup = backups_.at(page.tag);
    for (const Range& saved : backup.saved_ranges(page.addresses.start)) {
      std::ranges::copy(backup.locate(saved), std::back_inserter(copies));
    }
  }
  return copies;
}

/// Returns an event that follows the copies. A stale page's contents are in the backup already.
Event PageMover::start_saving(TaggedPages::Batch batch) {
  for (const auto& [on_gpu, on_host] : copies_of(batch, /*stale=*/false)) {
    state_.driver.copy(on_host.start, on_gpu, on_host.size, stream_);
  }
  Event saved = events_.take();
  state_.driver.record(*saved, stream_);
  return saved;
}

/// What is dropped but stays mapped: spilled pages, and the neighbours of resident blocks.
std::vector<Range> PageMover::dropped_in_place(const Tags& tags,
                                               std::span<const Range> resident) const {
  const std::lock_guard lock(state_.mutex);
  std::vector<Range> dropped;
  pages().for_each_page([&](const Page& page) {
    if (!tags.contains(page.tag) || page.state != TagState::dropped || page.stale) return;
    Range rest = page.addresses;
    std::vector<Range> in_order = backups_.at(page.tag).saved_ranges(rest.start);
    in_order.insert(in_order.end(), resident.begin(), resident.end());
    std::ranges::sort(in_order, {}, &Range::start);
    for (const Range& kept : in_order) {
      if (!kept.overlaps(rest)) continue;
      if (kept.start > rest.start) dropped.push_back({rest.start, kept.start - rest.start});
      rest = {kept.end(), rest.end() - std::min(rest.end(), kept.end())};
    }
    if (rest.size > 0) dropped.push_back(rest);
  });
  return dropped;
}

/// False if the GPU, or the limit, has no room for the pages.
bool PageMover::start_restoring(TaggedPages::Batch batch) {
  {
    const std::lock_guard lock(state_.mutex);
    if (!pages().restore(batch, state_.limit.remaining())) return false;
  }
  for (const Page& page : batch) {
    if (page.state == TagState::dropped) state_.driver.fill(page.addresses, std::byte{0}, stream_);
  }
  for (const auto& [on_gpu, on_host] : copies_of(batch, /*stale=*/true)) {
    state_.driver.copy(on_gpu, on_host.start, on_host.size, stream_);
  }
  return true;
}

}  // namespace keel

#include "allocator/pool/recorded_frees.h"

#include <algorithm>
#include <iterator>

namespace keel {
namespace {

/// An event that is left until the next miss also waits for the work queued in between. That is
/// worth the saving only while little memory depends on it.
constexpr std::size_t kMaxUnmarkedBytes = 32_MiB;
constexpr std::chrono::microseconds kJustNow{5};

}  // namespace

void RecordedFrees::hold_back(Address address, BlockTable::Entry block) {
  if (!reuses_in_captures_ || !hold_back_in_capture(address, block)) {
    wait_for_uses(address, block);
  }
}

/// False unless the block is a private pool's, and all of its streams are capturing.
bool RecordedFrees::hold_back_in_capture(Address address, BlockTable::Entry block) try {
  if (!blocks_.pool_of(address).is_private() || !context_.fences.may_be_capturing()) return false;
  CapturedFree freed{address, StreamIndex(block.stream), {}};
  for (const BlockTable::StreamUse& use : blocks_.metadata(address).uses) {
    if (!use.captured || !context_.driver.is_capturing(use.stream)) return false;
    std::ranges::copy(context_.driver.capture_dependencies(use.stream),
                      std::back_inserter(freed.last_uses));
  }
  captured_.push_back(std::move(freed));
  return true;
} catch (const DriverError&) {
  return false;  // The capture has failed, which its end will report.
}

void RecordedFrees::collect_joined(StreamIndex owner) {
  if (std::ranges::find(captured_, owner, &CapturedFree::owner) == captured_.end()) return;
  const Stream stream = context_.fences.stream(owner);
  if (!context_.driver.is_capturing(stream)) return;
  std::vector<GraphNode> earlier = context_.driver.capture_ancestors(stream);
  std::ranges::sort(earlier);
  const auto is_earlier = [&](GraphNode use) { return std::ranges::binary_search(earlier, use); };
  std::erase_if(captured_, [&](const CapturedFree& freed) {
    if (freed.owner != owner || !std::ranges::all_of(freed.last_uses, is_earlier)) return false;
    blocks_.recycle(freed.address, context_.fences.epoch());
    return true;
  });
}

void RecordedFrees::end_capture() {
  for (const CapturedFree& freed : std::exchange(captured_, {})) {
    wait_for_uses(freed.address, blocks_.block_at(freed.address));
  }
}

void RecordedFrees::wait_for_uses(Address address, BlockTable::Entry block) {
  BlockTable::Metadata& metadata = blocks_.metadata(address);
  const std::size_t size = blocks_.size_of(block);
  bool any_foreign = false;
  bool due = false;
  for (BlockTable::StreamUse& use : metadata.uses) {
    // A green context's default stream can be reached only from here.
    if (use.stream.id == StreamId{} && !context_.driver.in_primary_context(use.stream.device)) {
      use.stream.permanent = false;
    }
    if (is_foreign(use.stream)) {
      any_foreign = true;
      continue;
    }
    Queue& queue = queues_[{context_.fences.watch(use.stream), StreamIndex(block.stream)}];
    // Field by field, since copying a struct that was just built stalls on its stores.
    Entry& entry = queue.entries.emplace_back();
    entry.address = address;
    entry.size = size;
    entry.epoch = context_.fences.epoch();
    queue.bytes += size;
    queue.unmarked_bytes += size;
    due = due || queue.unmarked_bytes >= kMaxUnmarkedBytes;
    ++metadata.waits;
  }
  if (any_foreign) {
    ++metadata.waits;
    mark_foreign_uses(address);
  }
  if (due) advance();
}

void RecordedFrees::mark_postponed() {
  for (const Address address : std::exchange(postponed_, {})) mark_foreign_uses(address);
}

void RecordedFrees::mark_foreign_uses(Address address) {
  std::vector<BlockTable::StreamUse> uses = blocks_.metadata(address).uses;
  std::erase_if(uses, [this](const BlockTable::StreamUse& use) { return !is_foreign(use.stream); });
  const auto is_capturing = [this](const BlockTable::StreamUse& use) {
    return context_.driver.is_capturing(use.stream);
  };
  MarkedBlock block{address, {}};
  try {
    if (!context_.fences.may_be_capturing() && std::ranges::none_of(uses, is_capturing)) {
      for (const BlockTable::StreamUse& use : uses)
        block.marks.emplace_back(use.events, use.events->mark(use.stream));
    }
  } catch (const Error&) {
    // A free cannot fail. If the GPU is lost, the program's next launch will say so.
  }
  if (block.marks.size() < uses.size()) {
    postponed_.push_back(address);
  } else {
    marked_.push_back(std::move(block));
  }
}

void RecordedFrees::advance() {
  std::optional<StreamIndex> asked;
  for (auto& [streams, queue] : queues_) {
    if (queue.entries.empty()) continue;
    if (std::exchange(asked, streams.recorded) != streams.recorded) {
      context_.fences.advance_stream(streams.recorded);
    }
    queue.unmarked_bytes = 0;
    collect(streams, queue);
  }
}

void RecordedFrees::advance_unless_just_done() {
  const Statistics& statistics = context_.statistics;
  const std::size_t waiting =
      statistics.active_bytes.current() - statistics.allocated_bytes.current();
  if (waiting == 0) return;
  const Driver::Time now = context_.driver.now();
  const std::optional<Driver::Time> last = std::exchange(last_miss_, now);
  if (waiting >= kMaxUnmarkedBytes || !last || now - *last >= kJustNow) advance();
}

void RecordedFrees::collect() {
  for (auto& [streams, queue] : queues_) collect(streams, queue);
  std::erase_if(queues_, [](const auto& item) { return item.second.entries.empty(); });
}

void RecordedFrees::collect(Streams streams, Queue& queue) {
  const StreamFences& fences = context_.fences;
  while (!queue.entries.empty()) {
    const Entry entry = queue.entries.front();
    if (!fences.has_reached(streams.recorded, entry.epoch)) return;
    queue.entries.pop_front();
    queue.bytes -= entry.size;
    end_one_wait(entry.address, entry.epoch);
  }
}

void RecordedFrees::end_one_wait(Address address, Epoch last_use) {
  BlockTable::Metadata& metadata = blocks_.metadata(address);
  metadata.last_use = std::max(metadata.last_use, last_use);
  if (--metadata.waits == 0) blocks_.recycle(address, metadata.last_use);
}

std::size_t RecordedFrees::pending_bytes() const {
  std::size_t bytes = 0;
  for (const auto& [streams, queue] : queues_) bytes += queue.bytes;
  return bytes;
}

}  // namespace keel

#include "allocator/recorded_frees.h"

#include <algorithm>

namespace keel {
namespace {

/// An event that is left until the next miss also waits for the work queued in between. That is
/// worth the saving only while little memory depends on it.
constexpr std::size_t kMostUnmarked = 32_MiB;
constexpr std::chrono::microseconds kJustNow{5};

}  // namespace

void RecordedFrees::hold_back(Address address, Ledger::Block block) {
  Ledger::Notes& notes = ledger_.notes(address);
  const std::size_t size = ledger_.size_of(block);
  bool any_foreign = false;
  bool due = false;
  for (const Ledger::Use& use : notes.uses) {
    if (is_foreign(use.stream)) {
      any_foreign = true;
      continue;
    }
    Queue& queue = queues_[{context_.fences.watch(use.stream), StreamIndex(block.stream)}];
    queue.entries.push_back({address, size, context_.fences.epoch()});
    queue.bytes += size;
    queue.unmarked_bytes += size;
    due = due || queue.unmarked_bytes >= kMostUnmarked;
    ++notes.waits;
  }
  if (any_foreign) {
    ++notes.waits;
    mark_foreign_uses(address);
  }
  if (due) advance();
}

void RecordedFrees::mark_postponed() {
  for (const Address address : std::exchange(postponed_, {})) mark_foreign_uses(address);
}

void RecordedFrees::mark_foreign_uses(Address address) {
  std::vector<Ledger::Use> uses = ledger_.notes(address).uses;
  std::erase_if(uses, [this](const Ledger::Use& use) { return !is_foreign(use.stream); });
  const auto is_capturing = [this](const Ledger::Use& use) {
    return context_.driver.is_capturing(use.stream);
  };
  std::vector<EventManager::Mark> marks;
  try {
    if (!context_.fences.may_be_capturing() && std::ranges::none_of(uses, is_capturing)) {
      for (const Ledger::Use& use : uses) marks.push_back(use.events->mark(use.stream));
    }
  } catch (const Error&) {
    // A free cannot fail. If the card is lost, the program's next launch will say so.
  }
  if (marks.size() < uses.size()) {
    postponed_.push_back(address);
    return;
  }

  // This thread may turn out to hold the last reference.
  const Unlocked unlocked(context_.mutex);
  const EventManager::Owner owner(this, [address](RecordedFrees* frees) {
    const std::lock_guard lock(frees->context_.mutex);
    frees->end_one_wait(address, frees->context_.fences.epoch());
  });
  for (std::size_t i = 0; i < uses.size(); ++i) uses[i].events->enqueue(std::move(marks[i]), owner);
}

void RecordedFrees::advance() {
  std::optional<StreamIndex> asked;
  for (auto& [streams, queue] : queues_) {
    if (queue.entries.empty()) continue;
    if (std::exchange(asked, streams.recorded) != streams.recorded) {
      context_.fences.advance(streams.recorded);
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
  if (waiting >= kMostUnmarked || !last || now - *last >= kJustNow) advance();
}

void RecordedFrees::collect() {
  for (auto& [streams, queue] : queues_) collect(streams, queue);
  std::erase_if(queues_, [](const auto& item) { return item.second.entries.empty(); });
}

void RecordedFrees::collect(Streams streams, Queue& queue) {
  const StreamFences& fences = context_.fences;
  while (!queue.entries.empty()) {
    const Entry entry = queue.entries.front();
    if (!fences.has_reached(streams.recorded, entry.epoch, streams.owner)) return;
    queue.entries.pop_front();
    queue.bytes -= entry.size;
    // If the owner only follows that stream, its own wait is the block's last use.
    const bool finished = fences.has_reached(streams.recorded, entry.epoch, std::nullopt);
    end_one_wait(entry.address, finished ? entry.epoch : fences.epoch());
  }
}

void RecordedFrees::end_one_wait(Address address, Epoch last_use) {
  Ledger::Notes& notes = ledger_.notes(address);
  notes.last_use = std::max(notes.last_use, last_use);
  if (--notes.waits == 0) ledger_.recycle(address, notes.last_use);
}

void RecordedFrees::count_awaiting(StreamIndex owner, std::span<std::size_t> by_stream) const {
  for (const auto& [streams, queue] : queues_) {
    if (streams.owner == owner) by_stream[streams.recorded] += queue.bytes;
  }
}

void RecordedFrees::hurry() {
  advance();
  for (const auto& [streams, queue] : queues_) {
    if (queue.entries.empty()) continue;
    const Epoch newest = queue.entries.back().epoch;
    while (context_.fences.follow(streams.owner, {&streams.recorded, 1}, newest)) {
    }
  }
  collect();
}

}  // namespace keel

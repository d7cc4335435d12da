#include "allocator/paged/arena_set.h"

#include <algorithm>
#include <utility>

namespace keel {

std::size_t ArenaSet::reserved_bytes() const {
  std::size_t bytes = 0;
  for (const auto* list : {&awake_, &suspended_}) {
    for (const std::unique_ptr<OfStream>& arenas : *list) {
      if (arenas) bytes += reserved_bytes(*arenas);
    }
  }
  return bytes;
}

std::size_t ArenaSet::reserved_bytes(const OfStream& arenas) const {
  std::size_t bytes = 0;
  for (const PageSize size : kPageSizes) {
    bytes += arenas.arenas[static_cast<std::size_t>(size)].pages * heaps_[size].page_size();
  }
  return bytes;
}

void ArenaSet::erase_empty() {
  const auto is_empty = [this](const std::unique_ptr<OfStream>& arenas) {
    return arenas && reserved_bytes(*arenas) == 0;
  };
  for (std::unique_ptr<OfStream>& arenas : awake_) {
    if (is_empty(arenas)) arenas = nullptr;
  }
  std::erase_if(suspended_, is_empty);
}

bool ArenaSet::has_planned_blocks() const {
  return std::ranges::any_of(
      awake_, [](const auto& arenas) { return arenas && arenas->planner.keeps_any(); });
}

bool ArenaSet::release_planned_blocks(bool all) {
  bool any = false;
  for (const std::unique_ptr<OfStream>& arenas : awake_) {
    if (!arenas) continue;
    if (all) arenas->planner.reset();
    for (const auto& [block, last_use] : arenas->planner.take_unplanned()) {
      heaps_[heaps_.at(block.start)].free(block, last_use);
      any = true;
    }
  }
  return any;
}

void ArenaSet::suspend(TagState state) {
  release_planned_blocks(/*all=*/true);
  for (std::unique_ptr<OfStream>& arenas : std::exchange(awake_, {})) {
    if (!arenas) continue;
    for (Arena& arena : arenas->arenas) arena.state = state;
    suspended_.push_back(std::move(arenas));
  }
}

void ArenaSet::resume() {
  for (const std::unique_ptr<OfStream>& arenas : std::exchange(suspended_, {})) {
    for (const PageSize size : kPageSizes) {
      Arena& woken = (*arenas)[size];
      heaps_[size].merge(woken, at(woken.stream)[size]);
    }
  }
}

ArenaSet::OfStream& ArenaSet::add_stream(StreamIndex stream) {
  awake_.resize(std::max<std::size_t>(awake_.size(), stream + 1));
  awake_[stream] = std::make_unique<OfStream>(ended_loops_);
  for (Arena& arena : awake_[stream]->arenas) {
    arena.pool = pool_;
    arena.stream = stream;
    arena.tag = tag_;
    arena.spills = spills_;
  }
  return *awake_[stream];
}

}  // namespace keel

#include "allocator/paged/arena_set.h"

#include <algorithm>
#include <utility>

namespace keel {

std::size_t ArenaSet::reserved_bytes() const {
  std::size_t bytes = 0;
  const auto add = [&](const std::unique_ptr<ArenaPair>& arenas) {
    if (!arenas) return;
    bytes += arenas->front().pages * heaps_[SizeClass::small].page_size() +
             arenas->back().pages * heaps_[SizeClass::large].page_size();
  };
  std::ranges::for_each(awake_, add);
  std::ranges::for_each(suspended_, add);
  return bytes;
}

void ArenaSet::erase_empty() {
  const auto is_empty = [](const std::unique_ptr<ArenaPair>& arenas) {
    return arenas && arenas->front().pages + arenas->back().pages == 0;
  };
  for (std::unique_ptr<ArenaPair>& arenas : awake_) {
    if (is_empty(arenas)) arenas = nullptr;
  }
  std::erase_if(suspended_, is_empty);
}

bool ArenaSet::release_planned_blocks(bool all) {
  const std::vector<StepPlanner::KeptBlock> kept = planner_.release(all);
  for (const auto& [block, last_use] : kept) {
    heaps_[heaps_.class_at(block.start)].free(block, last_use);
  }
  return !kept.empty();
}

void ArenaSet::suspend(TagState state) {
  release_planned_blocks(/*all=*/true);
  planner_ = {};  // Or it could keep a block that is freed while its page is asleep.
  for (std::unique_ptr<ArenaPair>& arenas : std::exchange(awake_, {})) {
    if (!arenas) continue;
    for (Arena& arena : *arenas) arena.state = state;
    suspended_.push_back(std::move(arenas));
  }
}

void ArenaSet::resume() {
  for (const std::unique_ptr<ArenaPair>& arenas : std::exchange(suspended_, {})) {
    for (const SizeClass kind : {SizeClass::small, SizeClass::large}) {
      Arena& woken = (*arenas)[static_cast<int>(kind)];
      heaps_[kind].merge(woken, at(woken.stream, kind));
    }
  }
}

ArenaSet::ArenaPair& ArenaSet::add_stream(StreamIndex stream) {
  awake_.resize(std::max<std::size_t>(awake_.size(), stream + 1));
  awake_[stream] = std::make_unique<ArenaPair>();
  for (Arena& arena : *awake_[stream]) {
    arena.pool = pool_;
    arena.stream = stream;
    arena.tag = tag_;
    arena.spills = spills_;
  }
  return *awake_[stream];
}

}  // namespace keel

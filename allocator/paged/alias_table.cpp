#include "allocator/paged/alias_table.h"

#include <algorithm>

namespace keel {

AliasTable::AliasTable(const Pool::Context& context, PageTable& table, std::size_t page_size,
                       std::size_t capacity)
    : zone_(context, page_size, capacity),
      context_(context),
      table_(table),
      page_size_(page_size) {}

bool AliasTable::covers(Range addresses) const {
  const std::size_t end = divide_up(addresses.end() - zone_.base(), page_size_);
  for (std::size_t slot = (addresses.start - zone_.base()) / page_size_; slot < end; ++slot) {
    if (is_empty(slot)) return false;
  }
  return true;
}

std::optional<std::size_t> AliasTable::find_gap(std::size_t slots) const {
  std::size_t first = 0;
  for (std::size_t slot = 0; slot < std::min(first + slots, aliases_.size()); ++slot) {
    if (!is_empty(slot)) first = slot + 1;
  }
  return first + slots <= zone_.capacity() ? std::optional(first) : std::nullopt;
}

bool AliasTable::map(std::span<const std::size_t> slots, std::span<const std::size_t> pages) {
  if (slots.empty()) return true;
  std::vector<PageHandle> handles;
  for (const std::size_t page : pages) handles.push_back(table_.pages()[page].handle);
  if (!zone_.map(slots, handles)) return false;
  aliases_.resize(std::max(aliases_.size(), slots.back() + 1));
  for (std::size_t i = 0; i < slots.size(); ++i) {
    aliases_[slots[i]].page = static_cast<std::uint32_t>(pages[i]);
    ++table_.pages()[pages[i]].aliases;
  }
  count_ += slots.size();
  return true;
}

std::vector<Range> AliasTable::pieces(Range addresses) const {
  std::vector<Range> found;
  const std::size_t end = addresses.end() - zone_.base();
  for (std::size_t at = addresses.start - zone_.base(); at < end;) {
    const Range piece{aliases_[at / page_size_].page * page_size_ + at % page_size_,
                      std::min(end - at, page_size_ - at % page_size_)};
    if (found.empty() || found.back().end() != piece.start) found.push_back({piece.start, 0});
    found.back().size += piece.size;
    at += piece.size;
  }
  return found;
}

void AliasTable::add_block(Range block) {
  blocks_[block.start] = block.size;
  for (Alias& alias : under(block)) ++alias.blocks;
}

void AliasTable::remove_block(Range block, Fence fence) {
  blocks_.erase(block.start);
  for (Alias& alias : under(block)) {
    --alias.blocks;
    alias.fence = {fence.owner, std::max(alias.fence.epoch, fence.epoch)};
  }
}

void AliasTable::suspend(std::span<const std::size_t> pages) {
  for (std::size_t slot = 0; slot < aliases_.size(); ++slot) {
    if (std::ranges::binary_search(pages, std::size_t{aliases_[slot].page})) zone_.unmap(slot);
  }
}

bool AliasTable::resume() {
  std::vector<std::size_t> slots;
  std::vector<PageHandle> handles;
  for (std::size_t slot = 0; slot < aliases_.size(); ++slot) {
    if (is_empty(slot) || zone_.is_mapped(slot)) continue;
    const PageTable::Page& page = table_.pages()[aliases_[slot].page];
    if (page.residency == Residency::none) continue;
    slots.push_back(slot);
    handles.push_back(page.handle);
  }
  return slots.empty() || zone_.map(slots, handles);
}

bool AliasTable::any_unused() const {
  return std::ranges::any_of(
      aliases_, [](const Alias& alias) { return alias.page != kNoPage && alias.blocks == 0; });
}

void AliasTable::trim(std::size_t keep) {
  const StreamFences::Completed passed = context_.fences.completed(std::nullopt);
  std::vector<std::size_t> ready;
  for (std::size_t slot = 0; slot < aliases_.size(); ++slot) {
    const Alias& alias = aliases_[slot];
    if (!is_empty(slot) && alias.blocks == 0 && passed.admits(alias.fence)) ready.push_back(slot);
  }
  std::ranges::stable_sort(ready, {}, [&](std::size_t slot) { return aliases_[slot].fence.epoch; });
  for (auto slot = ready.begin(); slot != ready.end() && count_ > keep; ++slot) {
    zone_.unmap(*slot);
    --table_.pages()[std::exchange(aliases_[*slot], {}).page].aliases;
    --count_;
  }
  while (!aliases_.empty() && aliases_.back().page == kNoPage) aliases_.pop_back();
}

void AliasTable::keep_bounded() {
  // The rest of the zone leaves gaps for long blocks.
  const std::size_t cap =
      std::max(kMinCap, std::min(kAliasesPerPage * table_.page_count(), zone_.capacity() / 3));
  if (count_ <= cap) return;
  context_.fences.advance(context_.fences.epoch());
  trim(cap * 3 / 4);
}

std::span<AliasTable::Alias> AliasTable::under(Range block) {
  const std::size_t first = (block.start - zone_.base()) / page_size_;
  return std::span(aliases_).subspan(first,
                                     divide_up(block.end() - zone_.base(), page_size_) - first);
}

}  // namespace keel

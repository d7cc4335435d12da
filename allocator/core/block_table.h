#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <utility>
#include <vector>

#include "allocator/common/flat_map.h"
#include "allocator/core/pool.h"
#include "runtime/event_manager.h"

namespace keel {

/// The blocks that a device's pools have handed out and not yet got back. Every change of a block's
/// state passes through here, and from here into the statistics and the history. The caller
/// provides the lock.
class BlockTable {
 public:
  /// Eight bytes, so that the table of many blocks still fits the processor's cache.
  struct Block {
    static constexpr std::size_t kLargest = (std::size_t{1} << 41U) - kAlignment;

    std::uint64_t requested : 41 = 0;
    std::uint64_t stream : StreamFences::kIndexBits = 0;
    std::uint64_t large : 1 = 0;
    std::uint64_t has_notes : 1 = 0;
    std::uint64_t freed : 1 = 0;  ///< It still waits for a recorded stream.

    SizeClass size_class() const { return static_cast<SizeClass>(large); }
  };

  /// A stream that a block was recorded on, and the manager of that stream's device.
  struct Use {
    Stream stream;
    EventManager* events = nullptr;
    bool captured = false;  ///< It was only ever recorded while a capture was under way.
  };
  /// What most blocks do without.
  struct Notes {
    Pool* pool = nullptr;  ///< Null for the shared pool.
    std::vector<Use> uses;
    std::shared_ptr<void> sharing;  ///< Lets other processes open the block, until it is freed.
    Tag tag = Tag::none;
    bool spilled = false;  ///< Its pool is a spill part.
    int waits = 0;         ///< Once it is freed: what still has to catch up.
    Epoch last_use = 0;
  };

  BlockTable(const Pool::Context& context, Pool& shared, Rounding rounding)
      : context_(context), shared_(shared), rounding_(rounding) {}

  /// For a request of at most Block::kLargest. It needs no lock.
  std::size_t rounded(std::size_t requested) const { return rounding_(requested); }
  std::size_t size_of(Block block) const { return rounded(block.requested); }

  /// Null unless a block starts here and has not been freed. Any change invalidates the pointer.
  Block* find_live(Address address) {
    Block* block = find(address);
    return block == nullptr || block->freed ? nullptr : block;
  }
  /// One must start here, freed or not.
  Block block_at(Address address) const { return *find(address); }
  /// Makes them if the block has none. They stay where they are until it is recycled.
  Notes& notes(Address address);
  Pool& pool_of(Address address) const;

  Address admit(Placed placed, std::size_t requested, StreamIndex stream, Pool& pool) {
    const auto [address, kind] = placed;
    const Block block{requested, stream, kind == SizeClass::large};
    if (newest_address_ != 0) blocks_[newest_address_] = newest_;
    newest_address_ = address;
    newest_ = block;
    blocks_.prefetch(address);
    if (&pool != &shared_) notes(address).pool = &pool;
    context_.statistics.count_allocated(kind, requested, size_of(block));
    note(History::Action::allocated, address, block);
    return address;
  }

  // The last small block to be freed is kept from the shared pool until the next free, or `settle`.
  // A request of the same size then costs the pool nothing, and otherwise the pool's work fills the
  // time that the next free spends waiting for the table.

  Placed take_last_freed(std::size_t size, StreamIndex stream) {
    if (last_freed_.block.size != size || last_freed_.stream != stream) return {};
    last_freed_.block.size = 0;
    return {last_freed_.block.start, last_freed_.size_class};
  }
  void settle() {
    const Range block = last_freed_.block;
    last_freed_.block.size = 0;
    if (block.size != 0) shared_.free(block, last_freed_.epoch);
  }
  /// It must be off while blocks without notes may be asleep.
  void set_deferring(bool enabled) {
    settle();
    largest_deferred_ = enabled ? kLargestSmall : 0;
  }

  /// `find_live`, for a block that is about to be freed.
  Block* find_to_free(Address address) {
    blocks_.prefetch(address);
    settle();
    return find_live(address);
  }
  /// Frees a live block that has no uses, and gives it back to its pool. Unless it has notes, it
  /// must just have been found by `find_to_free`.
  void release(Address address) {
    const Block block = take(address);
    count_as_freed(address, block);
    const Epoch now = context_.fences.epoch();
    if (block.has_notes || size_of(block) > largest_deferred_) {
      give_back(address, block, now);
    } else {
      count_as_reusable(address, block);
      last_freed_ = {{address, size_of(block)}, now, StreamIndex(block.stream), block.size_class()};
    }
  }
  /// The same in two steps, for one that has to wait in between.
  void mark_freed(Address address, Block& block) {
    block.freed = 1;
    count_as_freed(address, block);
  }
  void recycle(Address address, Epoch last_use) { give_back(address, take(address), last_use); }

  /// Calls `action(address, block)` for each, in no order.
  template <typename Action>
  void for_each(Action action) const {
    blocks_.for_each(action);
    if (newest_address_ != 0) action(newest_address_, newest_);
  }
  /// The same for those that have notes, with these too.
  template <typename Action>
  void for_each_with_notes(Action action) const {
    notes_.for_each(
        [&](Address address, const Notes* notes) { action(address, *find(address), *notes); });
  }
  /// The same for those of a private pool.
  template <typename Action>
  void for_each_in(const Pool& pool, Action action) const {
    for_each_with_notes([&](Address address, Block block, const Notes& notes) {
      if (notes.pool != nullptr && notes.pool->id() == pool.id()) action(address, block, notes);
    });
  }

 private:
  const Block* find(Address address) const {
    return address == newest_address_ && address != 0 ? &newest_ : blocks_.find(address);
  }
  Block* find(Address address) { return const_cast<Block*>(std::as_const(*this).find(address)); }
  Block take(Address address) {
    if (address != newest_address_) return blocks_.take(address);
    newest_address_ = 0;
    return newest_;
  }

  void count_as_freed(Address address, Block block) {
    context_.statistics.count_freed(block.size_class(), block.requested, size_of(block));
    note(History::Action::freed, address, block);
  }

  void count_as_reusable(Address address, Block block) {
    context_.statistics.count_reusable(block.size_class(), size_of(block));
    note(History::Action::reusable, address, block);
  }

  void give_back(Address address, Block block, Epoch last_use) {
    count_as_reusable(address, block);
    (block.has_notes ? drop_notes(address) : shared_).free({address, size_of(block)}, last_use);
  }

  void note(History::Action action, Address address, Block block) {
    if (context_.history.is_wanted()) [[unlikely]]
      tell_history(action, address, block);
  }
  void tell_history(History::Action action, Address address, Block block);
  /// Returns the block's pool.
  Pool& drop_notes(Address address);

  const Pool::Context context_;
  Pool& shared_;
  const Rounding rounding_;
  /// The last block to be allocated stays out of the table until the next one is. By then its place
  /// there is in the processor's cache, or it has been freed.
  Address newest_address_ = 0;
  Block newest_;
  struct {
    Range block;  ///< Of size 0 if there is none.
    Epoch epoch = 0;
    StreamIndex stream = 0;
    SizeClass size_class{};
  } last_freed_;
  std::size_t largest_deferred_ = kLargestSmall;
  FlatMap<Block> blocks_;
  FlatMap<Notes*> notes_;
  std::deque<Notes> all_notes_;
  std::vector<Notes*> spare_notes_;
};

}  // namespace keel

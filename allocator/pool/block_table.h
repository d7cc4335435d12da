#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <utility>
#include <vector>

#include "allocator/common/flat_map.h"
#include "allocator/pool/pool.h"
#include "runtime/event_manager.h"

namespace keel {

/// The blocks that a device's pools have handed out and not yet got back. Every change of a block's
/// state passes through here, and from here into the statistics and the history. The caller
/// holds the lock.
class BlockTable {
 public:
  /// Eight bytes, so that the table of many blocks still fits the processor's cache.
  struct Entry {
    static constexpr std::size_t kMaxSize = (std::size_t{1} << 41U) - kAlignment;

    std::uint64_t requested : 41 = 0;
    std::uint64_t stream : StreamFences::kIndexBits = 0;
    std::uint64_t large : 1 = 0;
    std::uint64_t has_metadata : 1 = 0;
    std::uint64_t freed : 1 = 0;  ///< It still waits for a recorded stream.

    SizeClass size_class() const { return static_cast<SizeClass>(large); }
  };

  /// A stream that a block was recorded on, and the manager of that stream's device.
  struct StreamUse {
    Stream stream;
    EventManager* events = nullptr;
    bool captured = false;  ///< It was only ever recorded while a capture was under way.
  };
  /// What only some blocks need, and is therefore kept outside their entries.
  struct Metadata {
    Pool* pool = nullptr;  ///< Null for the default pool.
    std::vector<StreamUse> uses;
    std::shared_ptr<void> sharing;  ///< Lets other processes open the block, until it is freed.
    Tag tag = Tag::none;
    int waits = 0;  ///< Once it is freed: what still has to catch up.
    Epoch last_use = 0;
  };

  BlockTable(const Pool::Context& context, Pool& default_pool, Rounding rounding)
      : context_(context), default_pool_(default_pool), rounding_(rounding) {}

  /// For a request of at most Entry::kMaxSize. It needs no lock.
  std::size_t rounded(std::size_t requested) const { return rounding_(requested); }
  std::size_t size_of(Entry block) const { return rounded(block.requested); }

  /// Null unless a block starts here and has not been freed. Any change invalidates the pointer.
  Entry* find_live(Address address) {
    Entry* block = find(address);
    return block == nullptr || block->freed ? nullptr : block;
  }
  /// One must start here, freed or not.
  Entry block_at(Address address) const { return *find(address); }
  /// Makes it if the block has none. It stays where it is until the block is recycled.
  Metadata& metadata(Address address);
  Pool& pool_of(Address address) const;
  /// Nothing unless a live block starts here.
  std::optional<Backing> backing(Address address);

  Address admit(Allocation placed, std::size_t requested, StreamIndex stream, Pool& pool) {
    const auto [address, kind] = placed;
    const Entry block{requested, stream, kind == SizeClass::large};
    if (newest_address_ != 0) entries_[newest_address_] = newest_;
    newest_address_ = address;
    newest_ = block;
    entries_.prefetch(address);
    if (&pool != &default_pool_) metadata(address).pool = &pool;
    context_.statistics.count_allocated(kind, requested, size_of(block));
    note(History::Action::allocated, address, block);
    return address;
  }

  // The last small block to be freed is kept from the default pool until the next free, or `flush`.
  // A request of the same size then costs the pool nothing, and otherwise the pool's work fills the
  // time that the next free spends waiting for the table.

  Allocation take_last_freed(std::size_t size, StreamIndex stream) {
    if (last_freed_.block.size != size || last_freed_.stream != stream) return {};
    last_freed_.block.size = 0;
    return {last_freed_.block.start, last_freed_.size_class};
  }
  void flush() {
    const Range block = last_freed_.block;
    last_freed_.block.size = 0;
    if (block.size != 0) default_pool_.free(block, last_freed_.epoch);
  }
  /// It must be off while blocks without metadata may be asleep.
  void set_deferring(bool enabled) {
    flush();
    max_deferred_size_ = enabled ? kMaxSmallSize : 0;
  }

  /// `find_live`, for a block that is about to be freed.
  Entry* find_to_free(Address address) {
    entries_.prefetch(address);
    flush();
    return find_live(address);
  }
  /// Frees a live block that has no uses, and gives it back to its pool. Unless it has metadata, it
  /// must just have been found by `find_to_free`.
  void release(Address address) {
    const Entry block = take(address);
    count_as_freed(address, block);
    const Epoch now = context_.fences.epoch();
    if (block.has_metadata || size_of(block) > max_deferred_size_) {
      give_back(address, block, now);
    } else {
      count_as_reusable(address, block);
      last_freed_ = {{address, size_of(block)}, now, StreamIndex(block.stream), block.size_class()};
    }
  }
  /// The same in two steps, for one that has to wait in between.
  void mark_freed(Address address, Entry& block) {
    Entry changed = block;
    changed.freed = 1;
    block = changed;  // One store, since a load of the whole would wait for one of a byte.
    count_as_freed(address, changed);
  }
  void recycle(Address address, Epoch last_use) { give_back(address, take(address), last_use); }

  /// Calls `action(address, block)` for each, in no order.
  template <typename Action>
  void for_each(Action action) const {
    entries_.for_each(action);
    if (newest_address_ != 0) action(newest_address_, newest_);
  }
  /// The same for those that have metadata, with that too.
  template <typename Action>
  void for_each_with_metadata(Action action) const {
    metadata_.for_each([&](Address address, const Metadata* metadata) {
      action(address, *find(address), *metadata);
    });
  }
  /// The same for those of a private pool.
  template <typename Action>
  void for_each_in(const Pool& pool, Action action) const {
    for_each_with_metadata([&](Address address, Entry block, const Metadata& metadata) {
      if (metadata.pool != nullptr && metadata.pool->id() == pool.id())
        action(address, block, metadata);
    });
  }

 private:
  const Entry* find(Address address) const {
    return address == newest_address_ && address != 0 ? &newest_ : entries_.find(address);
  }
  Entry* find(Address address) { return const_cast<Entry*>(std::as_const(*this).find(address)); }
  Entry take(Address address) {
    if (address != newest_address_) return entries_.take(address);
    newest_address_ = 0;
    return newest_;
  }

  void count_as_freed(Address address, Entry block) {
    context_.statistics.count_freed(block.size_class(), block.requested, size_of(block));
    note(History::Action::freed, address, block);
  }

  void count_as_reusable(Address address, Entry block) {
    context_.statistics.count_reusable(block.size_class(), size_of(block));
    note(History::Action::reusable, address, block);
  }

  void give_back(Address address, Entry block, Epoch last_use) {
    count_as_reusable(address, block);
    (block.has_metadata ? drop_metadata(address) : default_pool_)
        .free({address, size_of(block)}, last_use);
  }

  void note(History::Action action, Address address, Entry block) {
    if (context_.history.is_wanted()) [[unlikely]]
      tell_history(action, address, block);
  }
  void tell_history(History::Action action, Address address, Entry block);
  /// Returns the block's pool.
  Pool& drop_metadata(Address address);

  const Pool::Context context_;
  Pool& default_pool_;
  const Rounding rounding_;
  /// The last block to be allocated stays out of the table until the next one is. By then its place
  /// there is in the processor's cache, or it has been freed.
  Address newest_address_ = 0;
  Entry newest_;
  struct {
    Range block;  ///< Of size 0 if there is none.
    Epoch epoch = 0;
    StreamIndex stream = 0;
    SizeClass size_class{};
  } last_freed_;
  std::size_t max_deferred_size_ = kMaxSmallSize;
  FlatMap<Entry> entries_;
  FlatMap<Metadata*> metadata_;
  std::deque<Metadata> all_metadata_;
  std::vector<Metadata*> free_metadata_;
};

}  // namespace keel

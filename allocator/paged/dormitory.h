#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include "allocator/paged/host_copies.h"
#include "allocator/paged/paged_heap.h"

namespace keel {

class PagedPool;

/// Takes a tag's pages off the GPU and puts them back, while its blocks keep their addresses.
///
/// A sleeping tag's lanes are set aside, so nothing new lands in them, and its later blocks get new
/// lanes. A page is `stale` from when it leaves the GPU until a wake has succeeded. So whatever
/// fails, a later `sleep` or `wake` finishes the job.
///
/// The caller holds the lock, which is let go of while the GPU or the host works. It lets one
/// thread at a time sleep or wake, with no capture under way.
class Dormitory {
 public:
  /// Blocks under this size are saved even when their tag is dropped. Libraries allocate such state
  /// at its first use, under whichever tag is then set: cuDNN's for dropout is about 6 MiB.
  static constexpr std::size_t kLeastDropped = 16_MiB;
  /// Gives the live blocks under that size, as `locate` does.
  using SmallBlocks = std::function<std::vector<Range>()>;

  Dormitory(const Pool::Context& context, std::span<PagedHeap> heaps)
      : context_(context), heaps_(heaps), events_(context.driver, context.device) {}

  /// Every pool of these heaps, for as long as it lives.
  void add(PagedPool& pool) { pools_.insert(&pool); }
  void remove(PagedPool& pool) { pools_.erase(&pool); }

  // Going to sleep, in this order. The pages under what is `resident` stay on the GPU.

  /// A block's bytes at their pages' own addresses, which is how `resident` is given.
  std::vector<Range> locate(Range block) const;
  /// Throws OutOfMemory unless the host can take what would be saved as this returns.
  void make_room(const Tags& tags, bool keep, std::span<const Range> resident,
                 const SmallBlocks& small_blocks);
  /// What is asleep already stays as it is.
  void set_aside(const Tags& tags, bool keep, const SmallBlocks& small_blocks);
  /// No work on the tags' blocks may be queued.
  void sleep(const Tags& tags, std::span<const Range> resident);

  bool is_asleep(Tag tag) const;
  /// Wakes all of them or, if it throws, none. `allowance` gives what the GPU may still take.
  void wake(const Tags& tags, const std::function<std::size_t()>& allowance);
  /// For tags that are awake.
  void release_host(const Tags& tags);

  bool has_pages(PoolId pool, const Tags& tags) const;
  /// Idle pages of the shared pool that cannot serve a block on the GPU.
  std::size_t bytes_out_of_reach() const;
  /// Fills in all but `allocated`.
  void describe(std::map<Tag, TagFigures>& tags) const;

 private:
  using Page = PageTable::Page;

  /// The parts of each page that are saved, by the page's address. They ascend.
  using SavedParts = std::map<Address, std::vector<Range>>;
  /// What a tag has from its first sleep on.
  struct Bed {
    explicit Bed(const Pool::Context& context) : copies(context) {}

    TagState state = TagState::awake;
    HostCopies copies;
    SavedParts saved;  ///< For each of its sleeping pages.
  };
  /// Pages whose bytes move together, while the driver's calls are made for their neighbours.
  struct Batch {
    PagedHeap* heap = nullptr;
    std::vector<std::size_t> slots;
  };
  /// Where their bytes are kept.
  struct Contents {
    std::vector<HostCopies::Span> saved;
    std::vector<Range> dropped;
  };
  class Move;

  Bed& bed(Tag tag) { return beds_.try_emplace(tag, context_).first->second; }
  /// Calls `action(heap, slot, page)` for each page of the tags.
  template <typename Action>
  void for_each_page(const Tags& tags, Action action) const;
  /// What a sleep would save of each of the tags' pages that are awake.
  SavedParts parts_to_save(const Tags& tags, bool keep, const SmallBlocks& small_blocks) const;
  /// The tags' sleeping pages for which `chosen(heap, slot)` holds.
  template <typename Chosen>
  std::vector<Batch> in_batches(const Tags& tags, Chosen chosen) const;
  /// Of those pages that are `stale`, or those that are not.
  Contents contents_of(const Batch& batch, bool stale);
  std::vector<Range> dropped_in_place(const Tags& tags, std::span<const Range> resident) const;
  bool restore(std::span<const Batch> batches, const std::function<std::size_t()>& allowance);
  void wait_for_copies();

  const Pool::Context context_;
  const std::span<PagedHeap> heaps_;
  std::set<PagedPool*> pools_;
  std::map<Tag, Bed> beds_;
  EventPool events_;
  std::optional<Stream> stream_;
};

}  // namespace keel

#pragma once

#include <cstddef>
#include <set>
#include <utility>

#include "allocator/pool/pool.h"

namespace keel {

/// Decides whether a device's new pages are large ones.
///
/// Those take a quarter of the driver's calls. But once blocks come and go, their unused ends add
/// up to a few large pages more, for each stream. So they are for a program that is loading
/// lasting blocks, one that has loaded enough to outweigh that, one whose blocks grow, and one that
/// keeps emptying its cache. The caller holds the device lock.
class PageSizePolicy {
 public:
  /// A request for which the device's memory has to grow.
  struct Growth {
    std::size_t size = 0;
    StreamIndex stream = 0;
    std::size_t reserved_by_stream = 0;
    bool any_page_is_idle = false;
    bool block_is_growing = false;
  };

  PageSizePolicy(const Statistics& statistics, std::size_t large_page_size)
      : statistics_(statistics), large_page_size_(large_page_size) {}

  /// Whether the stream needs too little for a large page, whatever the others get.
  bool needs_little(const Growth& growth) const;
  /// Takes note of a growth, and says whether streams that need more now get large pages.
  bool update(const Growth& growth);
  void note_cache_emptied(std::size_t released);
  /// A program that has once run short of memory gets no more. Says whether that is news.
  bool note_shortage() { return !std::exchange(was_short_, true); }

 private:
  const Statistics& statistics_;
  const std::size_t large_page_size_;
  bool is_loading_ = true;  ///< Since the cache was emptied, memory has only grown.
  bool was_emptied_ = false;
  bool was_short_ = false;
  bool pays_ = false;                   ///< They are worth their ends, also after the loading.
  std::set<StreamIndex> busy_streams_;  ///< Those that have ever needed more than a little.
};

}  // namespace keel

#pragma once

#include <cstddef>

#include "allocator/observe/statistics.h"

namespace keel {

/// How much a heap may reserve beyond the peak need, in place of mapping aliases. New pages in a
/// row serve later blocks too, and aliases seldom do. The caller holds the device lock.
class Slack {
 public:
  /// New pages for one block.
  struct Proposal {
    std::size_t block_size = 0;
    bool block_is_growing = false;
    std::size_t new_pages = 0;
    std::size_t pending_pages = 0;  ///< Idle, but for other streams' work.
    std::size_t aliases = 0;        ///< There would be so many without them.
  };

  Slack(const Statistics& statistics, std::size_t page_size)
      : statistics_(statistics), page_size_(page_size) {}

  bool allows(const Proposal& proposal) const;
  /// For a block that missed and is not yet in the statistics.
  void note_allocated(std::size_t size) { peak_need_ = peak_need_with(size); }
  void note_cache_emptied() { peak_need_ = 0; }

 private:
  std::size_t peak_need_with(std::size_t size) const;

  const Statistics& statistics_;
  const std::size_t page_size_;
  std::size_t peak_need_ = 0;  ///< The most bytes that blocks have taken at a miss.
};

}  // namespace keel

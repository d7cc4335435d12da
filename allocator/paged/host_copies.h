#pragma once

#include <map>
#include <utility>
#include <vector>

#include "allocator/core/pool.h"

namespace keel {

/// The saved contents of one tag's sleeping pages, in pinned buffers that outlast a wake, since
/// pinning takes far longer than the copy. The caller holds the lock, which `reserve` and `release`
/// let go of meanwhile, and lets one thread at a time change it.
class HostCopies {
 public:
  /// Part of a page, and where it is on the host.
  struct Span {
    Address on_gpu = 0;
    Range on_host;
  };

  explicit HostCopies(const Pool::Context& context) : context_(context) {}
  HostCopies(const HostCopies&) = delete;
  HostCopies& operator=(const HostCopies&) = delete;
  ~HostCopies();

  std::size_t capacity() const { return capacity_; }
  std::size_t room() const { return capacity_ - used_; }
  /// Makes room for this many bytes, or throws OutOfMemory.
  void reserve(std::size_t bytes);
  /// Gives a page, or a part of one, its place, out of the room that was reserved, unless it has
  /// one.
  std::vector<Span> place(Range page);
  bool has_place(Range page) const { return offsets_.contains({page.start, page.size}); }
  void forget_pages();
  /// Gives the buffers to the system, which waits for the GPU. No page may have a place.
  void release();

 private:
  const Pool::Context context_;
  std::vector<Range> buffers_;
  /// Into the buffers, laid end to end, by start and size.
  std::map<std::pair<Address, std::size_t>, std::size_t> offsets_;
  std::size_t capacity_ = 0;
  std::size_t used_ = 0;
};

}  // namespace keel

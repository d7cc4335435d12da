#include "allocator/paged/paged_pool.h"

#include "runtime/errors.h"

namespace keel {
namespace {

std::size_t checked_granularity(const Pool::Context& context, std::size_t page_size) {
  const std::size_t granularity = context.driver.properties(context.device).page_granularity;
  if (granularity == 0) {
    throw InvalidArgument("KEEL_ALLOCATOR=paged needs CUDA virtual memory, which device ",
                          context.device, " does not offer. Choose native.");
  }
  if (page_size % granularity != 0) {
    throw InvalidArgument("KEEL_ALLOC_CONF has a page_size of ", format_bytes(page_size),
                          ", but device ", context.device, " needs a multiple of ",
                          format_bytes(granularity), '.');
  }
  return granularity;
}

}  // namespace

PagedPool::PagedPool(const Context& context, std::size_t page_size)
    : page_size_(page_size),
      small_(context, SizeClass::small, checked_granularity(context, page_size)),
      large_(context, SizeClass::large, page_size) {}

Pool::Factory PagedPool::factory(std::size_t page_size) {
  return [page_size](const Context& context) {
    return std::make_unique<PagedPool>(context, page_size);
  };
}

std::optional<Address> PagedPool::reuse(std::size_t size, StreamId stream) {
  return heap_for(size).reuse(size, lane_for(size, stream));
}

std::optional<Address> PagedPool::allocate(std::size_t size, StreamId stream,
                                           std::size_t allowance) {
  return heap_for(size).allocate(size, lane_for(size, stream), allowance);
}

void PagedPool::free(Address block, std::size_t size, StreamId stream) {
  heap_for(size).free(block, size, lane_for(size, stream));
}

void PagedPool::add_peer(DeviceId peer) {
  small_.add_peer(peer);
  large_.add_peer(peer);
}

bool PagedPool::has_cached() const { return small_.has_cached() || large_.has_cached(); }

void PagedPool::release_cached() {
  small_.release_cached();
  large_.release_cached();
}

PagedHeap& PagedPool::heap_for(std::size_t size) {
  return size_class(size) == SizeClass::small ? small_ : large_;
}

/// Blocks smaller than a page are kept together. Scattered among large temporaries, each one that
/// lives long would pin a page of its own.
Lane PagedPool::lane_for(std::size_t size, StreamId stream) const {
  return {stream, size < page_size_ ? 0 : 1};
}

}  // namespace keel

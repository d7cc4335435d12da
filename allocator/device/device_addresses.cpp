// A DeviceAllocator's calls that name a block by its address, which later versions of PyTorch make.
#include "allocator/device/device_allocator.h"
#include "runtime/errors.h"

namespace keel {

void DeviceAllocator::allocate_at(Range block, Stream stream, Tag tag) {
  catch_up();
  const Lock lock(mutex_);
  const StreamIndex index = fences_.watch(stream);
  const bool capturing = driver_.is_capturing(stream);
  const std::shared_ptr<Pool> pool = choose_pool(index, tag, capturing);
  recorded_.collect();
  ledger_.settle();
  if (block.size > 0 && block.size <= BlockTable::Block::kLargest &&
      block.start % kAlignment == 0) {
    const Range rounded{block.start, ledger_.rounded(block.size)};
    if (rounded.start < rounded.end() && pool->prepare_claim(rounded, index)) {
      fences_.serialize_if_needed(index);
      admit(pool->claim(rounded), {block.size, rounded.size, index, tag, *pool});
      return;
    }
  }
  throw InvalidArgument("Cannot allocate ", format_bytes(block.size), " at ",
                        reinterpret_cast<void*>(block.start), ". The address must be a multiple ",
                        "of 512, and lie in free memory that the current stream has in the ",
                        "current memory pool.");
}

Stack DeviceAllocator::stack_of(Address block) {
  const Lock lock(mutex_);
  return ledger_.find_live(block) != nullptr ? history_.stack_of_block(block) : nullptr;
}

bool DeviceAllocator::annotate(Address block) {
  const Lock lock(mutex_);
  const BlockTable::Block* live = ledger_.find_live(block);
  if (live == nullptr) return false;
  history_.note(History::Action::annotated, block, live->requested, fences_.stream(live->stream).id,
                ledger_.pool_of(block).id());
  return true;
}

}  // namespace keel

#include "allocator/pool/block_table.h"

namespace keel {

BlockTable::Metadata& BlockTable::metadata(Address address) {
  Metadata*& metadata = metadata_[address];
  if (metadata == nullptr) {
    if (free_metadata_.empty()) free_metadata_.push_back(&all_metadata_.emplace_back());
    metadata = free_metadata_.back();
    free_metadata_.pop_back();
    find(address)->has_metadata = 1;
  }
  return *metadata;
}

Pool& BlockTable::pool_of(Address address) const {
  Metadata* const* metadata = metadata_.find(address);
  return metadata == nullptr || (*metadata)->pool == nullptr ? default_pool_ : *(*metadata)->pool;
}

std::optional<Backing> BlockTable::backing(Address address) {
  const Entry* live = find_live(address);
  if (live == nullptr) return std::nullopt;
  return pool_of(address).backing({address, size_of(*live)});
}

Pool& BlockTable::drop_metadata(Address address) {
  Metadata& metadata = *free_metadata_.emplace_back(metadata_.take(address));
  Pool* const pool = metadata.pool;
  std::vector<StreamUse> storage = std::move(metadata.uses);  // It serves the next block.
  storage.clear();
  metadata = {nullptr, std::move(storage), nullptr};
  return pool == nullptr ? default_pool_ : *pool;
}

void BlockTable::tell_history(History::Action action, Address address, Entry block) {
  context_.history.note(action, address, block.requested, context_.fences.stream(block.stream).id,
                        pool_of(address).id());
}

}  // namespace keel

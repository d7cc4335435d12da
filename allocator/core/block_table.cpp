#include "allocator/core/block_table.h"

namespace keel {

BlockTable::Notes& BlockTable::notes(Address address) {
  Notes*& notes = notes_[address];
  if (notes == nullptr) {
    if (spare_notes_.empty()) spare_notes_.push_back(&all_notes_.emplace_back());
    notes = spare_notes_.back();
    spare_notes_.pop_back();
    find(address)->has_notes = 1;
  }
  return *notes;
}

Pool& BlockTable::pool_of(Address address) const {
  Notes* const* notes = notes_.find(address);
  return notes == nullptr || (*notes)->pool == nullptr ? shared_ : *(*notes)->pool;
}

Pool& BlockTable::drop_notes(Address address) {
  Notes& notes = *spare_notes_.emplace_back(notes_.take(address));
  Pool* const pool = notes.pool;
  std::vector<Use> storage = std::move(notes.uses);  // It serves the next block.
  storage.clear();
  notes = {nullptr, std::move(storage), nullptr};
  return pool == nullptr ? shared_ : *pool;
}

void BlockTable::tell_history(History::Action action, Address address, Block block) {
  context_.history.note(action, address, block.requested, context_.fences.stream(block.stream).id,
                        pool_of(address).id());
}

}  // namespace keel

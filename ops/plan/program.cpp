#include "ops/plan/program.h"

#include <cstring>
#include <span>

#include "runtime/errors.h"

namespace keel {
namespace {

const void* address_of(Buffer buffer, const Buffers& buffers) {
  if (buffer == Buffer::input) return buffers.input;
  if (buffer == Buffer::output) return buffers.output;
  if (buffer == Buffer::workspace) return buffers.workspace;
  if (buffer == Buffer::constants) return buffers.constants;
  return buffers.operands.at(static_cast<int>(buffer) - static_cast<int>(Buffer::first_operand));
}

}  // namespace

KernelArguments::KernelArguments(const void* params, std::size_t size,
                                 std::initializer_list<Binding> bindings)
    : size_(size) {
  std::memcpy(params_.data(), params, size);
  for (const Binding& binding : bindings) {
    const std::uintptr_t offset = reinterpret_cast<std::uintptr_t>(binding.pointer) -
                                  reinterpret_cast<std::uintptr_t>(params);
    if (offset >= size) throw Error("A binding points outside its kernel's parameters.");
    slots_.at(slot_count_++) = {static_cast<std::uint16_t>(offset), binding.buffer,
                                binding.buffer_offset};
  }
}

KernelArguments::Bytes KernelArguments::bind(const Buffers& buffers) const {
  Bytes bound;
  std::memcpy(bound.data(), params_.data(), size_);
  for (const Slot& slot : std::span(slots_).first(slot_count_)) {
    const void* const address =
        static_cast<const std::byte*>(address_of(slot.buffer, buffers)) + slot.buffer_offset;
    std::memcpy(bound.data() + slot.offset, static_cast<const void*>(&address), sizeof(address));
  }
  return bound;
}

}  // namespace keel

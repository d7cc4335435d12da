// The C API of torch_keel._ipc_counters. Only a build with CUDA has it.

#include "plugin/c_api/answer.h"
#include "plugin/memory/keel_allocator.h"

namespace keel {

KEEL_API Result keel_add_ipc_counter(std::int64_t block, const char* file, std::int64_t index) {
  return answer([&] {
    KeelAllocator::instance().sharing().add_counter(static_cast<Address>(block),
                                                    {file, static_cast<std::size_t>(index)});
  });
}

}  // namespace keel

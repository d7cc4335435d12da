// The C API of torch_keel.memory._ipc. Only a build with CUDA has it.

#include "plugin/c_api/answer.h"
#include "plugin/memory/keel_allocator.h"
#include "plugin/memory/received_storage.h"

namespace keel {

KEEL_API Result keel_add_ipc_counter(std::int64_t block, const char* file, std::int64_t index) {
  return answer([&] {
    KeelAllocator::instance().sharing().add_counter(static_cast<Address>(block),
                                                    {file, static_cast<std::size_t>(index)});
  });
}

KEEL_API Result keel_open_shared_storage(c10::StorageImpl* storage, const char* handle,
                                         std::int64_t handle_size, std::int64_t offset,
                                         std::int64_t size, const char* counter_file,
                                         std::int64_t counter_index) {
  return answer([&] {
    open_shared_storage(*storage, {handle, static_cast<std::size_t>(handle_size)},
                        {static_cast<Address>(offset), static_cast<std::size_t>(size)},
                        {counter_file, static_cast<std::size_t>(counter_index)});
  });
}

}  // namespace keel

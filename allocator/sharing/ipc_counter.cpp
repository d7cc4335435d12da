#include "allocator/sharing/ipc_counter.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <cerrno>
#include <cstdint>

#include "runtime/descriptor.h"

namespace keel {
namespace {

/// at::RefcountedMapAllocator keeps the start of the file for itself.
constexpr std::size_t kFileHeaderSize = 64;

}  // namespace

bool IpcCounter::is_released() const {
  const Descriptor counters(shm_open(file.c_str(), O_RDONLY, 0));
  // PyTorch removes a file once all of its counters have been released.
  if (!counters) return errno == ENOENT;
  std::int64_t value = 0;
  const auto offset = static_cast<off_t>(kFileHeaderSize + index * sizeof value);
  // A handle that was opened more than once leaves its counter negative.
  return pread(counters.number(), &value, sizeof value, offset) == sizeof value && value <= 0;
}

}  // namespace keel

#include "allocator/ipc/ipc_counter.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <cerrno>
#include <cstdint>
#include <optional>

#include "runtime/descriptor.h"
#include "runtime/errors.h"

namespace keel {
namespace {

/// at::RefcountedMapAllocator keeps the start of the file for itself.
constexpr std::size_t kFileHeaderSize = 64;

off_t offset_of(std::size_t index) {
  return static_cast<off_t>(kFileHeaderSize + index * sizeof(std::int64_t));
}

std::optional<std::int64_t> read_counter(const Descriptor& counters, std::size_t index) {
  std::int64_t value = 0;
  const ssize_t size = pread(counters.number(), &value, sizeof value, offset_of(index));
  return size == sizeof value ? std::optional(value) : std::nullopt;
}

}  // namespace

bool IpcCounter::is_released() const {
  const Descriptor counters(shm_open(file.c_str(), O_RDONLY, 0));
  // PyTorch removes a file once all of its counters have been released.
  if (!counters) return errno == ENOENT;
  // A handle that was opened more than once leaves its counter negative.
  return read_counter(counters, index).value_or(1) <= 0;
}

void IpcCounter::release() const {
  const Descriptor counters(shm_open(file.c_str(), O_RDWR, 0));
  const std::optional<std::int64_t> value = read_counter(counters, index);
  if (!value) return;
  const std::int64_t lowered = *value - 1;
  if (pwrite(counters.number(), &lowered, sizeof lowered, offset_of(index)) < 0) {
    throw Error("its reference counter in ", file, " cannot be written");
  }
}

}  // namespace keel

#include "runtime/platform.h"

#include <algorithm>
#include <numeric>

#include "runtime/errors.h"
#include "runtime/units.h"

namespace keel {

int Platform::count() const {
  return driver_ == nullptr ? 0 : std::min(driver_->device_count(), kMaxDevices);
}

std::vector<DeviceId> Platform::ids() const {
  std::vector<DeviceId> all(count());
  std::iota(all.begin(), all.end(), 0);
  return all;
}

void Platform::check_exists(std::int64_t device) const {
  if (device < 0 || device >= count()) {
    throw InvalidArgument("There is no CUDA device ", device, ": this process sees ", count(), '.');
  }
}

MemoryInfo Platform::memory(DeviceId device) const {
  check_exists(device);
  return driver_->memory_info(device);
}

std::string Platform::describe(DeviceId device) const {
  check_exists(device);
  const DeviceProperties gpu = driver_->properties(device);
  return concat("cuda:", device, ": ", driver_->name(device), ", sm_", gpu.architecture, ", ",
                format_bytes(gpu.total_memory));
}

std::vector<DeviceId> Platform::open_first(int wanted) const {
  if (wanted < 0 || wanted > count()) {
    throw InvalidArgument("Cannot open ", wanted, " CUDA devices: this process sees ", count(),
                          '.');
  }
  std::vector<DeviceId> first = ids();
  first.resize(wanted);
  open(first);
  return first;
}

void Platform::open(std::span<const DeviceId> devices) const {
  for (const DeviceId device : devices) check_exists(device);
  for (const DeviceId device : devices) driver_->open(device);
}

}  // namespace keel

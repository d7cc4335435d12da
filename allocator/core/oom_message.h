#pragma once

#include <string>

#include "allocator/core/device_state.h"

namespace keel {

/// Says what was asked for and where the device's memory is. It begins as PyTorch's message does,
/// which libraries recognise. The caller holds the device lock.
std::string oom_message(const DeviceState& state, const AllocationRequest& request, MemoryInfo gpu,
                        std::size_t plan_bytes);

}  // namespace keel

#pragma once

#include <functional>

#include "ops/plan/plan.h"
#include "plugin/state/torch_cuda.h"
#include "runtime/driver.h"

namespace keel {

/// Calls `make`, which waits for the whole GPU as it makes this plan, at a time when that breaks
/// no capture that Keel knows of. Throws if the caller is capturing, or no such time comes.
void plan_between_captures(const PlanKey& key, DeviceId device, Driver& driver, TorchCuda& torch,
                           const std::function<void()>& make);

}  // namespace keel

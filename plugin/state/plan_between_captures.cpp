#include "plugin/state/plan_between_captures.h"

#include <chrono>
#include <thread>

#include "runtime/errors.h"

namespace keel {
namespace {

/// The capturing thread may be waiting for this one, or be this one.
constexpr std::chrono::seconds kCaptureTimeout{10};

}  // namespace

void plan_between_captures(const PlanKey& key, DeviceId device, Driver& driver, TorchCuda& torch,
                           const std::function<void()>& make) {
  if (!driver.is_capturing(torch.current_stream(device))) {
    const Driver::Time deadline = driver.now() + kCaptureTimeout;
    while (driver.now() < deadline) {
      if (torch.unless_capturing(device, make)) return;
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }
  throw Error("A CUDA graph is being captured on device ", device, ", and making the plan \"",
              to_string(key),
              "\" would break it. Call this transform once before the capture, with ",
              "a plan cache that is large enough to keep its plan (KEEL_FFT_CACHE_MEMSIZE).");
}

}  // namespace keel

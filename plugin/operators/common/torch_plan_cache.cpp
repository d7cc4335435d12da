#include "plugin/operators/common/torch_plan_cache.h"

#include <torch/library.h>

#include <array>
#include <limits>

#include "plugin/compat/aten_kernels.h"
#include "plugin/state/process_state.h"

namespace keel {
namespace {

/// CUFFT_DEFAULT_CACHE_SIZE and CUFFT_MAX_PLAN_NUM, whose header needs cuFFT's.
constexpr std::int64_t kTorchDefaultLimit = 4096;
constexpr std::int64_t kTorchNoLimit = std::numeric_limits<std::int64_t>::max();

struct TorchLimit {
  std::atomic<bool> may_have_changed = false;
  /// PyTorch's `max_size` when it was last adopted. While it has this value the user has not set
  /// it, and Keel's own limit stands.
  std::atomic<std::int64_t> adopted = kTorchDefaultLimit;
};

constinit std::array<TorchLimit, kDeviceSlots> torch_limits;
const std::atomic<bool>* override_switch = nullptr;

PlanCache& plans(at::DeviceIndex device) { return ProcessState::instance().device(device).plans; }

void adopt(at::DeviceIndex device, std::int64_t limit) {
  plans(device).set_count_limit(limit == kTorchNoLimit ? PlanCache::kUnlimited : limit);
  torch_limits.at(device).adopted = limit;
}

// Each of the four calls PyTorch's first, which checks the arguments.

std::int64_t get_size(at::DeviceIndex device) {
  const std::int64_t torch_size = compat::aten::_cufft_get_plan_cache_size(device);
  if (!*override_switch) return torch_size;
  adopt_torch_plan_limit(device);
  return plans(device).status().count;
}

std::int64_t get_max_size(at::DeviceIndex device) {
  const std::int64_t torch_limit = compat::aten::_cufft_get_plan_cache_max_size(device);
  if (!*override_switch) return torch_limit;
  adopt_torch_plan_limit(device);
  const std::int64_t limit = plans(device).status().count_limit;
  return limit == PlanCache::kUnlimited ? kTorchNoLimit : limit;
}

void set_max_size(at::DeviceIndex device, std::int64_t limit) {
  compat::aten::_cufft_set_plan_cache_max_size(device, limit);
  if (*override_switch) adopt(device, limit);
}

void clear(at::DeviceIndex device) {
  compat::aten::_cufft_clear_plan_cache(device);
  if (*override_switch) plans(device).clear();
}

}  // namespace

void override_plan_cache(torch::Library& aten, const std::atomic<bool>& is_on) {
  override_switch = &is_on;
  constexpr auto kKey = c10::DispatchKey::CompositeImplicitAutograd;
  aten.impl("_cufft_get_plan_cache_size", kKey, TORCH_FN(get_size));
  aten.impl("_cufft_get_plan_cache_max_size", kKey, TORCH_FN(get_max_size));
  aten.impl("_cufft_set_plan_cache_max_size", kKey, TORCH_FN(set_max_size));
  aten.impl("_cufft_clear_plan_cache", kKey, TORCH_FN(clear));
}

void expect_torch_plan_limits() {
  for (TorchLimit& limit : torch_limits) limit.may_have_changed = true;
}

void adopt_torch_plan_limit(std::int64_t device) {
  TorchLimit& known = torch_limits.at(device);
  if (!known.may_have_changed || !*override_switch) return;
  ProcessState::instance().check_cuda_is_usable();
  const auto index = static_cast<at::DeviceIndex>(device);
  const std::int64_t limit = compat::aten::_cufft_get_plan_cache_max_size(index);
  if (limit != known.adopted) adopt(index, limit);
  known.may_have_changed = false;
}

}  // namespace keel

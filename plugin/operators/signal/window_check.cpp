#include "plugin/operators/signal/window_check.h"

#include <ATen/TensorSubclassLikeUtils.h>
#include <ATen/ops/ones.h>

#include <algorithm>
#include <list>
#include <map>
#include <mutex>
#include <tuple>

#include "plugin/operators/card_transform.h"
#include "plugin/operators/explanation.h"
#include "plugin/operators/signal/staged_short_time.h"

namespace keel {
namespace {

constexpr double kLeastEnvelope = 1e-11;  // As in torch.istft.
constexpr std::size_t kMostWindows = 64;

/// A window's values on the host, and what was found with them.
class KnownWindow {
 public:
  explicit KnownWindow(const at::Tensor& window)
      : storage_(window.storage().getWeakStorageImpl()),
        view_(view_of(window)),
        values_(window.detach().to(at::kCPU, window.scalar_type(), /*non_blocking=*/false,
                                   /*copy=*/true)) {}

  bool is_gone() const { return storage_.expired(); }
  bool is(const at::Tensor& window) const {
    return storage_._unsafe_get_target() == window.storage().unsafeGetStorageImpl() &&
           view_ == view_of(window);
  }

  /// The first sample with no weight, or the end of the span.
  std::int64_t first_gap(const ShortTime& call) {
    const std::lock_guard lock(mutex_);
    const std::tuple key(call.length, call.hop, call.before, call.frames.expect_int());
    if (!gaps_.contains(key)) gaps_[key] = find_gap(call, values_);
    return gaps_[key];
  }

  static std::int64_t find_gap(const ShortTime& call, const at::Tensor& window) {
    const at::Tensor sums =
        envelope(call, whole_window(call, window, window)).slice(0, call.before);
    const at::Tensor gaps = sums.abs().lt(kLeastEnvelope).nonzero();
    return gaps.numel() == 0 ? sums.numel() : gaps[0].item<std::int64_t>();
  }

 private:
  using View = std::tuple<std::int64_t, std::int64_t, std::int64_t, at::ScalarType, std::int64_t>;

  static View view_of(const at::Tensor& window) {
    return {window.storage_offset(), window.size(0), window.stride(0), window.scalar_type(),
            window.is_inference() ? 0 : window._version()};
  }

  const c10::weak_intrusive_ptr<c10::StorageImpl> storage_;
  const View view_;
  const at::Tensor values_;
  std::mutex mutex_;
  std::map<std::tuple<std::int64_t, std::int64_t, std::int64_t, std::int64_t>, std::int64_t> gaps_;
};

/// The most recently used first. No window is read under the lock.
class KnownWindows {
 public:
  std::shared_ptr<KnownWindow> find(const at::Tensor& window) {
    const std::lock_guard lock(mutex_);
    const auto found =
        std::ranges::find_if(windows_, [&](const auto& known) { return known->is(window); });
    if (found == windows_.end()) return nullptr;
    windows_.splice(windows_.begin(), windows_, found);
    return *found;
  }

  std::shared_ptr<KnownWindow> read(const at::Tensor& window) {
    auto fresh = std::make_shared<KnownWindow>(window);
    const std::lock_guard lock(mutex_);
    windows_.remove_if([&](const auto& known) { return known->is_gone() || known->is(window); });
    if (windows_.size() == kMostWindows) windows_.pop_back();
    return windows_.emplace_front(std::move(fresh));
  }

 private:
  std::mutex mutex_;
  std::list<std::shared_ptr<KnownWindow>> windows_;
};

/// Away from its ends the envelope repeats with each hop, so a few frames stand for any number.
ShortTime shortened(const ShortTime& call) {
  ShortTime brief = call;
  const std::int64_t enough = 2 * (call.length / call.hop + 2);
  brief.frames = std::min(call.frames.expect_int(), enough);
  const std::int64_t removed = (call.frames - brief.frames).expect_int() * call.hop;
  const std::int64_t covered =
      std::min(call.samples.expect_int(), call.span().expect_int() - call.before);
  brief.samples = std::max(covered - removed, std::min(covered, call.length + call.hop));
  return brief;
}

/// Zero weight at a known window's sample may be stale, so it is read again before it is refused.
bool has_gap(const ShortTime& brief, const at::Tensor& window) {
  static auto* const windows = new KnownWindows;  // Nothing is destroyed at exit.
  const std::shared_ptr<KnownWindow> known = windows->find(window);
  if (known && known->first_gap(brief) >= brief.samples) return false;
  if (window.is_cuda() && is_capturing(window.device())) return known != nullptr;
  return windows->read(window)->first_gap(brief) < brief.samples;
}

}  // namespace

void check_invertible(const ShortTime& call, const at::Tensor& window) {
  const bool has_values =
      window.defined() ? !at::isTensorSubclassLike(window) : !c10::impl::dispatch_mode_enabled();
  if (explanations || !has_values || (!window.defined() && call.window_length == call.length))
    return;
  const ShortTime brief = shortened(call);
  const bool fails = window.defined()
                         ? has_gap(brief, window)
                         : KnownWindow::find_gap(
                               brief, at::ones({call.window_length}, at::kFloat)) < brief.samples;
  TORCH_CHECK(!fails, "istft: window overlap add min is below ", kLeastEnvelope,
              ", so some samples cannot be recovered. Use a shorter hop_length, center=True, or a "
              "window that is not zero at its ends.");
}

}  // namespace keel

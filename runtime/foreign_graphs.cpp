#include "runtime/foreign_graphs.h"

namespace keel {

std::shared_ptr<void> ForeignGraphs::announce_capture() {
  const std::lock_guard lock(mutex_);
  look_for_new_graphs();
  ++announced_captures_;
  ++announced_graphs_;
  return {this, [this](void*) { end_announced_capture(); }};
}

void ForeignGraphs::end_announced_capture() {
  const std::lock_guard lock(mutex_);
  if (--announced_captures_ > 0) announced_graphs_ += kPerInstantiation;
  if (announced_captures_ > 0 || any_foreign_) return;
  const std::optional<std::uint64_t> count = count_();
  const std::uint64_t made = count.value_or(accounted_for_) - accounted_for_;
  accounted_for_ += made;
  uninstantiated_ = made > 0 ? 1 : 0;
  any_foreign_ = !count || made > std::exchange(announced_graphs_, 0);
}

void ForeignGraphs::note_foreign_capture() {
  const std::lock_guard lock(mutex_);
  any_foreign_ = true;
}

bool ForeignGraphs::unless_capturing(const std::function<void()>& action) {
  const std::lock_guard lock(mutex_);
  look_for_new_graphs();
  if (any_foreign_ || announced_captures_ > 0) return false;
  action();
  return true;
}

void ForeignGraphs::look_for_new_graphs() {
  if (any_foreign_ || announced_captures_ > 0) return;
  const std::optional<std::uint64_t> count = count_();
  const std::uint64_t made = count.value_or(accounted_for_) - accounted_for_;
  any_foreign_ =
      !count || made % kPerInstantiation != 0 || made / kPerInstantiation > uninstantiated_;
  if (any_foreign_) return;
  accounted_for_ += made;
  uninstantiated_ -= made / kPerInstantiation;
}

}  // namespace keel

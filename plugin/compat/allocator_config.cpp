#include "plugin/compat/allocator_config.h"

#include <c10/util/ScopeExit.h>

#include <utility>

namespace keel::compat::allocator_config {
namespace {

thread_local bool parsing = false;

template <typename Action>
void while_parsing(const Action& action) {
  const auto restore =
      c10::make_scope_exit([was = std::exchange(parsing, true)] { parsing = was; });
  action();
}

}  // namespace

void parse() {
  while_parsing([] { Cuda::instance(); });
}

bool is_being_parsed() { return parsing; }

void hook_parser(std::function<void()> before,
                 std::function<void(const std::string& options)> after) {
  auto& hook = Common::getConfigParserHook();
  hook = [parser = hook, before = std::move(before),
          after = std::move(after)](const std::string& options) {
    before();
    while_parsing([&] { parser(options); });
    after(options);
  };
}

c10::cuda::CUDACachingAllocator::AllocatorConfigInfo describe() {
  c10::cuda::CUDACachingAllocator::AllocatorConfigInfo info{};
  info.garbage_collection_threshold = Common::garbage_collection_threshold();
  info.max_split_size = Common::max_split_size();
  info.pinned_num_register_threads = Cuda::pinned_num_register_threads();
  info.expandable_segments = Common::use_expandable_segments();
  info.release_lock_on_malloc = Cuda::release_lock_on_cudamalloc();
  info.pinned_use_host_register = Cuda::pinned_use_cuda_host_register();
  info.graph_capture_record_stream_reuse = Cuda::graph_capture_record_stream_reuse();
  info.last_allocator_settings = Common::last_allocator_settings();
  info.roundup_power2_divisions = Common::roundup_power2_divisions();
#if KEEL_TORCH_SINCE(2, 13)
  info.max_round_threshold = Common::pinned_max_round_threshold();
  info.max_cached_size = Common::pinned_max_cached_size();
#endif
  return info;
}

}  // namespace keel::compat::allocator_config

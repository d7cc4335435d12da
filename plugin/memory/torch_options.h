// PYTORCH_ALLOC_CONF, and the calls that change it in mid-run, while Keel's allocator is installed.
#pragma once

#include <functional>

namespace keel::torch_options {

/// The options that the device allocators follow.
struct Values {
  bool use_segments = false;  ///< `expandable_segments` was given as False. It is also the default.
  bool reuse_in_captures = false;
};

/// To be called once, before Keel's allocator is installed. `on_change` follows each call of
/// PyTorch's that sets options.
void subscribe(std::function<void()> on_change);
/// Has PyTorch read its variable, if it has not yet. To be called before asking it for an option.
void read_variable();
Values current();

}  // namespace keel::torch_options

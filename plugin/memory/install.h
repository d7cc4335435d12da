#pragma once

#include <string_view>

#include "plugin/settings/allocator_options.h"

namespace keel {

/// Makes `strategy` serve PyTorch's CUDA and pinned memory. Any thread may call it.
/// @throws InvalidArgument if the settings do not fit the strategy, or `name` is none.
/// @throws Error if CUDA has already started under another strategy.
void install_allocator(Strategy strategy);
void install_allocator(std::string_view name);

}  // namespace keel

// PyTorch's settings for pinned memory, in the pinned pool's terms.
#pragma once

#include "allocator/host/pinned_options.h"

namespace keel {

/// As PYTORCH_ALLOC_CONF, or the last call that changed it, has them now.
PinnedOptions current_pinned_options();

}  // namespace keel

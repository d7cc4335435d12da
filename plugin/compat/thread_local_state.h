// Stores the allocation tag in at::ThreadLocalState, which PyTorch propagates to the threads that
// work for the caller, such as those of a backward pass.
#pragma once

#include "allocator/common/tag.h"

namespace keel::compat {

/// Tag::none if this thread has not been given one.
Tag get_propagated_tag();
void set_propagated_tag(Tag tag);

}  // namespace keel::compat

#pragma once

#include <optional>
#include <string>

#include "allocator/observe/history.h"

namespace keel::compat {

/// A stack that PyTorch's memory history gathered, with a newline before each frame. Frames are
/// innermost first, and only Python's if there are any. Symbolizing those takes the GIL.
/// Nothing if no stack was gathered.
std::optional<std::string> format_traceback(const Stack& stack);

}  // namespace keel::compat

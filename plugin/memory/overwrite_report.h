#pragma once

#include <string>

#include "allocator/observe/history.h"

namespace keel {

/// Logs what the guard found, and where the block was allocated. Then it aborts, since a free
/// cannot throw and the program's results can no longer be trusted.
[[noreturn]] void report_overwrite(const std::string& finding, const Stack& stack);

}  // namespace keel

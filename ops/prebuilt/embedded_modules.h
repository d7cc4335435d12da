#pragma once

#include <span>

#include "ops/jit/prebuilt.h"

namespace keel {

/// Each prebuilt module, for each architecture that Keel was built for.
std::span<const EmbeddedModule> embedded_modules();

}  // namespace keel

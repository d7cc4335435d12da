#pragma once

#include <span>

namespace keel {

struct EmbeddedHeader {
  const char* path;  ///< As it is included, such as "ops/common/complex.cuh".
  const char* text;
};

/// Every `.cuh` file under ops/, which the build embeds in the library.
std::span<const EmbeddedHeader> embedded_headers();

}  // namespace keel

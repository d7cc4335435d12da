#include "runtime/units.h"

#include <iomanip>

#include "runtime/errors.h"

namespace keel {

std::string format_bytes(std::size_t bytes) {
  const auto in = [bytes](std::size_t unit, const char* name) {
    return concat(std::fixed, std::setprecision(2),
                  static_cast<double>(bytes) / static_cast<double>(unit), ' ', name);
  };
  if (bytes >= 1_GiB) return in(1_GiB, "GiB");
  if (bytes >= 1_MiB) return in(1_MiB, "MiB");
  if (bytes >= 1_KiB) return in(1_KiB, "KiB");
  return concat(bytes, " bytes");
}

}  // namespace keel

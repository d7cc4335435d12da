#pragma once

#include <cstdio>
#include <string_view>

#include "runtime/errors.h"

namespace keel {

/// Writes whole lines to standard error. It is a value, so that no layer needs a global.
class Log {
 public:
  enum class Level { error, warning, info, debug };

  explicit Log(Level level = Level::warning) : level_(level) {}

  template <typename... Parts>
  void error(const Parts&... parts) const {
    write(Level::error, "error", parts...);
  }
  template <typename... Parts>
  void warning(const Parts&... parts) const {
    write(Level::warning, "warning", parts...);
  }
  template <typename... Parts>
  void info(const Parts&... parts) const {
    write(Level::info, "info", parts...);
  }
  template <typename... Parts>
  void debug(const Parts&... parts) const {
    write(Level::debug, "debug", parts...);
  }

 private:
  template <typename... Parts>
  void write(Level level, std::string_view name, const Parts&... parts) const {
    if (level <= level_) std::fputs(concat("keel ", name, ": ", parts..., '\n').c_str(), stderr);
  }

  Level level_;
};

}  // namespace keel

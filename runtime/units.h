// Byte counts and the arithmetic on them that every layer needs.
#pragma once

#include <cstddef>
#include <string>

namespace keel {

constexpr std::size_t operator""_KiB(unsigned long long count) { return count << 10U; }
constexpr std::size_t operator""_MiB(unsigned long long count) { return count << 20U; }
constexpr std::size_t operator""_GiB(unsigned long long count) { return count << 30U; }

constexpr std::size_t divide_up(std::size_t value, std::size_t unit) {
  return value / unit + (value % unit == 0 ? 0 : 1);
}

/// The result must fit in a size_t.
constexpr std::size_t round_up(std::size_t value, std::size_t unit) {
  return (value + unit - 1) / unit * unit;
}

/// "512 bytes" or "1.50 GiB", for messages.
std::string format_bytes(std::size_t bytes);

}  // namespace keel

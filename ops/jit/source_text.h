// Helpers for generating a kernel's source.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "runtime/errors.h"

namespace keel {

/// Replaces each `$name` in `text`. The replacements are not searched again.
/// @throws Error if a name has no value.
std::string substitute(std::string_view text,
                       const std::map<std::string_view, std::string>& values);

/// A designated initializer, such as `.radix = 8`. The value is an integer, a bool or source text.
template <typename Value>
std::string field(const char* name, const Value& value) {
  return concat('.', name, " = ", std::boolalpha, value);
}
/// The same for a value of the enumeration called `type`.
template <typename Enum>
std::string field(const char* name, const char* type, Enum value) {
  return field(name, concat(type, '(', static_cast<int>(value), ')'));
}

namespace detail {

template <typename = void>
struct AnyValue {
  template <typename Type>
  operator Type() const;  // NOLINT(*-explicit-*)
};

}  // namespace detail

/// The source of a `Struct`, which is called `type`, from one `field` for each member in order.
/// Leaving one out does not compile: it would take its default on the GPU, which no emulator shows.
template <typename Struct, typename... Fields>
std::string initializer(const char* type, const std::string& first, const Fields&... others) {
  static_assert(
      !requires {
        Struct{detail::AnyValue<>(), detail::AnyValue<Fields>()..., detail::AnyValue<>()};
      },
      "The struct has more members.");
  return concat(type, '{', first, concat(", ", others)..., '}');
}

}  // namespace keel

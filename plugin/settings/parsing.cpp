#include "plugin/settings/parsing.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <sstream>

#include "runtime/errors.h"
#include "runtime/units.h"

namespace keel {
namespace {

/// The power of two that a unit stands for.
std::optional<int> unit_exponent(std::string_view unit) {
  if (unit.empty() || unit == "b") return 0;
  const std::size_t prefix = std::string_view("kmgt").find(unit.front());
  const std::string_view rest = unit.substr(1);
  if (prefix == std::string_view::npos) return std::nullopt;
  if (!rest.empty() && rest != "b" && rest != "i" && rest != "ib") return std::nullopt;
  return 10 * static_cast<int>(prefix + 1);
}

}  // namespace

std::string to_string(const Size& size) {
  return size.percent ? concat(*size.percent, '%') : format_bytes(size.bytes);
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view kSpaces = " \t\r\n";
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(kSpaces)));
  return text.substr(0, text.find_last_not_of(kSpaces) + 1);
}

std::string normalize(std::string_view text) {
  std::string word(trim(text));
  for (char& letter : word) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return word;
}

std::vector<Option> split_options(const std::string& text) {
  std::vector<Option> options;
  std::istringstream items(text);
  for (std::string item; std::getline(items, item, ',');) {
    if (trim(item).empty()) continue;
    const std::size_t colon = item.find(':');
    options.push_back({normalize(item.substr(0, colon)), std::nullopt});
    if (colon != std::string::npos) options.back().value = item.substr(colon + 1);
  }
  return options;
}

std::optional<bool> parse_bool(std::string_view text) {
  const std::string word = normalize(text);
  if (word == "1" || word == "true" || word == "on" || word == "yes") return true;
  if (word == "0" || word == "false" || word == "off" || word == "no") return false;
  return std::nullopt;
}

std::optional<std::int64_t> parse_integer(std::string_view text) {
  text = trim(text);
  std::int64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end()) return std::nullopt;
  return value;
}

std::optional<Size> parse_size(std::string_view text) {
  text = trim(text);
  double number = 0;
  const auto [end, error] =
      std::from_chars(text.begin(), text.end(), number, std::chars_format::fixed);
  if (error != std::errc() || !std::isfinite(number) || number < 0) return std::nullopt;

  const std::string unit = normalize({end, text.end()});
  if (unit == "%") return number <= 100 ? std::optional(Size{0, number}) : std::nullopt;
  const auto exponent = unit_exponent(unit);
  // "0.8" was surely meant as a share or as gigabytes, and there is no telling which.
  if (!exponent || (*exponent == 0 && number != std::floor(number))) return std::nullopt;
  const double bytes = std::ldexp(number, *exponent);
  if (bytes >= std::ldexp(1.0, 63)) return std::nullopt;
  return Size{static_cast<std::size_t>(bytes), std::nullopt};
}

}  // namespace keel

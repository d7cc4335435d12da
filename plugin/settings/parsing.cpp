#include "plugin/settings/parsing.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "runtime/errors.h"
#include "runtime/units.h"

namespace keel {
namespace {

constexpr std::string_view kSpaces = " \t\r\n";

/// The power of two that a unit stands for.
std::optional<int> unit_exponent(std::string_view unit) {
  if (unit.empty() || unit == "b") return 0;
  const std::size_t prefix = std::string_view("kmgt").find(unit.front());
  const std::string_view rest = unit.substr(1);
  if (prefix == std::string_view::npos) return std::nullopt;
  if (!rest.empty() && rest != "b" && rest != "i" && rest != "ib") return std::nullopt;
  return 10 * static_cast<int>(prefix + 1);
}

/// A value may have spaces, as "8 GB" does. So it ends at the word before the next colon.
void add_options(std::string_view text, std::vector<Option>& options) {
  while (!text.empty()) {
    const std::size_t colon = text.find_first_of(":=");
    options.push_back({normalize(text.substr(0, colon)), std::nullopt});
    if (colon == std::string_view::npos) return;
    text = trim(text.substr(colon + 1));
    const std::size_t next = text.find_first_of(":=");
    const std::size_t end =
        next == std::string_view::npos ? next : trim(text.substr(0, next)).find_last_of(kSpaces);
    options.back().value = unquote(text.substr(0, end));
    text = trim(text.substr(std::min(end, text.size())));
  }
}

}  // namespace

std::string to_string(const Size& size) {
  return size.percent ? concat(*size.percent, '%') : format_bytes(size.bytes);
}

std::string_view trim(std::string_view text) {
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

std::string_view unquote(std::string_view text) {
  text = trim(text);
  const bool is_quoted =
      text.size() >= 2 && text.front() == text.back() && (text[0] == '"' || text[0] == '\'');
  return is_quoted ? trim(text.substr(1, text.size() - 2)) : text;
}

std::vector<Option> split_options(std::string_view text) {
  std::vector<Option> options;
  while (!text.empty()) {
    const std::string_view item = text.substr(0, text.find_first_of(",;"));
    add_options(trim(item), options);
    text.remove_prefix(std::min(text.size(), item.size() + 1));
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
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || !std::isfinite(number) || number < 0) return std::nullopt;

  const std::string unit = normalize({end, text.end()});
  if (unit == "%") return number <= 100 ? std::optional(Size{0, number}) : std::nullopt;
  // As for torch.cuda.set_per_process_memory_fraction. A bare "1" might be a gigabyte.
  if (unit.empty() && number > 0 && (number < 1 || (number == 1 && text.starts_with("1."))))
    return Size{0, 100 * number};
  const auto exponent = unit_exponent(unit);
  if (!exponent || (*exponent == 0 && number != std::floor(number))) return std::nullopt;
  const double bytes = std::ldexp(number, *exponent);
  if (bytes >= std::ldexp(1.0, 63)) return std::nullopt;
  return Size{static_cast<std::size_t>(bytes), std::nullopt};
}

}  // namespace keel

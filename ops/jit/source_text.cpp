#include "ops/jit/source_text.h"

#include <algorithm>

namespace keel {

std::string substitute(std::string_view text,
                       const std::map<std::string_view, std::string>& values) {
  constexpr std::string_view kNameCharacters = "abcdefghijklmnopqrstuvwxyz_";
  std::string result;
  for (std::size_t at = text.find('$'); at != std::string_view::npos; at = text.find('$')) {
    const std::size_t end = std::min(text.find_first_not_of(kNameCharacters, at + 1), text.size());
    const std::string_view name = text.substr(at + 1, end - at - 1);
    const auto found = values.find(name);
    if (found == values.end()) throw Error("A kernel's source has no value for $", name, '.');
    result.append(text.substr(0, at)).append(found->second);
    text.remove_prefix(end);
  }
  return result.append(text);
}

}  // namespace keel

// Parses the values of settings. Letter case and surrounding spaces never
// matter. Each parser returns nothing for text that it cannot read.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace keel {

/// A number of bytes, or a share of whichever GPU it is applied to.
struct Size {
  std::size_t bytes = 0;
  std::optional<double> percent;

  std::size_t on_gpu(std::size_t total) const {
    return percent ? static_cast<std::size_t>(static_cast<double>(total) * *percent / 100) : bytes;
  }
};

std::string to_string(const Size& size);

/// For errors.
constexpr const char* kSizeForms =
    "a size such as 512MiB or 8G, or a share of the GPU such as 80% or 0.8";

struct Option {
  std::string key;  ///< Normalized.
  std::optional<std::string> value;
};

std::string_view trim(std::string_view text);
/// Trimmed, and in lower case.
std::string normalize(std::string_view text);

/// Trimmed, and without a pair of quotes around it. Docker's `--env-file` leaves those in.
std::string_view unquote(std::string_view text);

/// "key:value,...". "=" may stand for the colon, and ";" or a space for the comma. An empty item,
/// as after a last comma, is skipped.
std::vector<Option> split_options(std::string_view text);

/// "1", "true", "on" or "yes", and their opposites.
std::optional<bool> parse_bool(std::string_view text);
std::optional<std::int64_t> parse_integer(std::string_view text);
/// "4096", "8e9", "512MiB", "1.5 G", "80%" or "0.8". Every unit is binary.
std::optional<Size> parse_size(std::string_view text);

}  // namespace keel

#include "plugin/settings.h"

#include <algorithm>
#include <initializer_list>
#include <set>
#include <sstream>
#include <vector>

#include "runtime/errors.h"

namespace keel {
namespace {

constexpr const char* kSizeForms =
    "a size such as 512MiB or 8G, or a share of the card such as 80%";

struct Variable {
  const char* name;
  std::string value;  ///< Trimmed, and empty when unset.

  std::string given() const { return concat(name, '=', value); }
};

struct Option {
  std::string key;  ///< Normalised.
  std::optional<std::string> value;
};

bool is_one_of(std::string_view word, std::initializer_list<std::string_view> choices) {
  return std::ranges::find(choices, word) != choices.end();
}

/// "key:value,...". An empty item, as after a last comma, is skipped.
std::vector<Option> split_options(const std::string& text) {
  std::vector<Option> options;
  std::istringstream items(text);
  for (std::string item; std::getline(items, item, ',');) {
    if (trim(item).empty()) continue;
    const std::size_t colon = item.find(':');
    options.push_back({normalise(item.substr(0, colon)), std::nullopt});
    if (colon != std::string::npos) options.back().value = item.substr(colon + 1);
  }
  return options;
}

void read_allocator_options(const Variable& variable, Settings& settings) {
  const auto wrong = [&](const auto&... reason) {
    return InvalidArgument(variable.given(), ": ", reason...);
  };
  std::set<std::string> seen;
  for (const auto& [key, value] : split_options(variable.value)) {
    if (!value) throw wrong('"', key, "\" is not key:value. Write, say, limit:40G,page_size:8M.");
    if (!seen.insert(key).second) throw wrong(key, " is given twice. Keep one.");
    const std::optional<Size> size = parse_size(*value);
    if (key == "limit") {
      if (!size || size->percent == 0.0) throw wrong("limit must be ", kSizeForms, '.');
      settings.limit = *size;
    } else if (key == "page_size") {
      if (!size || size->bytes == 0 || size->bytes % 2_MiB != 0 || size->bytes > 1_GiB) {
        throw wrong("page_size must be a multiple of 2MiB, up to 1GiB.");
      }
      settings.page_size = size->bytes;
    } else {
      const bool planned =
          is_one_of(key, {"spill", "round_to", "reserve", "linear_cutoff", "pinned", "cpu"});
      throw wrong(key, planned ? " is not built yet" : " is not an option",
                  ". Choose limit or page_size.");
    }
    settings.allocator_options = variable.given();
  }
  const std::size_t least = settings.page_size + 2_MiB;
  if (!settings.limit.percent && settings.limit.bytes < least) {
    throw wrong("limit is ", format_bytes(settings.limit.bytes),
                ", but one page of each size takes ", format_bytes(least),
                ". Raise it, or lower page_size.");
  }
}

void check_override_is_off(const Variable& variable) {
  const std::string word = normalise(variable.value);
  if (is_one_of(word, {"", "0", "false", "off", "no"})) return;
  const bool on = is_one_of(word, {"1", "true", "on", "yes"});
  throw InvalidArgument(variable.given(),
                        on ? ": overriding torch.fft is not built yet" : " is neither 0 nor 1",
                        ". Unset it or choose 0, and call torch_keel.fft.");
}

std::int64_t read_plan_count(const Variable& variable) {
  const auto count = parse_integer(variable.value);
  if (count && *count >= -1) return *count;
  throw InvalidArgument(variable.given(), " is not a number of plans. Choose a whole number, 0 ",
                        "for no caching, or -1 for no limit.");
}

std::optional<Size> read_plan_bytes(const Variable& variable) {
  if (parse_integer(variable.value) == -1) return std::nullopt;
  if (const auto size = parse_size(variable.value)) return size;
  throw InvalidArgument(variable.given(), " is not a size. Choose ", kSizeForms,
                        ", 0 for no caching, or -1 for no limit.");
}

Log::Level read_log_level(const Variable& variable) {
  const std::string word = normalise(variable.value);
  if (word == "error") return Log::Level::error;
  if (word == "warning" || word == "warn") return Log::Level::warning;
  if (word == "info") return Log::Level::info;
  if (word == "debug") return Log::Level::debug;
  throw InvalidArgument(variable.given(), " is not a level. Choose error, warning, info or debug.");
}

std::filesystem::path read_cache_folder(const std::string& chosen, const std::string& xdg,
                                        const std::string& home) {
  using std::filesystem::path;
  // Only a shell expands a tilde, and settings also come from files.
  if ((chosen == "~" || chosen.starts_with("~/")) && !home.empty()) return home + chosen.substr(1);
  if (!chosen.empty()) return std::filesystem::absolute(chosen);
  if (path(xdg).is_absolute()) return path(xdg) / "torch_keel";
  return home.empty() ? path() : path(home) / ".cache" / "torch_keel";
}

}  // namespace

const char* to_string(Strategy strategy) {
  return strategy == Strategy::paged ? "paged" : "native";
}

Strategy parse_strategy(std::string_view name, std::string_view given) {
  const std::string word = normalise(name);
  if (word == "paged") return Strategy::paged;
  if (word == "native") return Strategy::native;
  const bool planned = is_one_of(word, {"round", "naive", "unpooled", "guard"});
  throw InvalidArgument(given, planned ? " is not built yet" : " is not a strategy",
                        ". Choose paged or native.");
}

Settings Settings::read(const Environment& environment) {
  const auto variable = [&](const char* name) {
    const char* value = environment(name);
    return Variable{name, std::string(trim(value == nullptr ? "" : value))};
  };
  Settings settings;
  if (const Variable set = variable("KEEL_ALLOCATOR"); !set.value.empty()) {
    settings.strategy = parse_strategy(set.value, set.given());
  }
  read_allocator_options(variable("KEEL_ALLOC_CONF"), settings);
  check_override_is_off(variable("KEEL_FFT"));
  if (const Variable set = variable("KEEL_FFT_CACHE_SIZE"); !set.value.empty()) {
    settings.plan_count = read_plan_count(set);
  }
  if (const Variable set = variable("KEEL_FFT_CACHE_MEMSIZE"); !set.value.empty()) {
    settings.plan_bytes = read_plan_bytes(set);
  }
  if (const Variable set = variable("KEEL_LOG"); !set.value.empty()) {
    settings.log_level = read_log_level(set);
  }
  settings.cache_folder = read_cache_folder(
      variable("KEEL_CACHE_DIR").value, variable("XDG_CACHE_HOME").value, variable("HOME").value);

  for (const Variable& set :
       {variable("PYTORCH_ALLOC_CONF"), variable("PYTORCH_CUDA_ALLOC_CONF")}) {
    for (const Option& option : split_options(set.value)) {
      if (option.key == "backend") settings.native_only = concat("backend in ", set.given());
    }
  }
  settings.caching = variable("PYTORCH_NO_CUDA_MEMORY_CACHING").value != "1";
  for (const Variable& set : {variable("NCCL_USE_TENSOR_REGISTER_ALLOCATOR_HOOK"),
                              variable("TORCH_NCCL_USE_TENSOR_REGISTER_ALLOCATOR_HOOK")}) {
    if (set.value.empty()) continue;
    const bool on = is_one_of(normalise(set.value), {"1", "y", "yes", "t", "true"});
    settings.needs_segments = on ? set.given() : "";
  }
  if (settings.strategy) settings.check_suits(*settings.strategy);
  return settings;
}

void Settings::check_suits(Strategy chosen) const {
  if (chosen == Strategy::native && !allocator_options.empty()) {
    throw InvalidArgument(allocator_options, " has no effect on PyTorch's own allocator. Set ",
                          "KEEL_ALLOCATOR=paged, or unset KEEL_ALLOC_CONF.");
  }
  if (chosen != Strategy::native && !native_only.empty()) {
    throw InvalidArgument("Keel's allocator cannot be combined with ", native_only,
                          ". Remove that, or choose KEEL_ALLOCATOR=native.");
  }
}

}  // namespace keel

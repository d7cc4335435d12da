#include "plugin/settings.h"

#include <algorithm>
#include <initializer_list>

#include "runtime/errors.h"

namespace keel {
namespace {

struct Variable {
  const char* name;
  std::string value;  ///< Trimmed, and empty when unset.

  std::string given() const { return concat(name, '=', value); }
};

bool is_one_of(std::string_view word, std::initializer_list<std::string_view> choices) {
  return std::ranges::find(choices, word) != choices.end();
}

bool read_switch(const Variable& variable) {
  if (const std::optional<bool> on = parse_switch(variable.value)) return *on;
  throw InvalidArgument(variable.given(), " is neither 0 nor 1. Choose one of those.");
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

Settings Settings::read(const Environment& environment) {
  const auto variable = [&](const char* name) {
    const char* value = environment(name);
    return Variable{name, std::string(trim(value == nullptr ? "" : value))};
  };
  Settings settings;
  if (const Variable set = variable("KEEL_ALLOCATOR"); !set.value.empty()) {
    settings.strategy = parse_strategy(set.value, set.given());
  }
  settings.allocator = AllocatorOptions::read(variable("KEEL_ALLOC_CONF").value);
  if (const Variable set = variable("KEEL_FFT"); !set.value.empty()) {
    settings.override_fft = read_switch(set);
  }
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

std::string Settings::describe(Strategy chosen) const {
  return concat("allocator ", to_string(chosen), caching ? "" : " without caching",
                needs_segments.empty() ? "" : " in segments", "; ", allocator.describe(chosen),
                "\ntorch.fft ", override_fft ? "goes through Keel" : "is PyTorch's",
                "; plan cache: ", plan_count < 0 ? "any number of" : concat(plan_count), " plans, ",
                plan_bytes ? to_string(*plan_bytes) : "any size");
}

void Settings::check_suits(Strategy chosen) const {
  allocator.check_suits(chosen);
  if (chosen != Strategy::native && !native_only.empty()) {
    throw InvalidArgument("Keel's allocator cannot be combined with ", native_only,
                          ". Remove that, or choose KEEL_ALLOCATOR=native.");
  }
  const std::string without_pages = caching ? needs_segments : "PYTORCH_NO_CUDA_MEMORY_CACHING=1";
  if (allocator.spill.on_card(1_GiB) > 0 && !without_pages.empty()) {
    throw InvalidArgument(allocator.given, ": spill needs pages, which ", without_pages,
                          " rules out. Remove one of the two.");
  }
}

}  // namespace keel

#include "plugin/settings/settings.h"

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

Variable look_up(const Settings::Environment& environment, const char* name) {
  const char* const set = environment(name);
  const std::string_view value = set == nullptr ? "" : set;
  // Other programs' variables are read as those programs read them.
  return {name,
          std::string(std::string_view(name).starts_with("KEEL_") ? unquote(value) : trim(value))};
}

bool is_one_of(std::string_view word, std::initializer_list<std::string_view> choices) {
  return std::ranges::find(choices, word) != choices.end();
}

bool read_bool(const Variable& variable) {
  if (const std::optional<bool> on = parse_bool(variable.value)) return *on;
  throw InvalidArgument(
      variable.given(),
      " is neither on nor off. Choose 1, true, on or yes, or 0, false, off or no.");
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
  const std::string word = normalize(variable.value);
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
  const auto variable = [&](const char* name) { return look_up(environment, name); };
  Settings settings;
  if (const Variable set = variable("KEEL_ALLOCATOR"); !set.value.empty()) {
    settings.strategy = parse_strategy(set.value, set.given());
  }
  settings.allocator = AllocatorOptions::read(variable("KEEL_ALLOC_CONF").value);
  settings.expects_transforms = !settings.strategy && variable("KEEL_ALLOC_CONF").value.empty();
  if (const Variable set = variable("KEEL_FFT"); !set.value.empty()) {
    settings.expects_transforms = settings.override_fft = read_bool(set);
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
  if (const Variable set = variable("KEEL_JIT_DUMP_DIR"); !set.value.empty()) {
    settings.jit.dump_folder = read_cache_folder(set.value, "", variable("HOME").value);
  }
  if (const Variable set = variable("KEEL_JIT_REPORT"); !set.value.empty()) {
    settings.jit.report_resources = read_bool(set);
  }

  const Variable torch_options = variable(torch_options_variable(environment));
  if (turns_expandable_segments_off(torch_options.value).value_or(false)) {
    settings.torch_wants_segments = torch_options.given();
  }
  settings.caching = variable("PYTORCH_NO_CUDA_MEMORY_CACHING").value != "1";
  settings.nccl_needs_segments = read_nccl_needs_segments(environment);
  if (settings.strategy) settings.check_compatible(*settings.strategy);
  return settings;
}

std::string Settings::read_nccl_needs_segments(const Environment& environment) {
  const Variable graphs = look_up(environment, "NCCL_GRAPH_REGISTER");
  if (parse_integer(graphs.value).value_or(0) != 0) return graphs.given();
  for (const char* name : {"TORCH_NCCL_USE_TENSOR_REGISTER_ALLOCATOR_HOOK",
                           "NCCL_USE_TENSOR_REGISTER_ALLOCATOR_HOOK"}) {
    const Variable hook = look_up(environment, name);
    if (hook.value.empty()) continue;
    return is_one_of(normalize(hook.value), {"1", "y", "yes", "t", "true"}) ? hook.given() : "";
  }
  return "";
}

const char* torch_options_variable(const Settings::Environment& environment) {
  constexpr const char* kOlder = "PYTORCH_CUDA_ALLOC_CONF";
  return environment(kOlder) != nullptr ? kOlder : "PYTORCH_ALLOC_CONF";
}

std::optional<bool> turns_expandable_segments_off(const std::string& torch_options) {
  std::optional<bool> off;
  for (const auto& [key, value] : split_options(torch_options)) {
    if (key == "expandable_segments" && value) off = normalize(*value) == "false";
  }
  return off;
}

std::string Settings::describe(Strategy chosen) const {
  return concat("allocator ", to_string(chosen), caching ? "" : " without caching",
                nccl_needs_segments.empty() && torch_wants_segments.empty() ? "" : " in segments",
                "; ", allocator.describe(chosen), "\ntorch.fft ",
                override_fft ? "goes through Keel" : "is PyTorch's",
                "; plan cache: ", plan_count < 0 ? "any number of" : concat(plan_count), " plans, ",
                plan_bytes ? to_string(*plan_bytes) : "any size");
}

void Settings::check_compatible(Strategy chosen) const {
  allocator.check_compatible(chosen);
  const std::string without_pages = !caching ? "PYTORCH_NO_CUDA_MEMORY_CACHING=1"
                                    : nccl_needs_segments.empty() ? torch_wants_segments
                                                                  : nccl_needs_segments;
  if (allocator.spill.on_gpu(1_GiB) > 0 && !without_pages.empty()) {
    throw InvalidArgument(allocator.given, ": spill needs pages, which ", without_pages,
                          " rules out. Remove one of the two.");
  }
}

}  // namespace keel

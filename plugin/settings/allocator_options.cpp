#include "plugin/settings/allocator_options.h"

#include <algorithm>
#include <array>
#include <bit>

#include "allocator/host/cpu_pool.h"
#include "runtime/errors.h"

namespace keel {
namespace {

/// In the order of Strategy.
constexpr std::array kStrategyNames = {"native", "paged", "round", "naive", "unpooled", "guard"};
constexpr const char* kStrategies = "paged, round, naive, unpooled, guard or native";
constexpr const char* kKeys =
    "limit, page_size, spill, round_to, linear_cutoff, reserve, pinned or cpu";

constexpr std::size_t kMaxSpill = 1024_GiB;

/// Whoever writes "limit:40" or "reserve:5" means gigabytes or percent, and there is no telling.
bool lacks_unit(const Size& size) { return size.bytes > 0 && size.bytes < 1_MiB; }

/// Returns what the value must be, if it is not that.
std::string set_option(const std::string& key, const std::string& value,
                       AllocatorOptions& options) {
  const std::optional<Size> size = parse_size(value);
  const std::size_t bytes = size ? size->bytes : 0;
  if (key == "limit") {
    if (!size || lacks_unit(*size) || size->on_gpu(1_GiB) == 0)
      return concat("must be ", kSizeForms, ", and at least 1MiB");
    options.limit = *size;
  } else if (key == "reserve") {
    if (!size || lacks_unit(*size))
      return "must be 0, a share of the GPU such as 5%, or a size of 1MiB or more, such as 2G";
    options.reserve = *size;
  } else if (key == "page_size") {
    if (bytes == 0 || bytes % 2_MiB != 0 || bytes > 1_GiB)
      return "must be a multiple of 2MiB, up to 1GiB";
    options.page_size = bytes;
  } else if (key == "spill") {
    if (!size || lacks_unit(*size) || bytes > kMaxSpill)
      return "must be 0, a share of the GPU such as 25%, or a size up to 1TiB, such as 16G";
    options.spill = *size;
  } else if (key == "round_to") {
    if (!std::has_single_bit(bytes) || bytes < kAlignment || bytes > 1_GiB)
      return "must be a power of two from 512 to 1GiB";
    options.round_to = bytes;
  } else if (key == "linear_cutoff") {
    const std::int64_t exponent = parse_integer(value).value_or(0);
    if (exponent < 20 || exponent > 34) return "must be an exponent of two, from 20 to 34";
    options.linear_cutoff = static_cast<int>(exponent);
  } else if (key == "pinned") {
    const std::optional<bool> on = parse_bool(value);
    if (!on) return "must be true or false";
    options.pinned = *on;
  } else if (key == "cpu") {
    const std::optional<bool> on = parse_bool(value);
    if (!on && bytes < 1_MiB)
      return "must be true, false, or the size of the cache: 1MiB or more, such as 4G";
    if (on.value_or(true)) options.cpu_cache = on ? CpuPool::kDefaultBound : bytes;
  } else {
    return concat("is not an option. Choose ", kKeys);
  }
  return "";
}

std::vector<Strategy> strategies_using(const std::string& key) {
  if (key == "page_size" || key == "spill") return {Strategy::paged};
  if (key == "linear_cutoff") return {Strategy::round};
  if (key == "round_to" || key == "reserve") return {Strategy::round, Strategy::naive};
  return {Strategy::paged, Strategy::round, Strategy::naive, Strategy::unpooled, Strategy::guard};
}

}  // namespace

const char* to_string(Strategy strategy) {
  return kStrategyNames.at(static_cast<std::size_t>(strategy));
}

Strategy parse_strategy(std::string_view name, std::string_view given) {
  const std::string word = normalize(name);
  const auto* const found = std::ranges::find(kStrategyNames, word);
  if (found != kStrategyNames.end()) return static_cast<Strategy>(found - kStrategyNames.begin());
  throw InvalidArgument(given, " is not a strategy. Choose ", kStrategies, '.');
}

AllocatorOptions AllocatorOptions::read(const std::string& text) {
  AllocatorOptions options;
  options.given = "KEEL_ALLOC_CONF=" + text;
  const auto wrong = [&](const auto&... reason) {
    return InvalidArgument(options.given, ": ", reason...);
  };
  const std::vector<Option> items = split_options(text);
  // First, since "limit:1,5G" is a decimal comma, and not a limit of one byte.
  for (const auto& [key, value] : items) {
    if (!value) throw wrong('"', key, "\" is not key:value. Write, say, limit:40G,page_size:8M.");
  }
  for (const auto& [key, value] : items) {
    if (std::ranges::count(options.keys, key) > 0) throw wrong(key, " is given twice. Keep one.");
    const std::string fault = set_option(key, *value, options);
    if (!fault.empty()) throw wrong(key, ' ', fault, '.');
    options.keys.push_back(key);
  }
  return options;
}

void AllocatorOptions::check_compatible(Strategy strategy) const {
  for (const std::string& key : keys) {
    const std::vector<Strategy> users = strategies_using(key);
    if (key == "cpu" || std::ranges::count(users, strategy) > 0) continue;
    const std::string chosen = strategy == Strategy::native
                                   ? "PyTorch's own allocator"
                                   : concat("the ", to_string(strategy), " allocator");
    throw InvalidArgument(given, ": ", key, " has no effect on ", chosen,
                          ". Set KEEL_ALLOCATOR=", to_string(users.front()), ", or remove ", key,
                          '.');
  }
  if (strategy == Strategy::paged && !limit.percent && limit.bytes < 2_MiB) {
    throw InvalidArgument(given, ": limit is ", format_bytes(limit.bytes),
                          ", but the smallest page takes 2 MiB. Raise it.");
  }
  if (spill.bytes > 0 && spill.bytes < page_size) {
    throw InvalidArgument(given, ": spill is ", format_bytes(spill.bytes), ", but one page takes ",
                          format_bytes(page_size), ". Raise it, or lower page_size.");
  }
}

bool AllocatorOptions::requires_keel_allocator() const {
  return std::ranges::any_of(keys, [](const std::string& key) { return key != "cpu"; });
}

std::string AllocatorOptions::describe(Strategy strategy) const {
  std::string text;
  for (const auto& [key, value] : std::initializer_list<std::pair<const char*, std::string>>{
           {"limit", to_string(limit)},
           {"page_size", format_bytes(page_size)},
           {"spill", to_string(spill)},
           {"round_to", format_bytes(round_to)},
           {"linear_cutoff", concat(linear_cutoff)},
           {"reserve", to_string(reserve)},
           {"pinned", pinned ? "true" : "false"}}) {
    if (std::ranges::count(strategies_using(key), strategy) > 0)
      text += concat(key, ' ', value, ", ");
  }
  return text + "cpu " + (cpu_cache ? format_bytes(*cpu_cache) : "false");
}

Policy AllocatorOptions::policy(Strategy strategy, std::size_t gpu_size,
                                const PagedPool::OnFallback& on_fallback,
                                const GuardedMemory::OnOverwrite& on_overwrite) const {
  switch (strategy) {
    case Strategy::round:
      return Policy::buckets(Rounding::round(round_to, linear_cutoff), reserve.on_gpu(gpu_size));
    case Strategy::naive:
      return Policy::buckets(Rounding::naive(round_to), reserve.on_gpu(gpu_size));
    case Strategy::unpooled:
      return Policy::unpooled();
    case Strategy::guard:
      return Policy::guard(on_overwrite);
    default:
      return {.make_pool = PagedPool::factory(page_size, on_fallback),
              .spill = spill.on_gpu(gpu_size)};
  }
}

}  // namespace keel

#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include "ops/jit/options.h"
#include "plugin/settings/allocator_options.h"
#include "runtime/log.h"

namespace keel {

/// The environment variables that Keel reads. A wrong one throws InvalidArgument, naming the
/// variable, the value and the choices.
struct Settings {
  /// Returns a variable's value, or null.
  using Environment = std::function<const char*(const char*)>;
  static Settings read(const Environment& environment);
  /// `nccl_needs_segments` alone. NCCL reads its variables late, so a script may set them after
  /// loading.
  static std::string read_nccl_needs_segments(const Environment& environment);

  /// Throws unless the other settings, PyTorch's among them, make sense under `chosen`.
  void check_compatible(Strategy chosen) const;
  /// The settings in force under `chosen`, defaults included, in a few lines.
  std::string describe(Strategy chosen) const;

  std::optional<Strategy> strategy;  ///< Unset leaves the choice to `install`.
  AllocatorOptions allocator;
  /// A setting of NCCL's under which it registers whole allocations, as it was written.
  std::string nccl_needs_segments;
  /// PyTorch's variable, if it asks for cudaMalloc's memory with `expandable_segments:False`.
  std::string torch_wants_segments;
  bool caching = true;

  bool override_fft = false;
  /// False if Keel was loaded for its allocators alone, or with its switches turned off.
  bool expects_transforms = true;
  std::int64_t plan_count = 1024;
  std::optional<Size> plan_bytes = Size{256_MiB, std::nullopt};  ///< Unset is no limit.
  std::filesystem::path cache_folder;  ///< Empty where the user has no home.
  JitOptions jit;
  Log::Level log_level = Log::Level::warning;
};

/// PyTorch's allocator options have two variables, and it reads only the one that this names.
const char* torch_options_variable(const Settings::Environment& environment);
/// For text in the form of PYTORCH_ALLOC_CONF. Nothing if it does not name `expandable_segments`.
std::optional<bool> turns_expandable_segments_off(const std::string& torch_options);

}  // namespace keel

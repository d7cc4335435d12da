// KEEL_ALLOCATOR's choices, and KEEL_ALLOC_CONF.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "allocator/core/policy.h"
#include "allocator/paged/paged_pool.h"
#include "plugin/settings/parsing.h"

namespace keel {

enum class Strategy { native, paged, round, naive, unpooled, guard };

const char* to_string(Strategy strategy);
/// `given` is how the user wrote it, such as "KEEL_ALLOCATOR=pagd", for the error.
Strategy parse_strategy(std::string_view name, std::string_view given);

/// The options of KEEL_ALLOC_CONF. A wrong one throws InvalidArgument, naming the variable, the
/// value and the choices.
struct AllocatorOptions {
  static AllocatorOptions read(const std::string& text);

  /// Throws unless each option that was given has an effect under `strategy`.
  void check_compatible(Strategy strategy) const;
  /// Whether any was given that only Keel's CUDA allocator uses.
  bool requires_keel_allocator() const;
  /// The options that have an effect under `strategy`, with their values.
  std::string describe(Strategy strategy) const;
  /// For one of Keel's strategies. `paged` calls `on_fallback` on a device that gives no pages.
  /// `guard` has canaries only if it is given `on_overwrite`.
  Policy policy(Strategy strategy, std::size_t gpu_size,
                const PagedPool::OnFallback& on_fallback = {},
                const GuardedMemory::OnOverwrite& on_overwrite = {}) const;

  Size limit{0, 100};
  std::size_t page_size = PagedPool::kDefaultPageSize;
  Size spill;
  std::size_t round_to = Rounding::kDefaultUnit;
  int linear_cutoff = Rounding::kDefaultCutoff;
  Size reserve{0, 5};
  bool pinned = true;
  std::optional<std::size_t> cpu_cache;  ///< Unset leaves CPU tensors to PyTorch.

  std::string given;  ///< "KEEL_ALLOC_CONF=...", for errors.
  std::vector<std::string> keys;
};

}  // namespace keel

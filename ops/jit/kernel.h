#pragma once

#include <any>
#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include "ops/jit/target.h"

namespace keel {

/// CUDA C++ that defines one kernel. It may include any `.cuh` file of ops/, by its path.
struct KernelSource {
  std::string name;  ///< Of its `extern "C" __global__` function.
  std::string text;
  Variant variant = Variant::specialized;
  /// The compiler may fuse any product with a sum. Two kernels may then round differently.
  bool contracts = false;
};

/// What the choice of a grid may depend on, besides the kernel's parameters.
struct GpuCapacity {
  unsigned resident_blocks;  ///< The blocks of this kernel that the whole GPU runs at once.
  std::size_t l2_cache;
};

/// All that is needed to compile and launch a kernel, on no device yet. The kernel takes two
/// arguments: a `Params` struct of its own, by value, and a pointer to its tables.
struct Kernel {
  /// Sets `grid` from a function of a `Params&` and a `const GpuCapacity&`.
  template <typename Params, typename Function>
  void set_grid(Function function) {
    grid = [function](void* params, const GpuCapacity& gpu) {
      return function(*static_cast<Params*>(params), gpu);
    };
  }

  KernelSource source;
  unsigned threads = 0;
  unsigned blocks_per_sm = 0;
  std::size_t shared_bytes = 0;     ///< Dynamic shared memory.
  std::vector<std::byte> tables{};  ///< Constants, which are copied to the device once.
  /// Returns the number of blocks for one launch, and sets the parameters that depend on it.
  std::function<unsigned(void* params, const GpuCapacity& gpu)> grid{};
  /// The values that the source was generated from. The tests' emulator runs the kernel by them.
  std::any config{};
  unsigned cluster_blocks = 1;  ///< As its source says. The grid is a multiple of it.
};

}  // namespace keel

// Makes a Kernel of any code that calls BlockFft.
#pragma once

#include <any>
#include <string>
#include <type_traits>
#include <vector>

#include "ops/fft/block_config.h"
#include "ops/fft/device/params.cuh"
#include "ops/jit/kernel.h"
#include "ops/plan/program.h"

namespace keel {

/// An operator's part of a kernel.
struct BlockKernel {
  std::string name;  ///< As profilers show it, after "keel_".
  /// Source text that defines `entry`: an #include, or functors that were generated.
  std::string definitions;
  /// A class template in the namespace keel, such as FftKernel. Given the `Config`, it has the type
  /// `Params` and a static `run(params, tables, shared)`.
  std::string entry;
  /// `Config::constants`, if the kernel has any: as source text, and as the value that it spells.
  std::string constants_source{};
  std::any constants{};
  /// Factors of the operator's own. They follow the FFT's tables, in the working precision.
  std::vector<Complex<double>> tables{};
};

/// What `Kernel::config` holds for a kernel that `make_block_kernel` made.
struct BlockKernelConfig {
  BlockConfig block;
  std::string entry;
  std::any constants;
};

namespace detail {

Kernel make_block_kernel(const BlockConfig& block, const BlockKernel& parts,
                         std::size_t params_size);

/// Launches a block for each `ffts_per_block` FFTs of the batch.
struct BatchGrid {
  explicit BatchGrid(const BlockConfig& block);
  unsigned operator()(FftParams& params, const GpuCapacity& gpu) const;

  unsigned ffts_per_block;
  std::size_t block_bytes;
};

}  // namespace detail

/// Generates the source and the tables. `Params` is FftParams, or has one as its member `fft`.
/// The grid suits functors that use `batch_index`. `Kernel::set_grid` replaces it.
template <typename Params>
Kernel make_block_kernel(const BlockConfig& block, const BlockKernel& parts) {
  Kernel kernel = detail::make_block_kernel(block, parts, sizeof(Params));
  kernel.set_grid<Params>(
      [grid = detail::BatchGrid(block)](Params& params, const GpuCapacity& gpu) {
        if constexpr (std::is_same_v<Params, FftParams>) {
          return grid(params, gpu);
        } else {
          return grid(params.fft, gpu);
        }
      });
  return kernel;
}

/// A Program with no launches yet, for a fused operator around a 1-D FFT of this shape.
Program fused_program(const PassShape& shape, const char* reason);

}  // namespace keel

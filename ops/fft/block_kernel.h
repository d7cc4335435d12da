// Makes a Kernel of any code that calls BlockFft.
#pragma once

#include <any>
#include <array>
#include <cstring>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "ops/fft/block_config.h"
#include "ops/fft/device/params.cuh"
#include "ops/jit/kernel.h"
#include "ops/plan/program.h"

namespace keel {

/// What `Config::constants` returns, in each form that a kernel or the emulator takes it.
struct KernelConstants {
  KernelConstants() = default;
  /// `source` spells `constants`, as `initializer` does.
  template <typename Constants>
  KernelConstants(const Constants& constants, std::string source)
      : value(constants), source(std::move(source)) {
    if constexpr (std::is_trivially_copyable_v<Constants>) {
      static_assert(sizeof(Constants) <= sizeof(bytes));
      std::memcpy(bytes.data(), &constants, sizeof(constants));
    }
  }

  std::any value;
  std::string source = "0";
  std::array<std::byte, sizeof(GeneralLayout::constants)> bytes{};
};

/// An operator's part of a kernel.
struct BlockKernel {
  std::string name;  ///< Of a specialized kernel, as profilers show it after "keel_".
  /// Source text that defines `entry`: an #include, or functors that were generated.
  std::string definitions;
  /// A class template in the namespace keel, such as FftKernel. Given the `Config`, it has the type
  /// `Params` and a static `run(params, tables, shared)`.
  std::string entry;
  KernelConstants constants{};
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

  unsigned ffts_per_block;  ///< Or their pairs, under `Fusion::has_two_halves`.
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

/// Source text that defines a specialized kernel's `Config`, under this name.
std::string config_source(const std::string& name, const BlockConfig& block,
                          const KernelConstants& constants);

/// A general Kernel's source has only its entry. This follows the sources of all the entries of one
/// working precision, and defines the function that they share.
std::string general_kernel_function(std::span<const Kernel> entries);

/// A Program with no launches yet, for a fused operator around a 1-D FFT of this shape.
Program fused_program(const PassShape& shape, const char* reason);

}  // namespace keel

// Takes the place of ops/jit/prelude.cuh and of a kernel's generated source, so that the host's
// compiler can build device code. Include it before any `.cuh` file with device code.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <iostream>
#include <tuple>
#include <utility>
#include <vector>

#include "ops/fft/block_kernel.h"
#include "tests/support/emulated_mma.h"
#include "tests/support/host_16_bit_floats.h"
#include "tests/support/kernel_emulator.h"

#define KEEL_CONSTEXPR
#define KEEL_INLINE inline
#define KEEL_NO_INLINE
#define KEEL_LAMBDA
#define KEEL_UNROLL
#define KEEL_UNROLL_2
#define KEEL_UNROLL_16
#define KEEL_NO_UNROLL
// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define KEEL_REGISTERS(type, name, size) std::vector<type> name = emulator::all_nan<type>(size)
#define KEEL_DISPATCH(function, value, max, ...) \
  emulator::dispatch<max>(value, [&](auto constant) { function<constant()>(__VA_ARGS__); })
#define KEEL_OPAQUE(variable) static_cast<void>(variable)
#define KEEL_OPAQUE_POINTER(pointer) static_cast<void>(pointer)
#define KEEL_ASSUME(condition) static_cast<void>(condition)
#define KEEL_ASSUME_SHARED(pointer) static_cast<void>(pointer)
#define KEEL_STATIC_ASSERT(condition, message) emulator::abort_unless(condition, message)
#define KEEL_PREFETCH(address) [[maybe_unused]] const volatile char touched = *(address)

namespace keel::emulator {

/// An exception could not leave an emulated thread.
inline void abort_unless(bool condition, const char* message) {
  if (condition) return;
  std::cerr << message << '\n';
  std::abort();
}

/// So that a result shows any register or shared memory that is read before it is written.
template <typename Value>
std::vector<Value> all_nan(std::size_t count) {
  Value nan;
  std::memset(&nan, 0xFF, sizeof(nan));
  return std::vector<Value>(count, nan);
}

/// Calls `body` with `value`, which is from 1 to `Max`, as a compile-time constant.
template <int Max, typename Body>
void dispatch(unsigned value, const Body& body) {
  static constexpr auto kCases = []<int... Less>(std::integer_sequence<int, Less...>) {
    return std::array<void (*)(const Body&), Max>{
        [](const Body& call) { call(std::integral_constant<int, Less + 1>()); }...};
  }
  (std::make_integer_sequence<int, Max>());
  kCases[value - 1](body);
}

/// ConstantStages::At, with variables in place of the constants.
struct CurrentStage {
  static inline Stage stage;
  static inline bool is_last;

  CurrentStage(const std::vector<Stage>& stages, std::size_t index) : stages(stages), index(index) {
    stage = stages[index];
    is_last = index + 1 == stages.size();
  }
  CurrentStage next() const { return {stages, index + 1}; }

  /// Other threads move on to later stages while this one waits.
  static void keep_during(void (*wait)()) {
    const std::pair own(stage, is_last);
    wait();
    std::tie(stage, is_last) = own;
  }

  const std::vector<Stage>& stages;
  std::size_t index;
};

/// The same for ConstantStages. A cluster's kernel has several passes.
template <int Pass>
struct VariableStages {
  static inline std::vector<Stage> stages;
  static inline unsigned block_threads;

  static const Stage& first_stage() { return stages.front(); }
  static const Stage& last_stage() { return stages.back(); }
  static unsigned threads() { return block_threads; }
  static CurrentStage begin() { return {stages, 0}; }
  static bool has_spectral_stage() { return std::ranges::any_of(stages, &Stage::is_spectral); }
};

/// What a GeneralConfig has in their place.
struct GeneralStages {
  static inline GeneralLayout copy;

  static const GeneralLayout& layout() { return copy; }
  static const Stage& first_stage() { return copy.first_stage; }
  static const Stage& last_stage() { return copy.last_stage; }
  static unsigned threads() { return copy.threads; }
};

template <typename Stages, typename InputType, typename OutputType, typename RealType,
          typename Constants>
struct VariableConfig : Stages {
  using Input = InputType;
  using Output = OutputType;
  using Real = RealType;
  static inline Constants own_constants;

  static const Constants& constants() { return own_constants; }
};

/// For a kernel without `constants`.
struct NoConstants {};

/// The shared memory of each block of the cluster that is being run.
inline std::vector<void*> cluster_memory;

/// Calls `thread(params, shared)` in each thread of each block.
template <typename Params, typename Shared, typename Thread>
void run_grid(const Kernel& kernel, const void* bytes, unsigned blocks, ThreadOrder order,
              const Thread& thread) {
  Params params;
  std::memcpy(&params, bytes, sizeof(params));
  for (unsigned first = 0; first < blocks; first += kernel.cluster_blocks) {
    std::vector shared(kernel.cluster_blocks,
                       all_nan<Shared>(kernel.shared_bytes / sizeof(Shared)));
    cluster_memory.clear();
    for (auto& each : shared) cluster_memory.push_back(each.data());
    run_cluster(first, kernel.cluster_blocks, kernel.threads, order,
                [&] { thread(params, shared[blockIdx.x - first].data()); });
  }
}

/// Gives a VariableConfig its values.
template <typename Config>
void configure(const BlockKernelConfig& config) {
  Config::stages = config.block.stages;
  Config::block_threads = config.block.threads;
  if (config.constants.has_value()) {
    Config::own_constants = std::any_cast<decltype(Config::own_constants)>(config.constants);
  }
}

template <typename Entry>
void run_entry(const Kernel& kernel, const void* bytes, unsigned blocks, ThreadOrder order,
               const std::byte* tables) {
  using Value = typename Entry::Value;
  run_grid<typename Entry::Params, Value>(
      kernel, bytes, blocks, order, [&](const auto& params, Value* shared) {
        Entry::run(params, reinterpret_cast<const Value*>(tables), shared);
      });
}

/// Runs a specialized kernel.
template <template <typename> class Entry, typename Constants, typename Input, typename Output,
          typename Real>
void run_typed(const Kernel& kernel, const void* params, unsigned blocks, ThreadOrder order) {
  using Config = VariableConfig<VariableStages<0>, Input, Output, Real, Constants>;
  configure<Config>(std::any_cast<const BlockKernelConfig&>(kernel.config));
  run_entry<Entry<Config>>(kernel, params, blocks, order, kernel.tables.data());
}

/// Stands in for Any16Bits.
template <Precision GeneralLayout::*Tensor>
struct ShortOrFloat : Short {
  using Short::Short;
  static bool is_narrow() { return GeneralStages::copy.*Tensor != Precision::float32; }
};

/// As on a GPU, a general kernel knows only what its tables say.
template <template <typename> class Entry, typename Constants, typename Input, typename Output,
          typename Real>
void run_general(const Kernel& kernel, const void* params, unsigned blocks, ThreadOrder order) {
  using Config = VariableConfig<GeneralStages, Input, Output, Real, Constants>;
  std::memcpy(&Config::copy, kernel.tables.data(), sizeof(GeneralLayout));
  std::memcpy(&Config::own_constants, Config::copy.constants, sizeof(Constants));
  run_entry<Entry<Config>>(kernel, params, blocks, order,
                           kernel.tables.data() + sizeof(GeneralLayout));
}

/// The HostKernel of the class template `Entry`, for every precision and both variants.
template <template <typename> class Entry, typename Constants = NoConstants>
void host_kernel(const Kernel& kernel, const void* params, unsigned blocks, ThreadOrder order) {
  const PassShape& shape = std::any_cast<const BlockKernelConfig&>(kernel.config).block.shape;
  const bool is_double = shape.precision() == Precision::float64;
  const bool short_output = real_size(shape.output.precision) == sizeof(Short);
  HostKernel typed = short_output ? run_typed<Entry, Constants, float, Short, float>
                                  : run_typed<Entry, Constants, float, float, float>;
  if (real_size(shape.input.precision) == sizeof(Short)) {
    typed = short_output ? run_typed<Entry, Constants, Short, Short, float>
                         : run_typed<Entry, Constants, Short, float, float>;
  }
  if (is_double) typed = run_typed<Entry, Constants, double, double, double>;
  if (kernel.source.variant == Variant::general) {
    typed = is_double ? run_general<Entry, Constants, double, double, double>
                      : run_general<Entry, Constants, ShortOrFloat<&GeneralLayout::input>,
                                    ShortOrFloat<&GeneralLayout::output>, float>;
  }
  typed(kernel, params, blocks, order);
}

}  // namespace keel::emulator

// What CUDA gives to device code.
namespace keel {

using emulator::blockIdx;
using emulator::threadIdx;
using std::fma;
using std::pow;
using std::sqrt;

template <typename Value>
Value load_in_order(const Value* from) {
  return *from;
}

template <typename Value>
Value load_read_only(const Value* from, bool exists = true) {
  return exists ? *from : Value{};
}

template <typename Real>
Real rsqrt(Real value) {
  return 1 / sqrt(value);
}

inline void __syncthreads() {  // NOLINT(bugprone-reserved-identifier,readability-identifier-naming)
  emulator::CurrentStage::keep_during(emulator::barrier);
}

using emulator::cluster_arrive;
inline void cluster_wait() { emulator::CurrentStage::keep_during(emulator::cluster_barrier); }

template <typename Value>
void store_in_block(unsigned block, Value* own, Value value) {
  const auto memory = [](std::size_t i) {
    return static_cast<Value*>(emulator::cluster_memory.at(i));
  };
  memory(block)[own - memory(blockIdx.x % emulator::cluster_memory.size())] = value;
}

}  // namespace keel

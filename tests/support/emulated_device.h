// Takes the place of ops/jit/prelude.cuh and of a kernel's generated source, so that the host's
// compiler can build device code. Include it before any `.cuh` file with device code.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <iostream>
#include <utility>
#include <vector>

#include "ops/fft/block_kernel.h"
#include "tests/support/emulated_mma.h"
#include "tests/support/host_16_bit_floats.h"
#include "tests/support/kernel_emulator.h"

#define KEEL_CONSTEXPR
#define KEEL_INLINE inline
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

/// ConstantStages, with variables in place of the constants.
struct VariableStages {
  struct Current {
    static inline Stage stage;
    static inline bool is_last;

    explicit Current(std::size_t index) : index(index) {
      stage = stages[index];
      is_last = index + 1 == stages.size();
    }
    Current next() const { return Current(index + 1); }

    std::size_t index;
  };

  static inline std::vector<Stage> stages;
  static inline Stage first_stage;
  static inline Stage last_stage;
  static inline unsigned threads;

  static Current begin() { return Current(0); }
  static bool has_spectral_stage() { return std::ranges::any_of(stages, &Stage::is_spectral); }
};

template <typename InputType, typename OutputType, typename RealType, typename Constants>
struct VariableConfig : VariableStages {
  using Input = InputType;
  using Output = OutputType;
  using Real = RealType;
  static inline Constants constants;
};

/// For a kernel without `constants`.
struct NoConstants {};

template <template <typename> class Entry, typename Constants, typename Input, typename Output,
          typename Real>
void run_typed(const Kernel& kernel, const void* params_bytes, unsigned blocks, ThreadOrder order) {
  using Config = VariableConfig<Input, Output, Real, Constants>;
  const auto& config = std::any_cast<const BlockKernelConfig&>(kernel.config);
  Config::stages = config.block.stages;
  Config::first_stage = Config::stages.front();
  Config::last_stage = Config::stages.back();
  Config::threads = kernel.threads;
  if (config.constants.has_value()) Config::constants = std::any_cast<Constants>(config.constants);

  typename Entry<Config>::Params params;
  std::memcpy(&params, params_bytes, sizeof(params));
  const auto* const tables = reinterpret_cast<const Complex<Real>*>(kernel.tables.data());
  for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x) {
    auto shared = all_nan<Complex<Real>>(kernel.shared_bytes / sizeof(Complex<Real>));
    run_block(kernel.threads, order, [&] { Entry<Config>::run(params, tables, shared.data()); });
  }
}

/// The HostKernel of the class template `Entry`, for every precision.
template <template <typename> class Entry, typename Constants = NoConstants>
void host_kernel(const Kernel& kernel, const void* params, unsigned blocks, ThreadOrder order) {
  const PassShape& shape = std::any_cast<const BlockKernelConfig&>(kernel.config).block.shape;
  const bool short_output = real_size(shape.output.precision) == sizeof(Short);
  HostKernel typed = short_output ? run_typed<Entry, Constants, float, Short, float>
                                  : run_typed<Entry, Constants, float, float, float>;
  if (real_size(shape.input.precision) == sizeof(Short)) {
    typed = short_output ? run_typed<Entry, Constants, Short, Short, float>
                         : run_typed<Entry, Constants, Short, float, float>;
  }
  if (shape.precision() == Precision::float64) {
    typed = run_typed<Entry, Constants, double, double, double>;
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

/// Other threads move on to later stages while this one waits.
inline void __syncthreads() {  // NOLINT(bugprone-reserved-identifier,readability-identifier-naming)
  using Current = emulator::VariableStages::Current;
  const std::pair own(Current::stage, Current::is_last);
  emulator::barrier();
  Current::stage = own.first;
  Current::is_last = own.second;
}

}  // namespace keel

#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <type_traits>
#include <vector>

#include "ops/plan/plan.h"

namespace keel {

/// Names one of a call's Buffers.
enum class Buffer : std::uint8_t { input, output, workspace, constants, first_operand };

constexpr Buffer operand_buffer(int index) {
  return static_cast<Buffer>(static_cast<int>(Buffer::first_operand) + index);
}

/// Where a launch reads or writes.
struct Place {
  Buffer buffer;
  std::size_t offset = 0;  ///< In bytes.

  bool operator==(const Place&) const = default;
};

/// Says that a pointer inside a `Params` struct is to point at one of the call's buffers.
struct Binding {
  const void* const* pointer;
  Buffer buffer;
  std::size_t buffer_offset = 0;  ///< In bytes.
};

/// One launch's `Params`, of any type, whose pointers are filled in when the buffers are known.
class KernelArguments {
 public:
  struct alignas(16) Bytes : std::array<std::byte, 992> {};

  /// @throws Error if a binding does not point into `params`.
  KernelArguments(const void* params, std::size_t size, std::initializer_list<Binding> bindings);

  /// The `Params` for these buffers.
  Bytes bind(const Buffers& buffers) const;

 private:
  struct Slot {
    std::uint16_t offset;
    Buffer buffer;
    std::size_t buffer_offset;
  };

  Bytes params_;
  std::size_t size_;
  std::array<Slot, 3 + Buffers::kMaxOperands> slots_;
  std::size_t slot_count_ = 0;
};

/// What a planner makes of one call: the kernels to launch in order, with their parameters. It
/// holds no address and nothing on a device. The GPU, the emulator and `fft.explain` all read it.
struct Program {
  /// Appends a launch. The bindings point into `params`. See KernelSpec for what a `Spec` has.
  template <typename Spec>
  void add(const Spec& spec, const typename Spec::Params& params,
           std::initializer_list<Binding> bindings) {
    static_assert(std::is_trivially_copyable_v<typename Spec::Params>);
    static_assert(sizeof(params) <= sizeof(KernelArguments::Bytes));
    launches.emplace_back(&params, sizeof(params), bindings);
    key.kernels.push_back(KernelSpec::of(spec));
  }
  void reserve(std::size_t count) {
    launches.reserve(count);
    key.kernels.reserve(count);
  }

  PlanKey key;                              ///< Of the plan that can run it.
  std::vector<KernelArguments> launches{};  ///< One for each of `key.kernels`.
  std::size_t workspace_size = 0;
  /// Whether the output may be the input itself, element for element.
  bool works_in_place = false;
  const char* reason = nullptr;  ///< Why it has these launches, in words that follow "because".
  /// Where a kernel does several passes at once and has no general variant: the same arithmetic,
  /// with a launch for each pass. Its kernels are `key.general_kernels`.
  std::shared_ptr<const Program> by_passes{};

  /// What runs in its place with general kernels.
  const Program& general() const { return by_passes ? *by_passes : *this; }
};

}  // namespace keel

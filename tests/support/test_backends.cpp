// The KernelBackends that pytest puts in the place of the library's own, through ctypes.
#include <cstdlib>
#include <fstream>
#include <optional>

#include "plugin/operators/common/kernel_backend.h"
#include "runtime/units.h"
#include "tests/support/kernel_emulator.h"

namespace keel {
namespace {

/// Is the library's backend while it lives, and passes every call on to the one that it replaced.
class Wrapper : public KernelBackend {
 public:
  Wrapper() : inner_(exchange_kernel_backend(this)) {}
  Wrapper(const Wrapper&) = delete;
  Wrapper& operator=(const Wrapper&) = delete;
  ~Wrapper() override {
    // A later Wrapper would be left with a pointer to this one.
    if (exchange_kernel_backend(inner_) != this) std::abort();
  }

  KernelSite site(c10::Device device) const override { return inner_->site(device); }
  void run(const Program& program, const at::Tensor& input, const at::Tensor& output,
           const Buffers::Operands& operands) const override {
    inner_->run(program, input, output, operands);
  }

 private:
  const KernelBackend* inner_;
};

/// Every call waits for its specialized kernels, however small it is, or else none does.
template <bool IsForced>
class Forced final : public Wrapper {
  KernelSite site(c10::Device device) const override {
    KernelSite forced = Wrapper::site(device);
    forced.forced = IsForced;
    return forced;
  }
};

/// As on a GPU that Keel's kernels do not support, where cuFFT does the work.
class WithoutKernels final : public Wrapper {
  KernelSite site(c10::Device /*device*/) const override {
    return {.unsupported_reason = "a test has switched the kernels off"};
  }
};

/// The fused operators run their kernels on CPU tensors too, as if on an H100.
class Emulated final : public Wrapper {
  static constexpr DeviceProperties kGpu{.architecture = 90, .shared_memory_per_block = 227_KiB};

  KernelSite site(c10::Device device) const override {
    return device.is_cpu() ? KernelSite{.gpu = kGpu, .forced = true} : Wrapper::site(device);
  }

  void run(const Program& program, const at::Tensor& input, const at::Tensor& output,
           const Buffers::Operands& operands) const override {
    if (!input.is_cpu()) return Wrapper::run(program, input, output, operands);
    emulator::run(program, {input.const_data_ptr(), output.mutable_data_ptr(), nullptr, operands},
                  kGpu.shared_memory_per_block, emulator::ThreadOrder::falling);
  }
};

/// Writes each kernel's source to the working directory, before the backend beneath runs it.
class Dumping final : public Wrapper {
  void run(const Program& program, const at::Tensor& input, const at::Tensor& output,
           const Buffers::Operands& operands) const override {
    for (const KernelSpec& kernel : program.key.kernels) {
      std::ofstream(kernel.name() + ".cu") << kernel.build(227_KiB).source.text;
    }
    Wrapper::run(program, input, output, operands);
  }
};

template <typename Backend>
void use(bool enabled) {
  static std::optional<Backend> backend;
  backend.reset();
  if (enabled) backend.emplace();
}

}  // namespace
}  // namespace keel

// If several are on, the latest must be switched off first.
extern "C" {
[[gnu::visibility("default")]] void force_kernels(bool enabled) {
  keel::use<keel::Forced<true>>(enabled);
}
[[gnu::visibility("default")]] void unforce_kernels(bool enabled) {
  keel::use<keel::Forced<false>>(enabled);
}
[[gnu::visibility("default")]] void disable_kernels(bool enabled) {
  keel::use<keel::WithoutKernels>(enabled);
}
[[gnu::visibility("default")]] void emulate_kernels(bool enabled) {
  keel::use<keel::Emulated>(enabled);
}
[[gnu::visibility("default")]] void dump_kernels(bool enabled) {
  keel::use<keel::Dumping>(enabled);
}
}

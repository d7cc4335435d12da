// A LibTorch program that links libkeel.so: it installs the allocator, calls an FFT operator, and
// hears of the result on a callback. Without a GPU it does the transform on the CPU.
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/arange.h>
#include <c10/core/StreamGuard.h>
#include <keel/keel.h>

#include <iostream>
#include <numbers>

namespace {

constexpr int kLength = 1024;
constexpr int kCycles = 50;

at::Tensor keel_rfft(const at::Tensor& signal) {
  using Signature = at::Tensor(const at::Tensor&, std::optional<c10::SymInt>, std::int64_t,
                               std::optional<std::string_view>);
  static const auto rfft =
      c10::Dispatcher::singleton().findSchemaOrThrow("keel::rfft", "").typed<Signature>();
  return rfft.call(signal, /*n=*/c10::SymInt(kLength), /*dim=*/-1, /*norm=*/std::nullopt);
}

at::Tensor loudest_bin(at::Device device) {
  const at::Tensor time = at::arange(kLength, at::TensorOptions(device).dtype(at::kFloat));
  const at::Tensor tone = time.mul(2 * std::numbers::pi * kCycles / kLength).sin();
  return keel_rfft(tone).abs().argmax();
}

void report(const at::Tensor& bin) { std::cout << "loudest bin: " << bin.item<int>() << '\n'; }

}  // namespace

int main() {
  keel::install("paged");
  if (keel::devices::count() == 0) {
    report(loudest_bin(at::kCPU));
    return 0;
  }
  const keel::devices::LaunchContext context = keel::devices::launch_context();
  const c10::StreamGuard on_own_stream(context.stream());
  std::cout << keel::devices::describe(context.device()) << '\n';

  keel::storage::Block table(1536, keel::storage::Context::gpu(context.device()));
  std::cout << "bytes with an untouched block: " << keel::devices::allocated(context.device())
            << '\n';
  table.mutable_data();
  std::cout << "bytes once it is touched: " << keel::devices::allocated(context.device()) << '\n';

  const at::Tensor bin =
      loudest_bin(context.stream().device()).to(at::kCPU, at::kLong, /*non_blocking=*/true);
  keel::events::after(context.stream(), [&] { report(bin); }).get();
}

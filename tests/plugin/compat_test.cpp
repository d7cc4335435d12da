// What plugin/compat/ assumes of PyTorch's private parts, as far as that needs no GPU.
// plugin/compat/README.md names the tests of the rest.
#include <ATen/ATen.h>
#include <ATen/ThreadLocalState.h>
#include <ATen/autocast_mode.h>
#include <c10/core/CPUAllocator.h>
#include <c10/core/alignment.h>
#include <gtest/gtest.h>
#include <torch/csrc/profiler/combined_traceback.h>

#include <cstdlib>
#include <thread>

#include "plugin/compat/allocator_config.h"
#include "plugin/compat/aten_kernels.h"
#include "plugin/compat/autograd.h"
#include "plugin/compat/c10_internals.h"
#include "plugin/compat/cuda_allocator.h"
#include "plugin/compat/dispatch_state.h"
#include "plugin/compat/tensor_internals.h"
#include "plugin/compat/thread_local_state.h"
#include "plugin/compat/torch_build.h"
#include "plugin/compat/torch_errors.h"
#include "plugin/compat/torch_records.h"
#include "plugin/compat/torch_streams.h"
#include "plugin/compat/traceback.h"
#include "plugin/operators/fft/transform.h"
#include "tests/support/gpu.h"

namespace keel::compat {
namespace {

TEST(Compat, TheLinkedPyTorchReportsTheBuildOfItsHeaders) { EXPECT_NO_THROW(check_torch_build()); }

TEST(Compat, ATagReachesOnlyThreadsThatTakeTheThreadLocalState) {
  set_propagated_tag(Tag{7});
  std::thread([state = at::ThreadLocalState()] {
    EXPECT_EQ(get_propagated_tag(), Tag::none);
    const at::ThreadLocalStateGuard guard(state);
    EXPECT_EQ(get_propagated_tag(), Tag{7});
  }).join();
}

TEST(Compat, CpuMemoryHasTheAlignmentOfTensors) {
  void* data = alloc_cpu(100);
  EXPECT_EQ(reinterpret_cast<Address>(data) % c10::gAlignment, 0);
  free_cpu(data);
}

TEST(Compat, NoThreadHoldsTheGilWithoutPython) { EXPECT_FALSE(this_thread_holds_gil()); }

TEST(Compat, EveryChangeOfAllocatorOptionsPassesTheHook) {
  static std::vector<std::string> calls;
  allocator_config::parse();
  allocator_config::hook_parser([] { calls.emplace_back("before"); },
                                [](const std::string& options) { calls.push_back(options); });
  const std::string options =
      "graph_capture_record_stream_reuse:True,pinned_use_cuda_host_register:True,"
      "pinned_num_register_threads:4,pinned_reserve_segment_size_mb:8,"
      "per_process_memory_fraction:0.5";
  c10::CachingAllocator::setAllocatorSettings(options);

  EXPECT_EQ(calls, (std::vector<std::string>{"before", options}));
  EXPECT_FALSE(allocator_config::is_being_parsed());
  EXPECT_TRUE(allocator_config::graph_capture_record_stream_reuse());
  EXPECT_TRUE(allocator_config::pinned_use_cuda_host_register());
  EXPECT_EQ(allocator_config::pinned_num_register_threads(), 4);
  EXPECT_EQ(allocator_config::per_process_memory_fraction(), 0.5);
  EXPECT_EQ(allocator_config::describe().last_allocator_settings, options);
  PinnedOptions pinned;
  allocator_config::read_pinned_sizes(pinned);
  EXPECT_EQ(pinned.reserve, 8_MiB);
}

TEST(Compat, FreeMemoryCallbacksAreRun) {
  static int runs = 0;
  add_free_memory_callback("test", [] { ++runs; });
  run_free_memory_callbacks();
  EXPECT_EQ(runs, 1);
}

TEST(Compat, AReceivedStorageIsMarkedAndCannotBeResized) {
  c10::Allocator* allocator = c10::GetCPUAllocator();
  const auto storage = c10::make_intrusive<c10::StorageImpl>(c10::StorageImpl::use_byte_size_t(), 0,
                                                             allocator, /*resizable=*/true);
  set_received_data(*storage, allocator->allocate(64), 64);
  EXPECT_NE(storage->data(), nullptr);
  EXPECT_EQ(storage->nbytes(), 64);
  EXPECT_FALSE(storage->resizable());
  EXPECT_TRUE(storage->received_cuda());
}

TEST(Compat, AnExternalStreamIsNumberedByItsAddress) {
  const c10::cuda::CUDAStream external = to_external_stream({0, StreamId{0x1000}});
  EXPECT_EQ(external.id(), 0x1000);
#if KEEL_TORCH_SINCE(2, 16)
  // Asking for its handle starts CUDA.
  if (c10::cuda::device_count() == 0) return skip_without_gpu();
#endif
  const Stream stream = to_keel(external);
  EXPECT_EQ(stream.id, StreamId{0x1000});
  EXPECT_FALSE(stream.permanent);
}

TEST(Compat, ErrorsBecomePyTorchs) {
  EXPECT_THROW(with_torch_errors([] { throw OutOfMemory("full"); }), c10::OutOfMemoryError);
  EXPECT_THROW(with_torch_errors([] { throw CudaError(700, "fault"); }), c10::AcceleratorError);
}

TEST(Compat, HistoryActionsAreInTheOrderOfPyTorchsNames) {
  int index = 0;
  for (const char* name : {"alloc", "free_requested", "free_completed", "segment_alloc",
                           "segment_free", "segment_map", "segment_unmap", "snapshot", "oom"}) {
    EXPECT_EQ(static_cast<int>(parse_action(name)), index++) << name;
  }
}

TEST(Compat, StatisticsKeepTheOrderOfPyTorchsFields) {
  Counters::Reading reading;
  reading.current = 1;
  reading.peak = 2;
  reading.added = 3;
  reading.removed = 4;
  const c10::CachingAllocator::Stat stat = to_torch(reading);
  EXPECT_EQ(std::tuple(stat.current, stat.peak, stat.allocated, stat.freed),
            std::tuple(1, 2, 3, 4));
}

TEST(Compat, AGatheredStackIsACapturedTraceback) {
  setenv("TORCH_SYMBOLIZE_MODE", "dladdr", /*overwrite=*/1);  // The default runs addr2line.
  EXPECT_EQ(format_traceback(nullptr), std::nullopt);
  const std::shared_ptr<c10::GatheredContext> stack =
      torch::CapturedTraceback::gather(/*python=*/false, /*script=*/false, /*cpp=*/true);
  EXPECT_TRUE(format_traceback(stack).value_or("").starts_with("\n  "));
}

TEST(Compat, ARecordedNodeGetsTheGradientAndTheSavedTensors) {
  const at::Tensor input = at::ones(2).requires_grad_();
  const at::Tensor output = at::zeros(2);
  const auto gradient = [](std::size_t, const at::Tensor& given, const Tensors& saved) {
    return given * saved.at(0);
  };
  const at::Tensor factor = at::full(2, 3.0);
  record_backward("Test", output, {input}, {factor}, {gradient, [] { return std::string(); }});
  output.backward(at::full(2, 2.0), /*retain_graph=*/true);
  EXPECT_TRUE(input.grad().equal(at::full(2, 6.0)));

  bump_version(factor);
  EXPECT_THROW(output.backward(at::ones(2)), c10::Error);
}

TEST(Compat, NothingIsRecordedBelowAutograd) {
  const at::Tensor input = at::ones(2).requires_grad_();
  const BelowAutograd below;
  EXPECT_FALSE(input.mul(2).requires_grad());
  EXPECT_FALSE(input.slice(0, 1).is_view());
}

TEST(Compat, OnlyAPlainTensorMayBypassTheDispatcher) {
  const at::Tensor plain = at::ones(2, at::kComplexFloat);
  EXPECT_TRUE(may_bypass_dispatcher(plain));
  EXPECT_FALSE(is_subclass_like(plain));
  EXPECT_TRUE(is_subclass_like(plain.to(at::kMeta)));
  for (const at::Tensor& other :
       {plain.conj(), at::_neg_view(plain), at::_efficientzerotensor(2)}) {
    EXPECT_FALSE(may_bypass_dispatcher(other));
  }
  const c10::impl::IncludeDispatchKeyGuard tracing(c10::DispatchKey::Tracer);
  EXPECT_FALSE(may_bypass_dispatcher(plain));
}

TEST(Compat, AutocastCanBeHeldOff) {
  const at::Tensor matrix = at::ones({2, 2});
  at::autocast::set_autocast_enabled(at::kCPU, true);
  EXPECT_EQ(matrix.mm(matrix).scalar_type(), at::kBFloat16);
  {
    const WithoutAutocast as_typed;
    EXPECT_EQ(matrix.mm(matrix).scalar_type(), at::kFloat);
  }
  at::autocast::set_autocast_enabled(at::kCPU, false);
}

TEST(Compat, ATensorSpansItsGapsButNotItsOffset) {
  EXPECT_EQ(bytes_spanned(at::empty(10).slice(0, 2, 9, 3)), 7 * sizeof(float));
}

TEST(Compat, ASpectrumIsCompletedAlongAnyDimension) {
  const at::Tensor whole = at::fft_fftn(at::randn({3, 2, 5}), std::nullopt, {{0, 2}});
  const at::Tensor spectrum = whole.clone();
  spectrum[2].zero_();
  fill_with_conjugate_symmetry(spectrum, {-1, 0});
  EXPECT_TRUE(spectrum.allclose(whole, 1e-5, 1e-5));
}

TEST(Compat, AnOutputIsResizedOnlyIfItsSizesDiffer) {
  const at::Tensor out = at::empty(0);
  EXPECT_TRUE(resize_output(out, {2, 3}));
  EXPECT_FALSE(resize_output(out, {2, 3}));
  EXPECT_EQ(out.numel(), 6);
}

TEST(Compat, AWrappedNumberDoesNotPromote) {
  EXPECT_EQ(at::result_type(at::ones({}, at::kHalf), wrapped_number(0.1)), at::kHalf);
}

TEST(Compat, PyTorchsTransformsNumberTheirNormsAsKeelDoes) {
  const auto first_bin = [](Scaling scaling) {
    const auto norm = static_cast<std::int64_t>(scaling);
    return at::real(aten::_fft_r2c(at::ones(4), {0}, norm, /*onesided=*/true))[0].item<float>();
  };
  EXPECT_EQ(std::tuple(first_bin(Scaling::none), first_bin(Scaling::root_n), first_bin(Scaling::n)),
            std::tuple(4, 2, 1));
}

}  // namespace
}  // namespace keel::compat

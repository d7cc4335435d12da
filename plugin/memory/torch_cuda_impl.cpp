#include "plugin/memory/torch_cuda_impl.h"

#include <ATen/Context.h>
#include <c10/cuda/CUDAGuard.h>
#include <c10/util/ScopeExit.h>

#include "plugin/compat/torch_streams.h"
#include "plugin/memory/cuda_memory.h"
#include "plugin/memory/keel_allocator.h"

namespace keel {
namespace {

c10::DeviceIndex index_of(DeviceId device) { return static_cast<c10::DeviceIndex>(device); }

void start_cuda() { at::globalContext().lazyInitDevice(c10::DeviceType::CUDA); }

/// Null unless Keel's allocator is in use.
DeviceAllocators* keel_allocators() {
  KeelAllocator& keel = KeelAllocator::instance();
  return caching::get() == &keel ? &keel.devices() : nullptr;
}

void* allocate_on_gpu(std::size_t size, Stream stream) {
  start_cuda();
  const c10::cuda::CUDAGuard on_device(index_of(stream.device));
  return caching::raw_alloc_with_stream(size, to_external_stream(stream).stream());
}

void empty_cache_of_gpu(DeviceId device) {
  if (!cuda_has_started()) return;
  DeviceAllocators* allocators = keel_allocators();
  if (allocators == nullptr) return caching::emptyCache();
  if (allocators->find(device) != nullptr) allocators->on(device).empty_cache();
}

void free_on_gpu(const Storage::Handle& handle, bool cache) {
  caching::raw_delete(handle.data);
  if (cache) return;
  DeviceAllocators* allocators = keel_allocators();
  if (allocators == nullptr) return caching::emptyCache();
  allocators->on(handle.context.stream.device)
      .release_cached_at(reinterpret_cast<Address>(handle.data));
}

void record_on_gpu(const Storage::Handle& handle, Stream stream) {
  c10::DataPtr borrowed(handle.data, handle.data, caching::get()->raw_deleter(),
                        {c10::DeviceType::CUDA, index_of(handle.context.stream.device)});
  const auto give_back = c10::make_scope_exit([&] { borrowed.release_context(); });
  caching::recordStream(borrowed, to_external_stream(stream));
}

class TorchCudaImpl final : public TorchCuda {
 public:
  DeviceId current_device() override { return c10::cuda::current_device(); }
  void set_device(DeviceId device) override { c10::cuda::set_device(index_of(device)); }

  Stream current_stream(DeviceId device) override {
    return to_keel(c10::cuda::getCurrentCUDAStream(index_of(device)));
  }
  Stream make_stream(DeviceId device) override {
    start_cuda();
    const Stream stream = ProcessState::instance().driver().create_stream(device);
    // PyTorch will call it external, and Keel would then take it for one that may be destroyed.
    if (DeviceAllocators* allocators = keel_allocators()) allocators->on(device).add_stream(stream);
    return stream;
  }
  Stream from_torch(c10::Stream stream) override {
    if (!stream.device().is_cuda()) throw InvalidArgument(stream, " is not a CUDA stream.");
    return to_keel(c10::cuda::CUDAStream(stream));
  }
  c10::Stream to_torch(Stream stream) override { return to_external_stream(stream).unwrap(); }
  bool unless_capturing(DeviceId device, const std::function<void()>& action) override {
    if (DeviceAllocators* allocators = keel_allocators())
      return allocators->on(device).unless_capturing(action);
    action();
    return true;
  }
  bool keep_with_graph(Stream stream, std::shared_ptr<void> owner) override {
    DeviceAllocators* allocators = keel_allocators();
    return allocators != nullptr &&
           allocators->on(stream.device).mem_pools().keep_with_graph(stream, std::move(owner));
  }

  Storage::Backend storage_backend() override {
    return {allocate_on_gpu, free_on_gpu, record_on_gpu, empty_cache_of_gpu};
  }
  std::size_t requested_bytes(DeviceId device) override {
    if (keel_allocators() != nullptr)
      return statistics(device).value_or(Statistics()).requested_bytes.current();
    if (!cuda_has_started()) return 0;
    const auto stats = caching::getDeviceStats(index_of(device));
    // cudaMallocAsync keeps no count of requests.
    const bool counts_requests = caching::name() == "native";
    return (counts_requests ? stats.requested_bytes : stats.allocated_bytes).front().current;
  }
  std::optional<Statistics> statistics(DeviceId device) override {
    DeviceAllocators* allocators = keel_allocators();
    if (allocators == nullptr || allocators->find(device) == nullptr) return std::nullopt;
    return allocators->on(device).monitor().statistics();
  }
  std::map<Tag, TagStatistics> tag_stats(DeviceId device) override {
    if (!statistics(device)) return {};
    return KeelAllocator::instance().devices().on(device).sleep_controller().tag_statistics();
  }

  std::optional<std::string> sleep_blocker(Tag tag) override {
    return KeelAllocator::instance().sleep_coordinator().sleep_blocker(tag);
  }
  void sleep(const Tags& tags, bool keep) override {
    KeelAllocator::instance().sleep_coordinator().sleep(tags, keep);
  }
  void wake(const Tags& tags, bool release_host) override {
    KeelAllocator::instance().sleep_coordinator().wake(tags, release_host);
  }
};

}  // namespace

std::unique_ptr<TorchCuda> make_torch_cuda() { return std::make_unique<TorchCudaImpl>(); }

}  // namespace keel

// Implements the public header, keel/keel.h.
#include <c10/util/Exception.h>

#include "plugin/include/keel/keel.h"
#include "plugin/memory/install.h"
#include "plugin/state/process_state.h"
#include "runtime/errors.h"

namespace keel {
namespace {

/// Keel's own exception types are not public, so callers get c10's.
template <typename Action>
auto with_public_errors(Action action) {
  try {
    return action();
  } catch (const InvalidArgument& error) {
    C10_THROW_ERROR(ValueError, error.what());
  } catch (const OutOfMemory& error) {
    C10_THROW_ERROR(OutOfMemoryError, error.what());
  } catch (const Error& error) {
    C10_THROW_ERROR(Error, error.what());
  }
}

template <typename Action>
auto with_services(Action action) {
  return with_public_errors([&] { return action(ProcessState::instance().services()); });
}

Storage::Context to_internal(storage::Context context, const Services& services) {
  using Kind = storage::Context::Kind;
  if (context.kind == Kind::cpu) return {};
  ProcessState::instance().check_cuda_is_usable();
  if (context.kind == Kind::gpu) {
    services.platform.check_exists(context.device);
    return {Storage::Context::Kind::gpu, services.torch_cuda().current_stream(context.device)};
  }
  TorchCuda& cuda = services.torch_cuda();
  return {Storage::Context::Kind::pinned, cuda.current_stream(cuda.current_device())};
}

Storage::Handle to_internal(const storage::Handle& handle) {
  return {handle.data, handle.size, {}, handle.serial};
}

template <typename Action>
void with_events(c10::Stream stream, Action action) {
  with_services([&](Services& services) {
    const Stream internal = services.torch_cuda().from_torch(stream);
    action(ProcessState::instance().device(internal.device).events, internal);
  });
}

}  // namespace

void install(std::string_view strategy) {
  with_public_errors([&] { install_allocator(strategy); });
}

namespace storage {

Handle alloc(std::size_t size, Context context) {
  return with_services([&](Services& services) {
    const Storage::Handle made = services.storage.alloc(size, to_internal(context, services));
    return Handle{made.data, made.size, context, made.serial};
  });
}

void free(const Handle& handle) {
  with_services([&](Services& services) { services.storage.free(to_internal(handle)); });
}

void direct_free(const Handle& handle) {
  with_services([&](Services& services) { services.storage.direct_free(to_internal(handle)); });
}

void record_stream(const Handle& handle, c10::Stream stream) {
  with_services([&](Services& services) {
    services.storage.record_stream(to_internal(handle), services.torch_cuda().from_torch(stream));
  });
}

void release_all(Context context) {
  with_services(
      [&](Services& services) { services.storage.release_all(to_internal(context, services)); });
}

struct Block::State : LazyBlock {
  using LazyBlock::LazyBlock;
};

Block::Block(std::size_t size, Context context)
    : state_(with_services([&](Services& services) {
        return std::make_unique<State>(services.storage, size, to_internal(context, services));
      })) {}

Block::~Block() = default;

std::size_t Block::size() const { return state_->size(); }

const void* Block::data() const { return state_->data(); }

void* Block::mutable_data() {
  return with_public_errors([this] { return state_->mutable_data(); });
}

}  // namespace storage

namespace events {

std::future<void> after(c10::Stream stream, std::function<void()> callback) {
  TORCH_CHECK_VALUE(callback, "The callback is empty.");
  const auto task = std::make_shared<std::packaged_task<void(const std::exception_ptr&)>>(
      [callback = std::move(callback),
       device = stream.device_index()](const std::exception_ptr& failure) mutable {
        // The future shares the task's state, and must not keep what the callback holds.
        const std::function<void()> once = std::exchange(callback, {});
        with_services([&](Services& services) {
          if (failure) std::rethrow_exception(failure);
          services.torch_cuda().set_device(device);
        });
        once();
      });
  std::future<void> future = task->get_future();
  with_events(stream, [&](EventManager& manager, Stream internal) {
    manager.then_execute(internal, [task](const std::exception_ptr& failure) { (*task)(failure); });
  });
  return future;
}

void keep_alive(c10::Stream stream, std::shared_ptr<void> owner) {
  with_events(stream, [&](EventManager& manager, Stream internal) {
    manager.then_release(internal, std::move(owner));
  });
}

Stats stats() {
  const auto [queued, free, created] = ProcessState::instance().event_counts();
  return {queued, free, created};
}

}  // namespace events

namespace devices {

int count() {
  return with_services([](Services& services) { return services.platform.count(); });
}

std::vector<int> ids() {
  return with_services([](Services& services) { return services.platform.ids(); });
}

std::string describe(int device) {
  return with_services([&](Services& services) { return services.platform.describe(device); });
}

std::size_t allocated(int device) {
  return with_services([&](Services& services) { return services.allocated(device); });
}

Memory memory(int device) {
  const MemoryInfo info =
      with_services([&](Services& services) { return services.platform.memory(device); });
  return {info.free, info.total};
}

std::vector<int> open_first(int count) {
  return with_services([&](Services& services) { return services.platform.open_first(count); });
}

void open(const std::vector<int>& ids) {
  with_services([&](Services& services) { services.platform.open(ids); });
}

int bind_thread() {
  return with_services([](Services& services) { return services.bind_thread(); });
}

void* LaunchContext::scratch() const {
  return with_public_errors(
      [this] { return Services::scratch_of(*static_cast<keel::LaunchContext*>(state_.get())); });
}

std::size_t LaunchContext::scratch_size() const { return keel::LaunchContext::kScratchSize; }

LaunchContext launch_context() {
  const auto context = with_services([](Services& services) { return services.launch_context(); });
  return {ProcessState::instance().services().torch_cuda().to_torch(context->stream), context};
}

}  // namespace devices
}  // namespace keel

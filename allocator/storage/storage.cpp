#include "allocator/storage/storage.h"

#include "allocator/host/cpu_pool.h"
#include "allocator/host/pinned_pool.h"
#include "runtime/errors.h"
#include "runtime/units.h"

namespace keel {

/// CUDA has finished with memory that is not pinned when a copy returns, so streams do not matter.
Storage::Backend Storage::Backend::of(CpuPool& pool) {
  return {[&pool](std::size_t size, Stream) { return pool.allocate(size); },
          [&pool](const Handle& handle, bool cache) { pool.free(handle.data, cache); },
          [](const Handle&, Stream) {}, [&pool](DeviceId) { pool.release_cached(); }};
}

Storage::Backend Storage::Backend::of(PinnedPool& pool) {
  return {[&pool](std::size_t size, Stream stream) {
            const Address block = pool.allocate(size, [&] { return stream.device; });
            try {
              pool.record_stream(block, stream);
            } catch (...) {
              pool.free(block);
              throw;
            }
            return reinterpret_cast<void*>(block);
          },
          [&pool](const Handle& handle, bool cache) {
            const auto block = reinterpret_cast<Address>(handle.data);
            pool.free(block);
            if (!cache) pool.release_cached(block);
          },
          [&pool](const Handle& handle, Stream stream) {
            pool.record_stream(reinterpret_cast<Address>(handle.data), stream);
          },
          [&pool](DeviceId) { pool.release_cached(); }};
}

Storage::Backend Storage::Backend::of(Driver& driver) {
  return {[&driver](std::size_t size, Stream stream) {
            const std::optional<Address> start = driver.allocate_segment(stream.device, size);
            if (start) return reinterpret_cast<void*>(*start);
            throw OutOfMemory("CUDA out of memory. Tried to allocate ", format_bytes(size), '.');
          },
          [&driver](const Handle& handle, bool) {
            try {
              driver.free_segment(handle.context.stream.device,
                                  reinterpret_cast<Address>(handle.data));
            } catch (const Error&) {
              // The context is lost, and the memory went with it.
            }
          },
          [](const Handle&, Stream) {}, [](DeviceId) {}};
}

Storage::Handle Storage::alloc(std::size_t size, Context context) {
  if (size == 0) return {nullptr, 0, context};
  void* data = backend(context).allocate(size, context.stream);
  const std::lock_guard lock(mutex_);
  const Handle handle{data, size, context, ++last_serial_};
  return live_[handle.serial] = handle;
}

void Storage::free(const Handle& handle) {
  if (handle.data == nullptr) return;
  const Handle live = find(handle, /*forget=*/true);
  backend(live.context).free(live, /*cache=*/true);
}

void Storage::direct_free(const Handle& handle) {
  if (handle.data == nullptr) return;
  const Handle live = find(handle, /*forget=*/true);
  backend(live.context).free(live, /*cache=*/false);
}

void Storage::record_stream(const Handle& handle, Stream stream) {
  if (handle.data == nullptr) return;
  const Handle live = find(handle, /*forget=*/false);
  backend(live.context).record_stream(live, stream);
}

void Storage::release_all(Context context) { backend(context).release_all(context.stream.device); }

const Storage::Backend& Storage::backend(Context context) const {
  const Backend& found = backends_.at(static_cast<std::size_t>(context.kind));
  if (!found.allocate) throw InvalidArgument("That kind of memory needs a CUDA device.");
  return found;
}

/// Only the pointer and the serial are trusted, since the caller may have changed the rest.
Storage::Handle Storage::find(const Handle& handle, bool forget) {
  const std::lock_guard lock(mutex_);
  const auto found = live_.find(handle.serial);
  if (found == live_.end() || found->second.data != handle.data) {
    throw InvalidArgument("The block at ", handle.data,
                          " has been freed already, or did not come from alloc.");
  }
  return forget ? live_.extract(found).mapped() : found->second;
}

}  // namespace keel

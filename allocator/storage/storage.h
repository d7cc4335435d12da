#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <mutex>
#include <unordered_map>

#include "runtime/driver.h"

namespace keel {

class CpuPool;
class PinnedPool;

/// Memory of any kind through one interface, with handles that cannot be freed twice. Any thread
/// may call it.
class Storage {
 public:
  /// Where memory is. For `gpu`, the stream that will use it; for `pinned`, the one that will copy.
  struct Context {
    enum class Kind { cpu, pinned, gpu };

    Kind kind = Kind::cpu;
    Stream stream{};

    bool operator==(const Context&) const = default;
  };
  struct Handle {
    void* data = nullptr;
    std::size_t size = 0;  ///< As asked for.
    Context context;
    std::uint64_t serial = 0;  ///< Tells it from a later block at the same address.
  };

  /// The pool behind a kind of context.
  struct Backend {
    std::function<void*(std::size_t size, Stream)> allocate;
    std::function<void(const Handle&, bool cache)> free;
    std::function<void(const Handle&, Stream)> record_stream;
    std::function<void(DeviceId)> release_all;

    static Backend of(CpuPool& pool);
    static Backend of(PinnedPool& pool);
    /// Device memory that no allocator counts or caches. Its owner must outlast the work on it.
    static Backend of(Driver& driver);
  };

  /// A backend that is left empty cannot be used.
  Storage(Backend cpu, Backend pinned, Backend gpu)
      : backends_{std::move(cpu), std::move(pinned), std::move(gpu)} {}

  /// Size 0 gives a null pointer, with which the three calls below do nothing. For any other handle
  /// that is not live, they throw InvalidArgument.
  Handle alloc(std::size_t size, Context context);
  void free(const Handle& handle);
  /// Gives the memory to the system, not the cache.
  void direct_free(const Handle& handle);
  /// When the block is freed, keeps it from reuse until the work then on `stream` has finished.
  void record_stream(const Handle& handle, Stream stream);
  /// Gives the system all that is cached for the context.
  void release_all(Context context);

 private:
  const Backend& backend(Context context) const;
  Handle find(const Handle& handle, bool forget);

  const std::array<Backend, 3> backends_;
  std::mutex mutex_;
  std::uint64_t last_serial_ = 0;
  std::unordered_map<std::uint64_t, Handle> live_;
};

}  // namespace keel

// Keel's interface for C++ programs that link libkeel.so. The FFT operators are in PyTorch's
// dispatcher, as "keel::fft" and so on.
//
// Any thread may call anything here. A wrong argument or setting throws c10::ValueError, a full
// GPU c10::OutOfMemoryError, and any other failure c10::Error.
#pragma once

#include <c10/core/Stream.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <future>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#define KEEL_EXPORT __attribute__((visibility("default")))

namespace keel {

/// Chooses the CUDA allocator in place of KEEL_ALLOCATOR. Call it before CUDA starts.
/// @param strategy "paged", "round", "naive", "unpooled", "guard", or "native" for PyTorch's.
/// @throws c10::Error If CUDA has started with another allocator.
KEEL_EXPORT void install(std::string_view strategy);

/// Memory from Keel's pools, without a tensor.
namespace storage {

/// Where memory is: on the host, pinned on the host, or on a GPU.
struct Context {
  enum class Kind { cpu, pinned, gpu };

  static Context cpu() { return {Kind::cpu, 0}; }
  static Context pinned() { return {Kind::pinned, 0}; }
  static Context gpu(int device) { return {Kind::gpu, device}; }

  Kind kind = Kind::cpu;
  int device = 0;  ///< The index of a GPU.

  friend bool operator==(Context one, Context other) {
    return one.kind == other.kind && one.device == other.device;
  }
};

/// A block from `alloc`. It owns nothing: pass it to `free` or `direct_free` once.
struct Handle {
  void* data = nullptr;
  std::size_t size = 0;  ///< As asked for.
  Context context;
  std::uint64_t serial = 0;  ///< Tells it from a later block at the same address.
};

/// Allocates `size` bytes. GPU and pinned memory belongs to the current stream, and may be freed
/// with work queued there.
///
/// Size 0 gives a null pointer, with which `free`, `direct_free` and `record_stream` do nothing.
/// For any other handle that is not live, they throw.
/// @throws c10::OutOfMemoryError If there is no room.
KEEL_EXPORT Handle alloc(std::size_t size, Context context);
/// Returns the block to its pool's cache.
KEEL_EXPORT void free(const Handle& handle);
/// Frees the block, and gives its memory to the system instead of the cache. For GPU and pinned
/// memory that waits for the GPU.
KEEL_EXPORT void direct_free(const Handle& handle);
/// Says that another stream uses the block too, as `Tensor::record_stream` does.
KEEL_EXPORT void record_stream(const Handle& handle, c10::Stream stream);
/// Gives the system all that is cached for the context.
KEEL_EXPORT void release_all(Context context);

/// A block that takes no memory until `mutable_data`, and is freed when it is destroyed. It belongs
/// to the stream that is current when it is made.
class KEEL_EXPORT Block {
 public:
  Block(std::size_t size, Context context);
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;
  ~Block();

  /// In bytes, as asked for.
  std::size_t size() const;
  /// Null until the first call of `mutable_data`.
  const void* data() const;
  /// Allocates the memory at its first call.
  void* mutable_data();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace storage

/// Things to do on the host when the work now queued on a stream has finished. The stream is never
/// held up, and must not be capturing a graph.
namespace events {

/// Calls `callback` after the stream's queued work. Callbacks run in order for each stream, on one
/// thread for each device, and may call CUDA and Keel.
/// @return The future of what the callback throws. If the GPU fails, it has that error, and the
///   callback is not called.
KEEL_EXPORT std::future<void> after(c10::Stream stream, std::function<void()> callback);

/// Holds `owner` until the stream's queued work has finished. Any thread may drop it, so its
/// destructor must not wait for another thread, or for the GIL.
KEEL_EXPORT void keep_alive(c10::Stream stream, std::shared_ptr<void> owner);
/// The same for a tensor, or anything else that can be moved.
template <typename Value>
void keep_alive(c10::Stream stream, Value value) {
  keep_alive(stream, std::shared_ptr<void>(std::make_shared<Value>(std::move(value))));
}

/// Counts over all devices.
struct Stats {
  std::size_t queued = 0;   ///< Entries whose work has not been seen to finish.
  std::size_t free = 0;     ///< Events that wait to be reused.
  std::size_t created = 0;  ///< Events in all.
};
/// Returns the current counts.
KEEL_EXPORT Stats stats();

}  // namespace events

/// The process's GPUs, by PyTorch's indices. `count`, `ids`, `describe` and `allocated` create no
/// CUDA context.
namespace devices {

/// The number of visible devices, which is 0 where there is no driver.
KEEL_EXPORT int count();
/// The indices of the visible devices.
KEEL_EXPORT std::vector<int> ids();
/// One line with the device's name, architecture and memory.
KEEL_EXPORT std::string describe(int device);
/// The bytes that the device's live blocks and tensors asked for.
KEEL_EXPORT std::size_t allocated(int device);

/// In bytes.
struct Memory {
  std::size_t free = 0;
  std::size_t total = 0;
};
/// The device's free and total memory, by the driver's count.
KEEL_EXPORT Memory memory(int device);

/// Creates the CUDA contexts of the first `count` devices now, so that no request has to wait for
/// one.
/// @return Their indices.
KEEL_EXPORT std::vector<int> open_first(int count);
/// Creates the CUDA contexts of these devices now.
KEEL_EXPORT void open(const std::vector<int>& ids);

/// Gives the calling thread the next device in turn, for good, and makes it current.
/// @return The device's index.
KEEL_EXPORT int bind_thread();

/// A thread's own stream and scratch. They are returned when it has ended and no copy of this is
/// left. `c10::StreamGuard guard(context.stream())` makes the device and the stream current.
class KEEL_EXPORT LaunchContext {
 public:
  int device() const { return stream_.device_index(); }
  /// A stream that no other thread has.
  c10::Stream stream() const { return stream_; }
  /// Device memory for reductions on the stream. It is allocated at the first call.
  void* scratch() const;
  /// In bytes.
  std::size_t scratch_size() const;

 private:
  friend LaunchContext launch_context();
  LaunchContext(c10::Stream stream, std::shared_ptr<void> state)
      : stream_(stream), state_(std::move(state)) {}

  c10::Stream stream_;
  std::shared_ptr<void> state_;
};
/// The calling thread's context: on the device that it is bound to, or else on the one that is
/// current at the first call.
KEEL_EXPORT LaunchContext launch_context();

}  // namespace devices
}  // namespace keel

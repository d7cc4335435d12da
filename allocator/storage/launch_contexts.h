#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "allocator/storage/lazy_block.h"
#include "runtime/affinity.h"
#include "runtime/units.h"

namespace keel {

/// What one thread needs to launch kernels beside others: a stream, and scratch for its reductions.
struct LaunchContext {
  static constexpr std::size_t kScratchSize = 1_MiB;

  LaunchContext(Storage& storage, Stream own)
      : stream(own), scratch(storage, kScratchSize, {Storage::Context::Kind::gpu, own}) {}

  const Stream stream;
  LazyBlock scratch;
};

/// Each thread's launch context. It must outlive them all.
///
/// When a thread has ended and its context has been dropped, the scratch is freed and the stream
/// serves a later thread. Streams are never destroyed, since tensors made on them may live on.
class LaunchContexts {
 public:
  using MakeStream = std::function<Stream(DeviceId)>;

  LaunchContexts(const Affinity& affinity, Storage& storage, MakeStream make_stream)
      : affinity_(affinity), storage_(storage), make_stream_(std::move(make_stream)) {}

  /// Made at the first call: on the device that the thread is bound to, or else on `current()`. A
  /// later binding to another device replaces it.
  std::shared_ptr<LaunchContext> of_this_thread(const std::function<DeviceId()>& current);
  /// Does now what the end of the thread would.
  void end_for_this_thread() { contexts_.get() = nullptr; }

 private:
  Stream take_stream(DeviceId device);

  const Affinity& affinity_;
  Storage& storage_;
  const MakeStream make_stream_;
  std::mutex mutex_;
  std::vector<Stream> unused_streams_;
  PerThread<std::shared_ptr<LaunchContext>> contexts_;
};

}  // namespace keel

#include "allocator/storage/launch_contexts.h"

#include <algorithm>

namespace keel {

std::shared_ptr<LaunchContext> LaunchContexts::of_this_thread(
    const std::function<DeviceId()>& current) {
  std::shared_ptr<LaunchContext>& context = contexts_.get();
  const std::optional<DeviceId> bound = affinity_.bound();
  if (context && (!bound || *bound == context->stream.device)) return context;

  const Stream stream = take_stream(bound ? *bound : current());
  context.reset(new LaunchContext(storage_, stream), [this, stream](const LaunchContext* ended) {
    delete ended;
    const std::lock_guard lock(mutex_);
    unused_streams_.push_back(stream);
  });
  return context;
}

/// The one that has been unused for longest, whose old work is the likeliest to have finished.
Stream LaunchContexts::take_stream(DeviceId device) {
  {
    const std::lock_guard lock(mutex_);
    const auto unused = std::ranges::find(unused_streams_, device, &Stream::device);
    if (unused != unused_streams_.end()) {
      const Stream stream = *unused;
      unused_streams_.erase(unused);
      return stream;
    }
  }
  return make_stream_(device);
}

}  // namespace keel

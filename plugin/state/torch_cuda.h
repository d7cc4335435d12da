#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "allocator/common/tag.h"
#include "allocator/observe/statistics.h"
#include "allocator/storage/storage.h"

namespace c10 {
class Stream;
}  // namespace c10

namespace keel {

/// torch.cuda and its installed allocator, for code that must also compile without CUDA.
/// plugin/memory/ implements it. All but the last three methods work under any allocator.
class TorchCuda {
 public:
  virtual ~TorchCuda() = default;

  virtual DeviceId current_device() = 0;
  virtual void set_device(DeviceId device) = 0;

  virtual Stream current_stream(DeviceId device) = 0;
  /// A new stream, outside PyTorch's pool, so that nobody else is given it.
  virtual Stream make_stream(DeviceId device) = 0;
  /// Throws InvalidArgument if it is not a CUDA stream.
  virtual Stream from_torch(c10::Stream stream) = 0;
  virtual c10::Stream to_torch(Stream stream) = 0;
  /// DeviceAllocator describes these two. Under another allocator, Keel is not told of captures.
  virtual bool unless_capturing(DeviceId device, const std::function<void()>& action) = 0;
  virtual bool keep_with_graph(Stream stream, std::shared_ptr<void> owner) = 0;

  virtual Storage::Backend storage_backend() = 0;
  /// None of these creates a context. The last two return nothing unless Keel has served the
  /// device.
  virtual std::size_t requested_bytes(DeviceId device) = 0;
  virtual std::optional<Statistics> statistics(DeviceId device) = 0;
  virtual std::map<Tag, TagStatistics> tag_stats(DeviceId device) = 0;

  /// SleepCoordinator describes these.
  virtual std::optional<std::string> sleep_blocker(Tag tag) = 0;
  virtual void sleep(const Tags& tags, bool keep) = 0;
  virtual void wake(const Tags& tags, bool release_host) = 0;
};

}  // namespace keel

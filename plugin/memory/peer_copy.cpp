#include "plugin/memory/peer_copy.h"

#include <map>

#include "plugin/compat/host_allocator.h"
#include "plugin/compat/torch_errors.h"
#include "plugin/compat/torch_streams.h"
#include "plugin/state/process_state.h"

namespace keel {
namespace {

/// PyTorch's pinned allocator and Keel's both keep a block that a capture has used for its graph.
Staging make_staging(std::size_t size, Stream capturing, DeviceId other) {
  // Once it has joined a capture, a stream stays in it, so each capturing thread has its own.
  thread_local std::map<DeviceId, Stream> streams;
  if (!streams.contains(other)) {
    streams[other] = ProcessState::instance().driver().create_stream(other);
  }
  auto& pinned = compat::pinned_allocator();
  const c10::DataPtr buffer = pinned.allocate(size);
  pinned.record_event(buffer.get(), buffer.get_context(), to_external_stream(capturing));
  return {reinterpret_cast<Address>(buffer.get()), streams[other]};
}

}  // namespace

void copy_between_devices(Location destination, Location source, std::size_t size, Stream stream,
                          bool peer_access) {
  with_torch_errors([&] {
    copy_across(ProcessState::instance().driver(), destination, source, size, stream, peer_access,
                [&](DeviceId other) { return make_staging(size, stream, other); });
  });
}

}  // namespace keel

// The entry points of `python -m torch_keel replay`.
#include "allocator/replay/replay.h"

#include <cstring>

#include "plugin/bindings/c_api/registry.h"
#include "runtime/errors.h"

namespace keel::c_api {
namespace {

/// A trace has millions of events, so Python packs them itself, with `EVENT` in _cli/trace.py.
std::vector<TraceEvent> unpack_events(const std::string& packed) {
  static_assert(sizeof(TraceEvent) == 4 * sizeof(std::uint64_t));
  if (packed.size() % sizeof(TraceEvent) != 0) throw Error("The trace ends within an event.");
  std::vector<TraceEvent> events(packed.size() / sizeof(TraceEvent));
  std::memcpy(events.data(), packed.data(), packed.size());
  return events;
}

}  // namespace

void define_replay(Registry& api) {
  // A percentage is refused, since it would not say of which GPU.
  api.def("parse_gpu_size(text)", [](const std::string& text) {
    const std::optional<Size> size = parse_size(text);
    if (!size || size->bytes < 1_MiB) {
      throw InvalidArgument('"', text, "\" is not a size of 1MiB or more. Give one such as 40GiB.");
    }
    return size->bytes;
  });

  api.def("replay_begin(strategy, gpu_size)",
          [](const std::string& strategy, std::size_t gpu_size) {
            const AllocatorOptions& options = ProcessState::instance().settings().allocator;
            Policy policy = options.policy(parse_strategy(strategy, strategy), gpu_size);
            policy.spill = 0;
            return new Replay(std::move(policy), gpu_size);
          });

  api.def("replay_run(replay, events)", [](Replay* replay, const Bytes& events) {
    const auto [live, reserved] = replay->run(unpack_events(events.content));
    return std::tuple{field<"live">(live), field<"reserved">(reserved)};
  });

  api.def("replay_end(replay)", [](Replay* replay) {
    const Statistics stats = std::unique_ptr<Replay>(replay)->statistics();
    return std::tuple{field<"peak_reserved_bytes">(stats.reserved_bytes.peak()),
                      field<"page_maps">(stats.totals.maps)};
  });
}

}  // namespace keel::c_api

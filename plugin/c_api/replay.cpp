// The C API of `python -m torch_keel replay`.
#include "allocator/replay/replay.h"

#include "plugin/c_api/answer.h"

namespace keel {

/// In bytes. A share would not say of which GPU.
KEEL_API Result keel_parse_gpu_size(const char* text) {
  return answer([&] {
    const std::optional<Size> size = parse_size(text);
    if (!size || size->bytes < 1_MiB) {
      throw InvalidArgument('"', text, "\" is not a size of 1MiB or more. Give one such as 40GiB.");
    }
    return concat(size->bytes);
  });
}

/// The new replay's address. The strategy has the page size and rounding of KEEL_ALLOC_CONF.
KEEL_API Result keel_replay_begin(const char* strategy, std::int64_t gpu_size) {
  return answer([&] {
    const auto size = static_cast<std::size_t>(gpu_size);
    Policy policy = ProcessState::instance().settings().allocator.policy(
        parse_strategy(strategy, strategy), size);
    policy.spill = 0;
    return concat(reinterpret_cast<Address>(new Replay(std::move(policy), size)));
  });
}

/// The most that was live, and the most that was held, during these events.
KEEL_API Result keel_replay_run(Replay* replay, const TraceEvent* events, std::int64_t count) {
  return answer([&] {
    const auto [live, held] = replay->run({events, static_cast<std::size_t>(count)});
    return concat('[', live, ',', held, ']');
  });
}

/// Destroys it, and gives the most that it held and the mappings that it made.
KEEL_API Result keel_replay_end(Replay* replay) {
  return answer([&] {
    const Statistics end = std::unique_ptr<Replay>(replay)->statistics();
    return concat('[', end.reserved_bytes.peak(), ',', end.totals.maps, ']');
  });
}

}  // namespace keel

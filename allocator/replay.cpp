#include "allocator/replay.h"

#include <unordered_map>

#include "allocator/card_allocator.h"
#include "runtime/simulated/simulated_driver.h"

namespace keel {

Statistics replay(std::span<const TraceEvent> trace, const Pool::Factory& make_pool,
                  std::size_t card_size) {
  SimulatedCards cards;
  cards.properties.total_memory = card_size;
  SimulatedDriver card(cards);
  EventManager events(card, 0, Log(), EventManager::Polling::manual);
  CardAllocator allocator(card, 0, events, {make_pool});

  std::unordered_map<std::uint64_t, Stream> streams;
  std::unordered_map<std::uint64_t, Address> blocks;
  for (const TraceEvent& event : trace) {
    // A number that is allocated again while live was freed where the trace did not see it.
    if (const auto earlier = blocks.extract(event.block)) allocator.free(earlier.mapped());
    if (event.size == 0) continue;
    const auto [stream, is_new] = streams.try_emplace(event.stream);
    if (is_new) stream->second = card.create_stream();
    blocks[event.block] = allocator.allocate(event.size, stream->second);
  }
  return allocator.statistics();
}

}  // namespace keel

add_library(keel_allocator STATIC
  card_allocator.cpp
  card_misses.cpp
  card_pools.cpp
  card_release.cpp
  free_ranges.cpp
  history.cpp
  ledger.cpp
  paged/address_zone.cpp
  paged/alias_table.cpp
  paged/page_gathering.cpp
  paged/page_table.cpp
  paged/paged_heap.cpp
  paged/paged_pool.cpp
  paged/placement.cpp
  paged/recurring_places.cpp
  paged/survey.cpp
  private_pools.cpp
  recorded_frees.cpp
  replay.cpp
  segment_pool.cpp
  shared_blocks.cpp
  snapshot.cpp
  stream_fences.cpp)
target_link_libraries(keel_allocator PUBLIC keel_runtime)

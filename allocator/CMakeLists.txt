add_library(keel_allocator STATIC
  card_allocator.cpp
  paged/free_ranges.cpp
  paged/page_table.cpp
  paged/paged_heap.cpp
  paged/paged_pool.cpp
  paged/placement.cpp
  replay.cpp
  stream_fences.cpp)
target_link_libraries(keel_allocator PUBLIC keel_runtime)

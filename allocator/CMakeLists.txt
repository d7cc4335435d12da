add_library(keel_allocator STATIC
  common/free_ranges.cpp
  core/capture_tracker.cpp
  core/device_state.cpp
  core/memory_limit.cpp
  core/oom_message.cpp
  core/pool_registry.cpp
  device/device_allocator.cpp
  device/device_monitor.cpp
  device/mem_pools.cpp
  device/pool_reservations.cpp
  guard/guard_pool.cpp
  guard/guarded_memory.cpp
  host/cpu_pool.cpp
  host/host_mem_pools.cpp
  host/pinned_captures.cpp
  host/pinned_pool.cpp
  host/pinned_segments.cpp
  ipc/block_exporter.cpp
  ipc/block_importer.cpp
  ipc/imported_pages.cpp
  ipc/ipc_counter.cpp
  ipc/ipc_handle.cpp
  observe/history.cpp
  paged/address_zone.cpp
  paged/alias_table.cpp
  paged/arena_registry.cpp
  paged/arena_set.cpp
  paged/page_size_policy.cpp
  paged/page_table.cpp
  paged/paged_heap.cpp
  paged/paged_heaps.cpp
  paged/paged_pool.cpp
  paged/placement.cpp
  paged/placement_search.cpp
  paged/slack.cpp
  paged/step_log.cpp
  paged/step_planner.cpp
  pool/block_table.cpp
  pool/recorded_frees.cpp
  pool/snapshot.cpp
  replay/replay.cpp
  segment/bucket_pool.cpp
  segment/segment_owner.cpp
  segment/segment_pool.cpp
  sleep/page_mover.cpp
  sleep/sleep_controller.cpp
  sleep/tag_backup.cpp
  slow_path/blocking_calls.cpp
  slow_path/cache_releaser.cpp
  slow_path/slow_path.cpp
  storage/launch_contexts.cpp
  storage/storage.cpp
  streams/stream_fences.cpp)
# GCC would store a small struct's fields one by one and load them as a vector, which stalls.
target_compile_options(keel_allocator PRIVATE -fno-tree-slp-vectorize)
# Before glibc 2.34, shm_open is in librt.
target_link_libraries(keel_allocator PUBLIC keel_runtime PRIVATE rt)

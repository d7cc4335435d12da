# Apart from the library, so that it is tested without PyTorch.
add_library(keel_settings STATIC
  settings/allocator_options.cpp
  settings/parsing.cpp
  settings/settings.cpp)
target_link_libraries(keel_settings PUBLIC keel_allocator)

if(NOT KEEL_PLUGIN)
  return()
endif()

# Apart from the library too, so that its tests can call what the library does not export.
add_library(keel_compat STATIC
  compat/autograd.cpp
  compat/python.cpp
  compat/thread_local_state.cpp
  compat/torch_build.cpp)
target_include_directories(keel_compat SYSTEM PUBLIC ${KEEL_TORCH_INCLUDES})
target_link_directories(keel_compat PUBLIC ${KEEL_TORCH_LIBRARIES})
target_link_libraries(keel_compat PUBLIC keel_allocator c10 torch_cpu)
# Another PyTorch's headers may come to the same path with older dates. This rebuilds all the same.
target_compile_definitions(keel_compat PUBLIC KEEL_BUILT_FOR="${KEEL_TORCH_VERSION}")
# GCC mistakes the inline storage of every c10::SmallVector for an uninitialised read.
target_compile_options(keel_compat PUBLIC $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)

add_library(keel SHARED
  bindings/c_api/builtin_transforms.cpp
  bindings/c_api/devices.cpp
  bindings/c_api/events.cpp
  bindings/c_api/fft.cpp
  bindings/c_api/memory.cpp
  bindings/c_api/package.cpp
  bindings/c_api/plan_cache.cpp
  bindings/c_api/registry.cpp
  bindings/c_api/replay.cpp
  bindings/public_api.cpp
  memory/cpu_allocator.cpp
  memory/install.cpp
  startup/startup.cpp
  state/process_state.cpp
  state/services.cpp)
target_include_directories(keel INTERFACE include)
target_link_libraries(keel PRIVATE keel_ops keel_settings keel_compat)
# PyTorch keeps pointers into the library, so it may never be unloaded.
target_link_options(keel PRIVATE LINKER:--no-undefined LINKER:-z,nodelete)
add_custom_command(TARGET keel POST_BUILD VERBATIM
  COMMAND Python::Interpreter ${PROJECT_SOURCE_DIR}/cmake/weaken_imports.py $<TARGET_FILE:keel>)

if(KEEL_WITH_CUDA)
  target_sources(keel_compat PRIVATE
    compat/allocator_config.cpp
    compat/host_allocator.cpp
    compat/persistent_blocks.cpp
    compat/torch_records.cpp
    compat/traceback.cpp)
  target_sources(keel PRIVATE
    memory/cuda_ipc.cpp
    memory/cuda_memory.cpp
    memory/device_allocators.cpp
    memory/history_recorder.cpp
    memory/keel_allocator.cpp
    memory/mem_pools.cpp
    memory/memory_profiler.cpp
    memory/oom_handler.cpp
    memory/overwrite_report.cpp
    memory/peer_copy.cpp
    memory/pinned_allocator.cpp
    memory/pinned_options.cpp
    memory/sleep_coordinator.cpp
    memory/stats_reporter.cpp
    memory/torch_cuda_impl.cpp
    memory/torch_options.cpp
    startup/cuda_support.cpp
    state/plan_between_captures.cpp)
  # torch_cuda must install its pinned allocator and its FFT kernels before Keel replaces them.
  target_link_libraries(keel_compat PUBLIC c10_cuda torch_cuda ${KEEL_CUDART})
  target_link_libraries(keel PRIVATE keel_prebuilt)
  set(KEEL_HAS_CUDA true)
else()
  target_sources(keel PRIVATE memory/no_cuda_memory.cpp startup/no_cuda_support.cpp)
  set(KEEL_HAS_CUDA false)
endif()

add_subdirectory(operators)

# The package reads this first. Beside another PyTorch, CUDA's libraries may be missing altogether.
file(CONFIGURE OUTPUT build.json CONTENT [[
{"torch": "${KEEL_TORCH_VERSION}", "cuda": ${KEEL_HAS_CUDA}, "toolkit": "${KEEL_CUDA_VERSION}"}
]])

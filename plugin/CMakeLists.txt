# Apart from the library, so that it is tested without PyTorch.
add_library(keel_settings STATIC allocator_options.cpp setting_text.cpp settings.cpp)
target_link_libraries(keel_settings PUBLIC keel_allocator)

if(NOT KEEL_PLUGIN)
  return()
endif()

add_library(keel SHARED
  c_api/answer.cpp
  c_api/devices.cpp
  c_api/events.cpp
  c_api/fft.cpp
  c_api/memory.cpp
  c_api/plan_cache.cpp
  c_api/replay.cpp
  c_api/runtime.cpp
  memory/cpu_allocator.cpp
  memory/tagging.cpp
  public_api.cpp
  state/process_state.cpp
  services.cpp
  compat/torch_build.cpp)
target_include_directories(keel INTERFACE include)
target_include_directories(keel SYSTEM PRIVATE ${KEEL_TORCH_INCLUDES})
target_link_directories(keel PRIVATE ${KEEL_TORCH_LIBRARIES})
target_link_libraries(keel PRIVATE keel_ops keel_settings c10 torch_cpu)
# Another PyTorch's headers may come to the same path with older dates. This rebuilds all the same.
target_compile_definitions(keel PRIVATE KEEL_BUILT_FOR="${KEEL_TORCH_VERSION}")
# GCC mistakes the inline storage of every c10::SmallVector for an uninitialised read.
target_compile_options(keel PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
# PyTorch keeps pointers into the library, so it may never be unloaded.
target_link_options(keel PRIVATE LINKER:--no-undefined LINKER:-z,nodelete)
add_custom_command(TARGET keel POST_BUILD VERBATIM
  COMMAND Python::Interpreter ${PROJECT_SOURCE_DIR}/cmake/weaken_imports.py $<TARGET_FILE:keel>)

if(KEEL_WITH_CUDA)
  target_sources(keel PRIVATE
    between_captures.cpp
    c_api/sharing.cpp
    cuda_support.cpp
    memory/addresses.cpp
    memory/device_allocators.cpp
    memory/keel_allocator.cpp
    memory/oom_rejections.cpp
    memory/overwrite_report.cpp
    memory/peers.cpp
    memory/pinned_allocator.cpp
    memory/pinned_settings.cpp
    memory/pools.cpp
    memory/process_sharing.cpp
    memory/received_storage.cpp
    memory/recording.cpp
    memory/sleeping.cpp
    memory/torch_options.cpp
    memory/torch_records.cpp
    memory/watching.cpp
    torch_cuda.cpp)
  # torch_cuda must install its pinned allocator and its FFT kernels before Keel replaces them.
  target_link_libraries(keel PRIVATE c10_cuda torch_cuda ${KEEL_CUDART})
  set(KEEL_HAS_CUDA true)
else()
  target_sources(keel PRIVATE no_cuda_support.cpp)
  set(KEEL_HAS_CUDA false)
endif()

add_subdirectory(operators)

# PyTorch has usually loaded all of these already. The paths serve a program that links Keel.
set_target_properties(keel PROPERTIES
  INSTALL_RPATH "$ORIGIN/../torch/lib;$ORIGIN/../nvidia/cu${CUDAToolkit_VERSION_MAJOR}/lib"
  INSTALL_RPATH_USE_LINK_PATH ON)

# The package reads this first. Beside another PyTorch, CUDA's libraries may be missing altogether.
file(CONFIGURE OUTPUT build.json CONTENT [[
{"torch": "${KEEL_TORCH_VERSION}", "cuda": ${KEEL_HAS_CUDA}, "toolkit": "${CUDAToolkit_VERSION}"}
]])

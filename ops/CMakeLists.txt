add_library(keel_ops STATIC
  disk_cache.cpp
  kind.cpp
  passes/addressing.cpp
  passes/block_shape.cpp
  passes/convolution.cpp
  passes/cosine.cpp
  passes/framing.cpp
  passes/long_rows.cpp
  passes/pass.cpp
  passes/pass_arguments.cpp
  passes/pass_shape.cpp
  passes/schedule.cpp
  passes/shared_layout.cpp
  passes/steps.cpp
  passes/tables.cpp
  plan.cpp
  plan_cache.cpp
  planner.cpp
  shared_plan.cpp)
target_link_libraries(keel_ops PUBLIC keel_allocator)

if(KEEL_WITH_CUDA)
  # The kernels go into the library as text. Editing one makes CMake run again.
  file(GLOB kernels CONFIGURE_DEPENDS kernels/*.cuh)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${kernels})
  foreach(kernel IN LISTS kernels)
    cmake_path(GET kernel FILENAME name)
    file(READ ${kernel} text)
    string(APPEND KEEL_KERNEL_SOURCES "    {\"${name}\", R\"keel(${text})keel\"},\n")
  endforeach()
  configure_file(kernel_sources.cpp.in kernel_sources.cpp @ONLY)

  target_sources(keel_ops PRIVATE
    ${CMAKE_CURRENT_BINARY_DIR}/kernel_sources.cpp
    cuda/cufft_plan.cpp
    cuda/kernel_compiler.cpp
    cuda/kernel_plan.cpp)
  target_link_libraries(keel_ops PUBLIC ${KEEL_CUFFT} ${KEEL_NVRTC})
endif()

# A folder includes only those that are listed before it.
add_library(keel_ops STATIC
  common/kind.cpp
  jit/compile_queue.cpp
  jit/cubin.cpp
  jit/disk_cache.cpp
  jit/plain_kernel.cpp
  jit/prebuilt.cpp
  jit/source_text.cpp
  plan/load_gate.cpp
  plan/plan.cpp
  plan/program.cpp
  cache/plan_cache.cpp
  cache/shared_plan.cpp
  fft/addressing.cpp
  fft/block_config.cpp
  fft/block_kernel.cpp
  fft/cluster.cpp
  fft/cluster_kernel.cpp
  fft/cost_model.cpp
  fft/cost_weights.cpp
  fft/cufft_planner.cpp
  fft/four_step.cpp
  fft/four_step_kernel.cpp
  fft/gain_error.cpp
  fft/general_block.cpp
  fft/hermitian.cpp
  fft/pass_shape.cpp
  fft/planner.cpp
  fft/recent_programs.cpp
  fft/row_split.cpp
  fft/scales.cpp
  fft/scheduler.cpp
  fft/shared_layout.cpp
  fft/stages.cpp
  fft/tables.cpp
  stft/planner.cpp
  conv/four_step_kernel.cpp
  conv/planner.cpp
  dct/planner.cpp
  dst/planner.cpp
  modes/planner.cpp
  bmm/planner.cpp
  roll/planner.cpp
  toeplitz/planner.cpp
  generated/kernel_spec.cpp
  generated/planner.cpp
  prebuilt/catalog.cpp)
target_link_libraries(keel_ops PUBLIC keel_allocator)
# The host computes tables that must have the bits of the constants in a kernel.
target_compile_options(keel_ops PUBLIC -ffp-contract=off)

if(KEEL_WITH_CUDA)
  # Device code goes into the library as text, for NVRTC. Editing it makes CMake run again.
  file(GLOB_RECURSE headers CONFIGURE_DEPENDS *.cuh)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${headers})
  foreach(header IN LISTS headers)
    file(RELATIVE_PATH path ${PROJECT_SOURCE_DIR} ${header})
    file(READ ${header} text)
    string(APPEND KEEL_EMBEDDED_HEADERS "    {\"${path}\", R\"keel(${text})keel\"},\n")
  endforeach()
  configure_file(jit/embedded_headers.cpp.in embedded_headers.cpp @ONLY)

  target_sources(keel_ops PRIVATE
    ${CMAKE_CURRENT_BINARY_DIR}/embedded_headers.cpp
    jit/compiler.cpp
    jit/jit.cpp
    jit/loaded_kernel.cpp
    jit/prebuilt_kernels.cpp
    jit/upload_stream.cpp
    plan/kernel_plan.cpp
    plan/loaded_program.cpp
    fft/cufft_plan.cpp)
  target_link_libraries(keel_ops PUBLIC ${KEEL_CUFFT} ${KEEL_NVRTC})
  add_subdirectory(prebuilt)
endif()

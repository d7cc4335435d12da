# Both are loaded with ctypes after PyTorch.
function(keel_add_benchmark name)
  add_library(${name}_bench MODULE native/gpu.cpp ${ARGN})
  target_include_directories(${name}_bench PRIVATE ${PROJECT_SOURCE_DIR} ../plugin/include)
  target_include_directories(${name}_bench SYSTEM PRIVATE ${KEEL_TORCH_INCLUDES})
  target_link_directories(${name}_bench PRIVATE ${KEEL_TORCH_LIBRARIES})
  target_link_libraries(${name}_bench PRIVATE
    c10 c10_cuda keel_cuda_headers ${KEEL_CUDART} Threads::Threads)
  target_link_options(${name}_bench PRIVATE LINKER:--no-undefined)
endfunction()

# It does not link Keel, so it treats every allocator alike.
keel_add_benchmark(allocator native/call_cost.cpp native/replay.cpp)

keel_add_benchmark(callback native/callbacks.cpp)
target_link_libraries(callback_bench PRIVATE keel torch_cpu torch_cuda)

# Loaded with ctypes after PyTorch. It does not link Keel, so it treats every allocator alike.
add_library(allocator_bench MODULE native/call_cost.cpp native/card.cpp native/replay.cpp)
target_include_directories(allocator_bench PRIVATE ${PROJECT_SOURCE_DIR})
target_include_directories(allocator_bench SYSTEM PRIVATE ${KEEL_TORCH_INCLUDES})
target_link_directories(allocator_bench PRIVATE ${KEEL_TORCH_LIBRARIES})
target_link_libraries(allocator_bench PRIVATE
  c10 c10_cuda keel_cuda_headers ${KEEL_CUDART} Threads::Threads)
target_link_options(allocator_bench PRIVATE LINKER:--no-undefined)

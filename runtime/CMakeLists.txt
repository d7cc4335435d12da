add_library(keel_runtime STATIC
  descriptor_numbers.cpp
  descriptor_socket.cpp
  device_wide.cpp
  event_manager.cpp
  event_pool.cpp
  foreign_graphs.cpp
  host_memory.cpp
  mailbox.cpp
  platform.cpp
  resident_pages.cpp
  simulated/simulated_bytes.cpp
  simulated/simulated_control.cpp
  simulated/simulated_driver.cpp
  simulated/simulated_memory.cpp
  simulated/simulated_streams.cpp
  units.cpp
  worker.cpp)
target_include_directories(keel_runtime PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(keel_runtime PUBLIC Threads::Threads)

if(KEEL_WITH_CUDA)
  target_sources(keel_runtime PRIVATE
    cuda/cuda_contexts.cpp
    cuda/cuda_graphs.cpp
    cuda/cuda_memory.cpp
    cuda/cuda_pinned.cpp
    cuda/pinned_parts.cpp
    cuda/cuda_streams.cpp
    cuda/driver_api.cpp)
  target_link_libraries(keel_runtime PUBLIC keel_cuda_headers ${CMAKE_DL_LIBS})
endif()

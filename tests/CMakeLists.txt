find_package(GTest QUIET)
if(NOT GTest_FOUND)
  message(FATAL_ERROR "Keel's tests need GoogleTest. Install it: apt install libgtest-dev")
endif()
include(GoogleTest)

function(keel_add_tests layer library)
  add_executable(${layer}_tests ${ARGN})
  target_link_libraries(${layer}_tests PRIVATE ${library} GTest::gtest_main)
  gtest_discover_tests(${layer}_tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES
                       PROPERTIES TIMEOUT 300)
endfunction()

keel_add_tests(runtime keel_runtime
  runtime/driver_contract_test.cpp
  runtime/event_manager_test.cpp
  runtime/simulated_driver_test.cpp)
keel_add_tests(allocator keel_allocator
  allocator/card_allocator_test.cpp
  allocator/free_ranges_test.cpp
  allocator/frugality_test.cpp
  allocator/paged_pool_test.cpp
  allocator/private_pools_test.cpp
  allocator/random_programs_test.cpp
  allocator/segment_pool_test.cpp
  allocator/sharing_test.cpp
  allocator/stream_sharing_test.cpp
  allocator/watching_test.cpp)
keel_add_tests(ops keel_ops
  ops/disk_cache_test.cpp
  ops/plan_cache_test.cpp
  ops/planner_test.cpp
  ops/row_kernel_test.cpp)
keel_add_tests(plugin keel_settings plugin/settings_test.cpp)

if(KEEL_WITH_CUDA)
  target_sources(runtime_tests PRIVATE runtime/cuda_alias_test.cpp runtime/cuda_contract_test.cpp)
  target_link_libraries(runtime_tests PRIVATE ${KEEL_CUDART} ${KEEL_NVRTC})
  target_sources(ops_tests PRIVATE ops/kernel_compiler_test.cpp)
endif()

if(KEEL_WITH_CUDA AND KEEL_PLUGIN)
  keel_add_tests(torch keel_runtime plugin/torch_interface_test.cpp)
  target_include_directories(torch_tests SYSTEM PRIVATE ${KEEL_TORCH_INCLUDES})
  target_link_directories(torch_tests PRIVATE ${KEEL_TORCH_LIBRARIES})
  target_link_libraries(torch_tests PRIVATE c10 c10_cuda ${KEEL_CUDART})
  target_compile_definitions(torch_tests PRIVATE KEEL_LIBRARY="$<TARGET_FILE:keel>")
  add_dependencies(torch_tests keel)
endif()

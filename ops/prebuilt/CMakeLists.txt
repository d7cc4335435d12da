# Compiles the prebuilt kernels with NVRTC, which needs no GPU, and embeds them in keel_prebuilt.
add_executable(keel_prebuild main.cpp)
target_link_libraries(keel_prebuild PRIVATE keel_ops)

include(Architectures.cmake)
# Any change to ops/ relinks the program, and few change what it compiles.
set(cache ${CMAKE_CURRENT_BINARY_DIR}/cache)

foreach(architecture IN LISTS architectures)
  set(modules specialized)
  if(architecture GREATER_EQUAL 80)
    list(APPEND modules general_float32 general_float64)
  endif()
  foreach(module IN LISTS modules)
    set(name ${module}_sm_${architecture})
    add_custom_command(
      OUTPUT ${name}
      COMMAND keel_prebuild ${module} ${architecture} ${name} ${cache}
      DEPENDS keel_prebuild
      COMMENT "Compiling the kernels of ${name}"
      VERBATIM)
    list(APPEND files ${CMAKE_CURRENT_BINARY_DIR}/${name})
    string(APPEND KEEL_EMBEDDED_FILES "KEEL_EMBED(keel_${name}, \"${name}\")\n")
    string(APPEND KEEL_EMBEDDED_MODULES "      {${architecture}, {keel_${name}, keel_${name}_end}},\n")
  endforeach()
endforeach()
configure_file(embedded_modules.cpp.in embedded_modules.cpp @ONLY)

add_library(keel_prebuilt STATIC ${CMAKE_CURRENT_BINARY_DIR}/embedded_modules.cpp)
set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/embedded_modules.cpp
                            PROPERTIES OBJECT_DEPENDS "${files}")
target_compile_options(keel_prebuilt PRIVATE "-Wa,-I${CMAKE_CURRENT_BINARY_DIR}")
# A compiler cache would not see that the embedded files have changed.
set_target_properties(keel_prebuilt PROPERTIES CXX_COMPILER_LAUNCHER "")
target_link_libraries(keel_prebuilt PUBLIC keel_ops)

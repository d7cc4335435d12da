# Three layouts, each with the library, its header and a package for find_package(Keel).
include(CMakePackageConfigHelpers)

write_basic_package_version_file(KeelConfigVersion.cmake COMPATIBILITY AnyNewerVersion)

# PyTorch has usually loaded all that the library needs. These paths serve a program that links Keel.
if(KEEL_TORCH)
  # This is the wheel's build, whose own paths mean nothing on another machine.
  set(site_packages "$ORIGIN/../../..")
else()
  set(site_packages "$ORIGIN/..")
  set_target_properties(keel PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
endif()
set(rpath torch nvidia/cu13 nvidia/cuda_runtime nvidia/cufft nvidia/cuda_nvrtc)
list(TRANSFORM rpath REPLACE ".+" "${site_packages}/\\0/lib")
set_target_properties(keel PROPERTIES INSTALL_RPATH "${rpath}")

# The other arguments go to each install().
function(keel_install layout library_folder)
  configure_package_config_file(cmake/KeelConfig.cmake.in ${layout}/KeelConfig.cmake
    INSTALL_DESTINATION share/cmake/Keel PATH_VARS library_folder)
  install(TARGETS keel LIBRARY DESTINATION ${library_folder} COMPONENT ${layout} ${ARGN})
  if(NOT layout STREQUAL "system")
    install(FILES ${PROJECT_BINARY_DIR}/plugin/build.json
            DESTINATION ${library_folder} COMPONENT ${layout} ${ARGN})
  endif()
  install(DIRECTORY plugin/include DESTINATION . COMPONENT ${layout} ${ARGN})
  install(FILES ${PROJECT_BINARY_DIR}/${layout}/KeelConfig.cmake
                ${PROJECT_BINARY_DIR}/KeelConfigVersion.cmake
          DESTINATION share/cmake/Keel COMPONENT ${layout} ${ARGN})
endfunction()

set(torch_hint "${KEEL_TORCH_LIBRARIES}/..")
keel_install(system lib)
# These two go into the Python package's folder. The wheel has a library for each PyTorch.
keel_install(python . EXCLUDE_FROM_ALL)
set(torch_hint "")
keel_install(wheel builds/${KEEL_TORCH_VERSION} EXCLUDE_FROM_ALL)

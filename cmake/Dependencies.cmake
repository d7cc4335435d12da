# Finds PyTorch and the CUDA toolkit, sets KEEL_WITH_CUDA, and says what to install if one is missing.
find_package(Threads REQUIRED)

if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 11)
  message(FATAL_ERROR "Keel needs g++ 11 or later, and found ${CMAKE_CXX_COMPILER_VERSION}. "
                      "Install a newer one (apt install g++-12) and set CXX to it.")
endif()

# PyTorch's own CMake package insists on a CUDA compiler, which Keel has no use for.
if(KEEL_PLUGIN)
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter)
  set(found ${KEEL_TORCH})
  if(NOT found)
    string(CONCAT describe "import torch, torch.utils.cpp_extension as build; print(torch.__version__, "
           "torch.version.cuda, build.library_paths()[0], *build.include_paths(), sep=';')")
    execute_process(
      COMMAND ${CMAKE_COMMAND} -E env TORCH_DEVICE_BACKEND_AUTOLOAD=0 ${Python_EXECUTABLE} -c "${describe}"
      OUTPUT_VARIABLE found ERROR_VARIABLE problem RESULT_VARIABLE failed
      OUTPUT_STRIP_TRAILING_WHITESPACE)
    if(failed)
      message(FATAL_ERROR "${Python_EXECUTABLE} cannot import PyTorch. Install it (pip install "
                          "torch), or give -DPython_EXECUTABLE= a Python that has it.\n${problem}")
    endif()
  endif()
  list(POP_FRONT found KEEL_TORCH_VERSION KEEL_TORCH_CUDA KEEL_TORCH_LIBRARIES)
  set(KEEL_TORCH_INCLUDES ${found})
  if(KEEL_TORCH_VERSION VERSION_LESS 2.11)
    message(FATAL_ERROR "Keel needs PyTorch 2.11 or later, and found ${KEEL_TORCH_VERSION}. "
                        "Run: pip install torch==2.11.0")
  endif()
endif()

if(NOT KEEL_CUDA MATCHES "^(AUTO|ON|OFF|1|0|TRUE|FALSE|YES|NO)$")
  message(FATAL_ERROR "KEEL_CUDA=${KEEL_CUDA} is not a choice. Choose ON, OFF or AUTO.")
elseif(NOT KEEL_CUDA STREQUAL "AUTO")
  set(KEEL_WITH_CUDA ${KEEL_CUDA})
elseif(KEEL_PLUGIN AND NOT KEEL_TORCH_CUDA STREQUAL "None")
  set(KEEL_WITH_CUDA ON)
else()
  set(KEEL_WITH_CUDA OFF)
endif()

if(KEEL_WITH_CUDA)
  if(KEEL_TORCH_CUDA STREQUAL "None")
    message(FATAL_ERROR "KEEL_CUDA is on, but PyTorch ${KEEL_TORCH_VERSION} has no CUDA. "
                        "Install a CUDA build of PyTorch, or leave KEEL_CUDA unset.")
  endif()
  include(${CMAKE_CURRENT_LIST_DIR}/Cuda.cmake)
endif()

# Finds CUDA's headers and libraries: in CUDA_HOME, or else in pip's packages if those are complete,
# or else in the system's toolkit. Sets KEEL_CUDA_VERSION, KEEL_CUDART, KEEL_CUFFT and KEEL_NVRTC.
string(REGEX MATCH "^[0-9]+" wanted "${KEEL_TORCH_CUDA}")

# Sets `result` to every match of `pattern` in NVIDIA's packages.
function(keel_find_in_pip result pattern)
  set(matches)
  foreach(folder IN LISTS KEEL_PIP_FOLDERS ITEMS "${KEEL_TORCH_LIBRARIES}/../..")
    # CUDA 13 has one folder, and CUDA 12 one for each package.
    if(wanted EQUAL 12)
      file(GLOB here "${folder}/nvidia/*/${pattern}")
      list(FILTER here EXCLUDE REGEX "/nvidia/cu[0-9]+/")
    else()
      file(GLOB here "${folder}/nvidia/cu${wanted}/${pattern}")
    endif()
    list(APPEND matches ${here})
  endforeach()
  set(${result} ${matches} PARENT_SCOPE)
endfunction()

keel_find_in_pip(pip_crt include/crt)
keel_find_in_pip(KEEL_CUDART lib/libcudart.so.*)
keel_find_in_pip(KEEL_CUFFT lib/libcufft.so.*)
keel_find_in_pip(KEEL_NVRTC lib/libnvrtc.so.*)
if(NOT CUDAToolkit_ROOT)
  set(CUDAToolkit_ROOT "$ENV{CUDA_HOME}")
endif()

if(NOT CUDAToolkit_ROOT AND pip_crt AND KEEL_CUDART AND KEEL_CUFFT AND KEEL_NVRTC)
  keel_find_in_pip(includes include)
  foreach(library KEEL_CUDART KEEL_CUFFT KEEL_NVRTC)
    list(GET ${library} 0 ${library})
  endforeach()
  set(KEEL_CUDA_VERSION ${KEEL_TORCH_CUDA})
else()
  find_package(CUDAToolkit QUIET)
  string(CONCAT remedy "Install the CUDA ${wanted} toolkit with cuFFT and NVRTC (NVIDIA's package "
         "cuda-toolkit) and set CUDA_HOME to it, or set KEEL_CUDA=OFF to build for the CPU only.")
  if(NOT CUDAToolkit_FOUND OR NOT TARGET CUDA::cufft OR NOT TARGET CUDA::nvrtc)
    message(FATAL_ERROR "No CUDA toolkit was found. ${remedy}")
  elseif(KEEL_PLUGIN AND NOT CUDAToolkit_VERSION_MAJOR EQUAL wanted)
    message(FATAL_ERROR "PyTorch uses CUDA ${KEEL_TORCH_CUDA}, but the toolkit that was found is "
                        "${CUDAToolkit_VERSION}. ${remedy}")
  endif()
  set(includes ${CUDAToolkit_INCLUDE_DIRS})
  # The files themselves: CMake's targets for them would also link libcuda.
  set(KEEL_CUDART ${CUDA_cudart_LIBRARY})
  set(KEEL_CUFFT ${CUDA_cufft_LIBRARY})
  set(KEEL_NVRTC ${CUDA_nvrtc_LIBRARY})
  set(KEEL_CUDA_VERSION ${CUDAToolkit_VERSION})
endif()

add_library(keel_cuda_headers INTERFACE)
target_include_directories(keel_cuda_headers SYSTEM INTERFACE ${includes})

# Sets `architectures`, such as 80;90, as PyTorch's extensions do: from TORCH_CUDA_ARCH_LIST, or else
# from this machine's GPUs, or else to one for each generation from Turing on.
set(wanted "$ENV{TORCH_CUDA_ARCH_LIST}")
if(NOT wanted MATCHES "[0-9]")
  execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
                  OUTPUT_VARIABLE wanted ERROR_QUIET)
endif()
string(REGEX MATCHALL "[0-9]+\\.[0-9]" versions "${wanted}")
set(architectures)
foreach(version IN LISTS versions)
  if(version VERSION_GREATER_EQUAL 8.0)
    # Machine code for X.0 runs on every X.Y.
    string(REGEX REPLACE "\\..*" "0" architecture ${version})
  else()
    string(REPLACE "." "" architecture ${version})
  endif()
  # CUDA 13 compiles for nothing older.
  if(architecture GREATER_EQUAL 75)
    list(APPEND architectures ${architecture})
  endif()
endforeach()
list(REMOVE_DUPLICATES architectures)
if(NOT architectures)
  set(architectures 75 80 90 100 120)
endif()
message(STATUS "Keel's kernels are prebuilt for: ${architectures}")

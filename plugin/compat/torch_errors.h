#pragma once

#include <c10/util/Exception.h>

#include "runtime/errors.h"

namespace keel {

/// Calls `action`, and raises Keel's errors as the exceptions that PyTorch has for them.
template <typename Action>
decltype(auto) with_torch_errors(const Action& action) {
  try {
    return action();
  } catch (const OutOfMemory& error) {
    C10_THROW_ERROR(OutOfMemoryError, error.what());
  } catch (const CudaError& error) {
    // The driver and the runtime number their errors alike.
    throw c10::AcceleratorError({__func__, __FILE__, __LINE__}, error.code(), error.what());
  }
}

}  // namespace keel

#pragma once

#include <cstddef>
#include <string>

namespace keel {

/// One of PyTorch's IPC reference counters (torch/csrc/CudaIPCTypes.cpp). PyTorch sets one to 1
/// each time that it shares a tensor, and the consumer lowers it when it drops that tensor.
struct IpcCounter {
  std::string file;  ///< The name of a POSIX shared memory object.
  std::size_t index = 0;

  /// False also if the counter cannot be read.
  bool is_released() const;
  /// Lowers it, as a consumer does. Does nothing if its producer has gone.
  void release() const;
};

}  // namespace keel

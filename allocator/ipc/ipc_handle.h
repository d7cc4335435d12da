// What processes say to each other about shared memory.
#pragma once

#include <sys/types.h>

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace keel {

/// Names a run of one process's pages.
///
/// Its bytes are those that PyTorch's allocator writes for an expandable segment
/// (`ExpandableSegment::share` in c10/cuda/CUDACachingAllocator.cpp), so that a process without
/// Keel can open it with pidfd_getfd. PyTorch ignores what follows them: the socket and the secret
/// with which Keel fetches the same pages without any privilege.
struct IpcHandle {
  /// Of `socket` and of `secret`.
  static constexpr std::size_t kNameSize = 32;

  static bool is_keels(std::string_view bytes);
  /// @throws InvalidArgument if the bytes are damaged.
  static IpcHandle parse(std::string_view bytes);
  std::string to_bytes() const;

  int version = 0;  ///< Of PyTorch's format: 2, or 3 from PyTorch 2.13.
  pid_t pid = 0;
  std::size_t page_size = 0;
  std::vector<int> descriptors;  ///< For each page, its number in the producer, or -1.
  std::string socket;
  std::string secret;
};

/// PyTorch's bytes for a `cudaMalloc` segment that has this `cudaIpcMemHandle_t`.
std::string cuda_malloc_ipc_handle(std::string_view cuda_handle);

/// What a consumer under Keel tells the producer. The handle's secret follows this character.
enum class IpcNotice : char {
  mapping = 'm',  ///< Sent before the pages are requested.
  unmapped = 'u',
  tensor_opened = '+',
  tensor_closed = '-',
};

}  // namespace keel

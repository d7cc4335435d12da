#pragma once

#include <filesystem>

namespace keel {

/// Switches for those who work on kernels. They act on every kernel that is loaded, whether it is
/// compiled or found in the disk cache, and change nothing in it.
struct JitOptions {
  /// If not empty, each kernel's generated source and its cubin are written there.
  std::filesystem::path dump_folder;
  /// Prints each kernel's registers and spills to standard error.
  bool report_resources = false;
};

}  // namespace keel

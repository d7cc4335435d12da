#pragma once

namespace keel {

/// Throws unless the PyTorch in this process is the one whose headers Keel was compiled with.
///
/// Under another, any of PyTorch's functions may be null (see cmake/weaken_imports.py) or take
/// other types. So nothing that runs as the library loads may call one before this has passed.
void check_torch_build();

}  // namespace keel

#pragma once

namespace keel {

/// Gives PyTorch all of torch.ops.keel. Throws if another copy of the library has.
///
/// No operator registers itself with TORCH_LIBRARY as the library loads, since the PyTorch that it
/// would call has not been checked by then.
void register_operators();

}  // namespace keel

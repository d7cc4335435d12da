#pragma once

namespace keel {

/// Gives PyTorch all of torch.ops.keel. Throws if another copy of the library has.
void register_operators();

}  // namespace keel

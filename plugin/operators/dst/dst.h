#pragma once

namespace torch {
class Library;
}

namespace keel {

/// Defines `dst` and `idst`, and the primitive under them.
void define_dst_operators(torch::Library& library);

}  // namespace keel

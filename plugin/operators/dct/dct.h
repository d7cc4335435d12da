#pragma once

namespace torch {
class Library;
}

namespace keel {

/// Defines `dct`, `idct`, `dctn` and `idctn`, and the primitive under them.
void define_dct_operators(torch::Library& library);

}  // namespace keel

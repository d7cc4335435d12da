#pragma once

namespace torch {
class Library;
}

namespace keel {

/// Defines `fftconv`, and the primitive under it.
void define_conv_operators(torch::Library& library);

}  // namespace keel

#pragma once

namespace torch {
class Library;
}

namespace keel {

/// keel::stft, which is torch.stft with any leading dimensions.
void define_stft(torch::Library& library);

}  // namespace keel

"""Batch inference that runs out of GPU memory through fragmentation.

It runs a language model's head over batches sorted by length, and keeps each batch's features.
Its tensors never add up to its 4 GiB. But PyTorch's caching allocator places the second batch's
features in the segment that the first batch's logits have left. That segment can then never be
released, and the rest of it is too small for the logits of any longer batch.
"""

import sys

import torch
from torch import Tensor, nn

MEMORY_LIMIT = 4 * 2**30
VOCABULARY, WIDTH, BATCH = 32768, 1024, 32
LENGTHS = (384, 512, 640, 768)


@torch.no_grad()
def predict(device: str) -> list[tuple[Tensor, Tensor]]:
    """Returns the features and the predicted tokens of each batch."""
    with torch.device(device):
        encoder = nn.Sequential(nn.Embedding(VOCABULARY, WIDTH), nn.Linear(WIDTH, WIDTH), nn.GELU())
        head = nn.Linear(WIDTH, VOCABULARY, bias=False)
    results = []
    for length in LENGTHS:
        features = encoder(torch.randint(VOCABULARY, (BATCH, length), device=device))
        results.append((features, head(features).argmax(-1)))
    return results


def main() -> None:
    if not torch.cuda.is_available():
        sys.exit("This job needs a CUDA GPU.")
    # The limit makes a GPU of any size behave like a small one.
    total = torch.cuda.get_device_properties(0).total_memory
    torch.cuda.set_per_process_memory_fraction(min(MEMORY_LIMIT / total, 1.0))
    results = predict("cuda")
    peak = torch.cuda.max_memory_allocated() / 2**30
    print(f"Finished {len(results)} batches, with at most {peak:.2f} GiB in tensors.")


if __name__ == "__main__":
    main()

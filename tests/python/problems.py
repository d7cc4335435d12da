"""Transforms for Hypothesis to draw."""

import torch
from hypothesis import strategies as st

from support import takes_real

NORMS = (None, "backward", "forward", "ortho")
PRECISIONS = (torch.float32, torch.float32, torch.float64, torch.float16, torch.bfloat16)


@st.composite
def problems(draw, family, device, precisions=PRECISIONS):
    """A strided view, and the arguments of a transform over any of its dimensions."""
    rank = draw(st.integers(1, 5))
    sizes = st.sampled_from([1, 2, 3, 4, 5, 8] if rank > 3 else [1, 2, 5, 8, 9, 16, 17, 32, 37])
    shape = draw(st.lists(sizes, min_size=rank, max_size=rank))
    steps = draw(st.lists(st.sampled_from([1, 1, 1, 2]), min_size=rank, max_size=rank))
    dims = draw(st.permutations(range(-rank, 0)))[: draw(st.integers(1, rank))]
    dtype = draw(st.sampled_from(precisions))
    if not takes_real(family) and dtype != torch.bfloat16 and draw(st.integers(0, 3)):
        dtype = dtype.to_complex()

    offset = draw(st.integers(0, 1))
    whole = torch.Size(size * step for size, step in zip(shape, steps, strict=True))
    base = torch.randn(offset + whole.numel(), dtype=dtype, device=device)[offset:].view(whole)
    data = base[tuple(slice(None, None, step) for step in steps)]
    data = data.permute(draw(st.permutations(range(rank))))
    lengths = [draw(st.just(data.shape[dim]) | sizes) for dim in dims]
    return data, {"s": lengths, "dim": dims, "norm": draw(st.sampled_from(NORMS))}

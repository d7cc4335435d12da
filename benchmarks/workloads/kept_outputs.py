"""Loops of small and large models, in which tensors last from one step into the next."""

import random
from collections.abc import Iterator
from itertools import pairwise

import torch
from torch import nn

Model = tuple[nn.Module, tuple[int, ...]]  # With the shape of its input.
DEVICE = "cuda"


def mlp(draw: random.Random) -> Model:
    widths = draw.choices((512, 1000, 2048, 3000, 4096), k=draw.randint(3, 12))
    layers = (nn.Sequential(nn.Linear(*pair), nn.GELU()) for pair in pairwise(widths))
    return nn.Sequential(*layers), (draw.choice((1000, 4096, 6000, 16384)), widths[0])


def transformer(draw: random.Random) -> Model:
    width = draw.choice((256, 512, 1024))
    layers = [
        nn.TransformerEncoderLayer(width, 8, 4 * width, batch_first=True)
        for _ in range(draw.randint(1, 6))
    ]
    head = nn.Linear(width, draw.choice((width, 5000, 32000)))
    return nn.Sequential(*layers, head), (draw.choice((4, 8, 24)), draw.randint(128, 1024), width)


def convnet(draw: random.Random) -> Model:
    widths = [32 << stage for stage in range(draw.randint(3, 5))]
    stages = (
        nn.Sequential(nn.Conv2d(a, b, 3, 2, 1), nn.BatchNorm2d(b), nn.ReLU())
        for a, b in pairwise(widths)
    )
    return nn.Sequential(*stages), (draw.choice((16, 50, 128)), widths[0], 160, 160)


MODELS = (mlp, transformer, convnet)
# Inference, without and with a graph; and training, by when the gradients are freed.
MODES = ("no_grad", "graph", "before_forward", "before_backward", "after_step")


def steps(seed: int) -> Iterator[None]:
    """Pauses after each step. Consecutive seeds go through every model in every mode."""
    draw, mode = random.Random(seed), MODES[seed % len(MODES)]
    with torch.device(DEVICE):
        model, shape = MODELS[seed % len(MODELS)](draw)
    nn.Module.to(model, torch.bfloat16)
    optimizer = draw.choice((torch.optim.SGD, torch.optim.AdamW))(model.parameters(), lr=1e-5)

    def zero_grad(moment: str) -> None:
        if mode == moment:
            optimizer.zero_grad()

    while True:
        batch = torch.randn(shape, dtype=torch.bfloat16, device=DEVICE)
        zero_grad("before_forward")
        with torch.set_grad_enabled(mode != "no_grad"):
            output = model(batch)
        if mode not in ("no_grad", "graph"):
            loss = output.square().mean()
            zero_grad("before_backward")
            loss.backward()
            optimizer.step()
            zero_grad("after_step")
        yield

"""ConvNeXt-T trained on images of varying size, which a second stream fetches ahead."""

import random

import torch
from torch import Tensor
from transformers import ConvNextConfig, ConvNextForImageClassification

SIZES = (160, 192, 224, 256, 288)
CLASSES = 1000
BATCH = 64
STEPS = 25


class Workload:
    def __init__(self) -> None:
        # With the usual layer scale of 1e-6, a wrong value in a block would not reach the loss.
        config = ConvNextConfig(num_labels=CLASSES, layer_scale_init_value=0.1)
        with torch.device("cuda"):
            self.model = ConvNextForImageClassification(config).train()
        self.optimizer = torch.optim.AdamW(self.model.parameters(), lr=1e-4)
        self.prefetch_stream = torch.cuda.Stream()
        batches = [
            (
                torch.randint(256, (BATCH, size, size, 3), dtype=torch.uint8).pin_memory(),
                torch.randint(CLASSES, (BATCH,)).pin_memory(),
            )
            for size in SIZES
        ]
        self.batches = [batches[step % len(batches)] for step in range(STEPS)]
        random.Random(0).shuffle(self.batches)

    def fetch(self, step: int) -> tuple[Tensor, Tensor]:
        with torch.cuda.stream(self.prefetch_stream):
            images, labels = (part.to("cuda", non_blocking=True) for part in self.batches[step])
            return images.permute(0, 3, 1, 2).float().div_(127.5).sub_(1), labels

    def run(self) -> list[float]:
        """Train on every batch, and return the losses."""
        stream, losses = torch.cuda.current_stream(), []
        ahead = self.fetch(0)
        for step in range(len(self.batches)):
            stream.wait_stream(self.prefetch_stream)
            images, labels = ahead
            images.record_stream(stream)
            labels.record_stream(stream)
            if step + 1 < len(self.batches):
                ahead = self.fetch(step + 1)
            with torch.autocast("cuda", torch.bfloat16):
                logits = self.model(pixel_values=images).logits
                loss = torch.nn.functional.cross_entropy(logits, labels)
            loss.backward()
            self.optimizer.step()
            self.optimizer.zero_grad()
            losses.append(loss.detach())
        return torch.stack(losses).tolist()

"""An ordinary Hugging Face fine-tuning loop. Run by itself, it prints its figures."""

import argparse
import json
import os
import random

import torch
from transformers import LlamaConfig, LlamaForCausalLM


class Workload:
    def __init__(self, layers: int = 8, steps: int = 30) -> None:
        config = LlamaConfig(
            vocab_size=32000,
            hidden_size=1024,
            intermediate_size=2816,
            num_hidden_layers=layers,
            num_attention_heads=16,
            num_key_value_heads=8,
            use_cache=False,
        )
        with torch.device("cuda"):
            self.model = LlamaForCausalLM(config).train()
        self.optimizer = torch.optim.AdamW(self.model.parameters(), lr=1e-4)
        lengths = random.Random(0)
        self.batches = [torch.randint(1000, (8, lengths.randint(128, 1024))) for _ in range(steps)]

    def run(self) -> list[float]:
        """Train on every batch, and return the losses."""
        losses = []
        for batch in self.batches:
            tokens = batch.to("cuda")
            with torch.autocast("cuda", torch.bfloat16):
                loss = self.model(input_ids=tokens, labels=tokens).loss
            loss.backward()
            self.optimizer.step()
            self.optimizer.zero_grad()
            losses.append(loss.item())
        return losses


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", type=int, default=8)
    parser.add_argument("--steps", type=int, default=30)
    arguments = parser.parse_args()

    os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
    torch.use_deterministic_algorithms(True)
    torch.manual_seed(0)
    losses = Workload(arguments.layers, arguments.steps).run()
    figures = {
        "backend": torch.cuda.get_allocator_backend(),
        "losses": losses,
        "peak": torch.cuda.memory_stats()["requested_bytes.all.peak"],
        "reserved": torch.cuda.max_memory_reserved(),
    }
    print(json.dumps(figures))


if __name__ == "__main__":
    main()

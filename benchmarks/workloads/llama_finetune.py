"""An ordinary Hugging Face fine-tuning loop that knows nothing of Keel. It prints its figures."""

import argparse
import json
import os
import random
import time

import torch
from transformers import LlamaConfig, LlamaForCausalLM


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", type=int, default=8)
    parser.add_argument("--steps", type=int, default=30)
    arguments = parser.parse_args()

    os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
    torch.use_deterministic_algorithms(True)
    torch.manual_seed(0)
    lengths = random.Random(0)
    free_at_start, _ = torch.cuda.mem_get_info()

    config = LlamaConfig(
        vocab_size=32000,
        hidden_size=1024,
        intermediate_size=2816,
        num_hidden_layers=arguments.layers,
        num_attention_heads=16,
        num_key_value_heads=8,
        use_cache=False,
    )
    with torch.device("cuda"):
        model = LlamaForCausalLM(config).train()
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)

    losses, least_free = [], free_at_start
    began = time.perf_counter()
    for _ in range(arguments.steps):
        tokens = torch.randint(1000, (8, lengths.randint(128, 1024))).cuda()
        with torch.autocast("cuda", torch.bfloat16):
            loss = model(input_ids=tokens, labels=tokens).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
        least_free = min(least_free, torch.cuda.mem_get_info()[0])

    figures = {
        "backend": torch.cuda.get_allocator_backend(),
        "losses": losses,
        "seconds": time.perf_counter() - began,
        "peak": torch.cuda.memory_stats()["requested_bytes.all.peak"],
        "reserved": torch.cuda.max_memory_reserved(),
        "taken_from_card": free_at_start - least_free,
    }
    print(json.dumps(figures))


if __name__ == "__main__":
    main()

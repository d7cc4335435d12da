"""Loops whose time depends on the allocator. Each function prepares one."""

import random
from collections.abc import Callable
from functools import partial

import torch
from transformers import LlamaConfig, LlamaForCausalLM

MIB = 2**20
DEVICE = "cuda"
Loop = Callable[[], object]


def llama(layers: int) -> LlamaForCausalLM:
    config = LlamaConfig(
        vocab_size=8000,
        hidden_size=1024,
        intermediate_size=2816,
        num_hidden_layers=layers,
        num_attention_heads=8,
        num_key_value_heads=8,
    )
    with torch.device(DEVICE):
        model = LlamaForCausalLM(config)
    torch.nn.Module.to(model, torch.bfloat16)
    return model


def checkpoint_load() -> Loop:
    """The 13 GiB of a seven-billion-parameter model's matrices, from an empty cache."""

    def load() -> object:
        torch.cuda.empty_cache()
        shapes = [(4096, 4096)] * 4 + [(11008, 4096)] * 3
        return [torch.empty(shape, dtype=torch.bfloat16, device=DEVICE) for shape in shapes * 34]

    return load


def kv_cache(batch: int, prompt: int) -> Loop:
    """48 tensors that `torch.cat` replaces by longer ones at each of 80 tokens."""

    def decode() -> None:
        token = torch.zeros(batch, 16, 1, 64, dtype=torch.bfloat16, device=DEVICE)
        caches = [token.repeat(1, 1, prompt, 1) for _ in range(48)]
        for _ in range(80):
            for index in range(len(caches)):
                caches[index] = torch.cat([caches[index], token], dim=2)

    return decode


def generate(batch: int = 24, prompt: int = 768, tokens: int = 64) -> Loop:
    """Hugging Face's `generate` with its default cache, which grows."""
    model = llama(layers=12).eval()
    prompts = torch.randint(3, 8000, (batch, prompt), device=DEVICE)
    return partial(
        model.generate,
        prompts,
        attention_mask=torch.ones_like(prompts),
        min_new_tokens=tokens,
        max_new_tokens=tokens,
        do_sample=False,
        pad_token_id=0,
    )


def training(*, empties_cache: bool, batch: int = 8, mean_length: int = 800) -> Loop:
    """Ten steps at new lengths in each run. They come in pairs, so that the sum is the same."""
    model, lengths = llama(layers=4), random.Random(0)

    def train() -> None:
        for _ in range(5):
            extra = lengths.randrange(mean_length // 2)
            for length in (mean_length + extra, mean_length - extra):
                tokens = torch.randint(8000, (batch, length), device=DEVICE)
                model(input_ids=tokens, labels=tokens, use_cache=False).loss.backward()
                model.zero_grad()
                if empties_cache:
                    torch.cuda.empty_cache()

    return train


def pinning() -> Loop:
    """Batches of five sizes, each pinned and copied to the GPU."""
    batches = [torch.ones(n * MIB, dtype=torch.uint8) for n in (2, 11, 29, 50, 90)]

    def copy() -> None:
        for batch in batches * 6:
            batch.pin_memory().to(DEVICE, non_blocking=True)
            torch.cuda.synchronize()

    return copy


LOOPS: dict[str, Callable[[], Loop]] = {
    "checkpoint-load": checkpoint_load,
    "small-kv-cache": partial(kv_cache, batch=2, prompt=200),
    "large-kv-cache": partial(kv_cache, batch=24, prompt=900),
    "generate": generate,
    "varying-lengths": partial(training, empties_cache=False),
    "empty-cache-each-step": partial(training, empties_cache=True),
    "pinning": pinning,
}

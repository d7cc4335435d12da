"""Trains a small Hugging Face Llama under DDP or FSDP2. It knows nothing of Keel.

KEEL_ALLOCATOR=paged torchrun --nproc-per-node gpu examples/train_llama.py [--fsdp]
"""

import argparse
import os

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from transformers import LlamaConfig, LlamaForCausalLM

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--fsdp", action="store_true", help="shard the model, in place of DDP")
parser.add_argument("--cpu", action="store_true", help="run on CPU ranks")
args = parser.parse_args()

device = torch.device("cpu" if args.cpu else f"cuda:{os.environ['LOCAL_RANK']}")
if not args.cpu:
    torch.cuda.set_device(device)
dist.init_process_group("gloo" if args.cpu else "nccl", device_id=None if args.cpu else device)

torch.manual_seed(0)
config = LlamaConfig(
    vocab_size=1000, hidden_size=256, intermediate_size=512, num_hidden_layers=2, use_cache=False
)
model = LlamaForCausalLM(config).to(device)
if args.fsdp:
    mesh = init_device_mesh(device.type, (dist.get_world_size(),))
    for module in (*model.model.layers, model):
        fully_shard(module, mesh=mesh)
else:
    model = torch.nn.parallel.DistributedDataParallel(model)
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)

torch.manual_seed(1 + dist.get_rank())
if not args.cpu:
    print(f"rank {dist.get_rank()} uses the {torch.cuda.get_allocator_backend()} allocator")
for step, length in enumerate((64, 128, 96)):
    tokens = torch.randint(100, (4, length)).to(device)
    loss = model(input_ids=tokens, labels=tokens).loss
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    if dist.get_rank() == 0:
        print(f"step {step}: loss {loss.item():.3f}")

# Without this handle, gloo's threads can abort the process by freeing a tensor as Python exits.
if barrier := dist.barrier(async_op=True):
    barrier.wait()
dist.destroy_process_group()

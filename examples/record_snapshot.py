"""Record a job's allocations on a GPU, to replay them on any machine.

python examples/record_snapshot.py job.pickle
python -m torch_keel replay job.pickle --limit 2GiB --plot job.png
"""

import argparse
import sys

import torch

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("snapshot", help="the file to write")
path = parser.parse_args().snapshot
if not torch.cuda.is_available():
    sys.exit("Recording needs a GPU.")

layers = [torch.nn.Linear(2048, 2048, device="cuda") for _ in range(8)]
model = torch.nn.Sequential(*layers)
optimizer = torch.optim.AdamW(model.parameters())

# It may start at any time. Without stacks the file is small, and replay needs none.
torch.cuda.memory._record_memory_history(context=None)
for batch in (3000, 9000, 5000, 12000, 7000, 14000):
    model(torch.randn(batch, 2048, device="cuda")).square().mean().backward()
    optimizer.step()
    optimizer.zero_grad()
torch.cuda.memory._dump_snapshot(path)

stats = torch.cuda.memory_stats()
print(f"peak {stats['requested_bytes.all.peak']}, reserved {stats['reserved_bytes.all.peak']}")

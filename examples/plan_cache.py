"""Look into the FFT plan cache, and steer it.

python examples/plan_cache.py
"""

import sys

import torch

from torch_keel import fft

if not torch.cuda.is_available():
    sys.exit("This example needs a GPU.")

cache = fft.get_plan_cache()
cache.set_size(3)
for length in (1000, 1024, 10007, 1000):
    fft.rfft(torch.randn(8, length, device="cuda"))
fft.fft2(torch.randn(8, 60, 60, device="cuda"))
cache.show_info()

key, largest = max(cache, key=lambda item: item[1].memsize)
print(f"The largest is a {type(largest.plan).__name__} of {largest.memsize} bytes.")
del cache[key]
print(f"Without it, {len(cache)} plans keep {cache.get_curr_memsize()} bytes.")

"""A kernel that writes one element too many, and still gives the right answer.

KEEL_ALLOCATOR=guard python examples/out_of_bounds.py
"""

import torch

SOURCE = """
extern "C" __global__ void fill_ramp(float* out, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i <= n) out[i] = i;  // The bug: this should be i < n.
}
"""

torch.cuda.memory._record_memory_history(stacks="python")  # For the report's stack trace.
fill_ramp = torch.cuda._compile_kernel(SOURCE, "fill_ramp")

ramp = torch.empty(1000, device="cuda")
fill_ramp(grid=(4, 1, 1), block=(256, 1, 1), args=[ramp, len(ramp)])
total = ramp.sum().item()
del ramp
print("The sum is", total)

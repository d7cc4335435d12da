"""What makes a workload give the same bits under every allocator."""

import os

import torch


def make_repeatable() -> None:
    os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
    torch.use_deterministic_algorithms(True)
    # It would build a plan for every new shape.
    torch.backends.cuda.enable_cudnn_sdp(False)
    torch.manual_seed(0)

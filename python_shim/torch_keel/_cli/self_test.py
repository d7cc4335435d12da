"""A quick trial of each part, which the doctor runs in a process of its own."""

import torch

import torch_keel
from torch_keel import fft, memory


def _transform(data: torch.Tensor) -> None:
    expected = torch.fft.rfft(data.cpu().double()).cfloat()
    torch.testing.assert_close(fft.rfft(data).cpu(), expected, rtol=0, atol=1e-3)


def _sleep_under_a_graph(data: torch.Tensor) -> None:
    graph, expected = torch.cuda.CUDAGraph(), 2 * data.cpu()
    with torch.cuda.graph(graph):
        data.mul_(2)
    memory.sleep()
    memory.wake(release_host=True)
    graph.replay()
    torch.testing.assert_close(data.cpu(), expected, rtol=0, atol=0)


def main() -> None:
    """Print each part's name before it is tried."""
    data = torch.randn(64, 1024)
    print("a transform on the CPU", flush=True)
    _transform(data)
    if not (torch_keel.status()["cuda"] and torch.cuda.is_available()):
        return
    allocator = torch_keel.status()["allocator"]
    print(f"memory from the {allocator} allocator", flush=True)
    data = data.cuda()
    print("a transform on the GPU", flush=True)
    _transform(data)
    print("a callback", flush=True)
    torch_keel.events.after(lambda: None).result()
    segments = torch.cuda.memory_snapshot() if allocator == "paged" else []
    if segments and all(segment["is_expandable"] for segment in segments):
        print("sleep and wake", flush=True)
        _sleep_under_a_graph(data)


if __name__ == "__main__":
    main()

"""A threaded inference server: each worker has a device and a stream, and none waits for the GPU.

KEEL_ALLOCATOR=paged python examples/inference_server.py
"""

import asyncio
import copy
import sys
from concurrent.futures import ThreadPoolExecutor

import torch
from torch import Tensor, nn

from torch_keel import devices, events, fft

LENGTH = 1024
CLASSES = 10


class Server:
    def __init__(self, model: nn.Module) -> None:
        self._models = [copy.deepcopy(model).cuda(index) for index in devices.ids()]
        for index in devices.ids():
            torch.cuda.synchronize(index)
        self._workers = ThreadPoolExecutor(4 * devices.count(), initializer=devices.bind_thread)

    async def classify(self, clips: Tensor) -> list[int]:
        loop = asyncio.get_running_loop()
        labels, stream = await loop.run_in_executor(self._workers, self._launch, clips)
        await events.done(stream)
        return labels.tolist()

    def _launch(self, clips: Tensor) -> tuple[Tensor, torch.cuda.Stream]:
        """Queue a request's work. Its result, on the host, is ready when the stream has done."""
        with devices.launch_context() as context, torch.inference_mode():
            on_gpu = clips.pin_memory().to(context.device, non_blocking=True)
            scores = self._models[context.device.index](fft.rfft(on_gpu).abs())
            return scores.argmax(-1).to("cpu", non_blocking=True), context.stream


async def main() -> None:
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(LENGTH // 2 + 1, 256), nn.ReLU(), nn.Linear(256, CLASSES))
    requests = [torch.randn(1 + index % 16, LENGTH) for index in range(64)]
    for index in devices.ids():
        print(devices.describe(index))

    server = Server(model)
    answers = await asyncio.gather(*map(server.classify, requests))
    expected = [model(torch.fft.rfft(clips).abs()).argmax(-1).tolist() for clips in requests]
    agreeing = sum(got == want for got, want in zip(answers, expected, strict=True))
    print(f"{agreeing} of {len(requests)} answers agree with the CPU's.")
    print("events:", events.stats())


if __name__ == "__main__":
    if devices.count() == 0:
        sys.exit("This example needs a GPU.")
    asyncio.run(main())

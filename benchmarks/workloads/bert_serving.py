"""BERT-base serving requests of varying shape on four streams.

In float32 a request takes the GPU longer than it takes the host to launch, and the host waits only
for a stream's previous request. So the streams overlap.
"""

import random

import torch
from transformers import BertConfig, BertModel

REQUESTS = 32


class Workload:
    def __init__(self) -> None:
        config = BertConfig()
        with torch.device("cuda"):
            self.model = BertModel(config).eval()
        self.streams = [torch.cuda.Stream() for _ in range(4)]
        for stream in self.streams:
            stream.wait_stream(torch.cuda.current_stream())
        draw = random.Random(0)
        shapes = [(draw.randint(16, 64), draw.randint(128, 512)) for _ in range(REQUESTS)]
        self.requests = [torch.randint(config.vocab_size, shape).pin_memory() for shape in shapes]
        self.streams_busy = 0.0

    def run(self) -> list[float]:
        """Serve every request, and return the sum of each one's output."""
        sums, busy = [], 0
        for index, request in enumerate(self.requests):
            stream = self.streams[index % len(self.streams)]
            stream.synchronize()
            with torch.cuda.stream(stream), torch.inference_mode():
                tokens = request.to("cuda", non_blocking=True)
                sums.append(self.model(input_ids=tokens).last_hidden_state.sum())
            busy += sum(not stream.query() for stream in self.streams)
        torch.cuda.synchronize()
        self.streams_busy = busy / len(self.requests)
        return torch.stack(sums).tolist()

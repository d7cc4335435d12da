"""Eight threads and streams that write and verify patterns under a tight limit."""

import contextlib
import random
from collections import Counter, deque
from concurrent.futures import ThreadPoolExecutor

import torch

from scenarios.registry import scenario
from scenarios.tools import MIB, block, limit_to, stat

THREADS = 8


class Worker:
    """Writes a ramp plus a salt, which differs between any two places and any two blocks.

    Verifying allocates nothing, so it cannot run out, and it never waits for the GPU.
    """

    def __init__(self, number, ramp, handed_over):
        self.number, self.ramp, self.handed_over = number, ramp, handed_over
        self.random, self.stream = random.Random(number), torch.cuda.Stream()
        self.wrong_bits = torch.zeros_like(ramp)
        self.live, self.counts = [], Counter()

    def write(self):
        words = self.random.randint(1, len(self.ramp) >> self.random.choice([0, 0, 2, 6]))
        salt = self.random.getrandbits(30)
        tensor = self.ramp.new_empty(words)
        self.live.append((torch.add(self.ramp[:words], salt, out=tensor), salt))

    def verify(self, tensor, salt):
        words = len(tensor)
        self.wrong_bits[:words].bitwise_or_(tensor.sub_(self.ramp[:words]).sub_(salt))
        self.counts["verified"] += 1

    def retire_one(self):
        entry = self.live.pop(self.random.randrange(len(self.live)))
        if self.random.random() < 0.4:
            self.handed_over.append((*entry, self.stream.record_event()))
        else:
            self.verify(*entry)

    def take_over_one(self):
        with contextlib.suppress(IndexError):
            tensor, salt, written = self.handed_over.popleft()
            self.stream.wait_event(written)
            # Falling behind gives a block that is reused too early the time to be overwritten.
            torch.cuda._sleep(self.random.randrange(1, 2_000_000))
            self.verify(tensor, salt)
            tensor.record_stream(self.stream)
            self.counts["taken over"] += 1

    def run(self, steps, limit):
        with torch.cuda.stream(self.stream):
            for step in range(steps):
                self.take_over_one()
                crowded = len(self.live) >= 4
                try:
                    if step % 37 == self.number:
                        block(limit - MIB)
                    self.write()
                except torch.OutOfMemoryError:
                    self.counts["ran out"] += 1
                    crowded = True
                if crowded and self.live:
                    self.retire_one()
                if step % 53 == 20 + self.number:
                    torch.cuda.empty_cache()
            while self.live:
                self.verify(*self.live.pop())
            while self.handed_over:
                self.take_over_one()


def stress(steps, largest, room):
    ramp, handed_over = torch.arange(largest // 4, dtype=torch.int32, device="cuda"), deque()
    workers = [Worker(number, ramp, handed_over) for number in range(THREADS)]
    torch.cuda.synchronize()
    allocated, limit = torch.cuda.memory_allocated(), torch.cuda.memory_reserved() + room
    limit_to(limit)
    with ThreadPoolExecutor(THREADS) as threads:
        list(threads.map(lambda worker: worker.run(steps, limit), workers))
    torch.cuda.synchronize()

    assert [int(worker.wrong_bits.cpu().count_nonzero()) for worker in workers] == [0] * THREADS
    counts = sum((worker.counts for worker in workers), Counter())
    assert counts["verified"] + counts["ran out"] == THREADS * steps
    assert counts["verified"] > THREADS * steps / 4
    assert counts["taken over"] > 0
    assert stat("num_ooms") == counts["ran out"] >= THREADS
    assert torch.cuda.max_memory_reserved() <= limit
    assert stat("active_bytes.all.current") == allocated
    torch.cuda.empty_cache()
    assert torch.cuda.memory_reserved() == limit - room


@scenario(alone=True, every_strategy=True)
def eight_streams_keep_their_patterns_under_a_tight_limit():
    stress(steps=400, largest=48 * MIB, room=640 * MIB)

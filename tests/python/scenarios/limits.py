"""The memory fraction, and running out."""

import re

import pytest
import torch

from scenarios.registry import scenario
from scenarios.tools import GIB, MIB, block, filled, free_on_gpu, holds, limit_to, stat

UNITS = {"bytes": 1, "KiB": 2**10, "MiB": MIB, "GiB": GIB}
MESSAGE = (
    "CUDA out of memory. Tried to allocate <wanted>. GPU 0 has a total capacity of <capacity> of "
    "which <free> is free. Keel holds <held>: <live> in live blocks, <waiting> waiting on a "
    "stream, <kept> kept for graphs and pools and <cached> cached. FFT plans hold <plans>. CUDA's "
    "libraries and other processes use <others>. Keel is limited to <limit>."
)


def figures_in(message):
    pattern = re.sub(r"<\w+>", r"(?P\g<0>[0-9.]+ [a-zA-Z]+)", re.escape(MESSAGE))
    match = re.fullmatch(pattern + r"(?: The request was rounded up to .*)?", message)
    assert match, message
    pairs = {name: text.split() for name, text in match.groupdict().items()}
    return {name: float(number) * UNITS[unit] for name, (number, unit) in pairs.items()}


@scenario(alone=True, fallback=True)
def out_of_memory_is_recoverable():
    kept = filled(GIB, 7)
    seen = []
    torch._C._cuda_attach_out_of_memory_observer(lambda _, size, *__: seen.append(size))
    before = free_on_gpu()
    sizes = [before + 64 * MIB, 2**50, 2**63 - 1]
    for size in sizes:
        with pytest.raises(
            torch.OutOfMemoryError, match=r"^CUDA out of memory\. Tried to allocate"
        ) as raised:
            block(size)
        assert "limited to" not in str(raised.value)
    assert seen == sizes
    assert stat("num_ooms") == 3
    assert free_on_gpu() > before - 64 * MIB
    assert holds(block(before - 2 * GIB)[-MIB:].fill_(1), 1)
    assert holds(kept, 7)


@scenario(fallback=True, every_strategy=True)
def the_message_says_where_the_memory_is():
    limit_to(GIB)
    live, pool = block(512 * MIB), torch.cuda.MemPool()
    with torch.cuda.use_mem_pool(pool):
        block(64 * MIB)
    with pytest.raises(torch.OutOfMemoryError) as raised:
        block(600 * MIB)
    said = figures_in(str(raised.value))
    assert (said["wanted"], said["limit"]) == (600 * MIB, GIB)
    assert (said["live"], said["kept"]) == (live.numel(), 64 * MIB)
    assert said["waiting"] == said["cached"] == said["plans"] == 0
    assert said["held"] == torch.cuda.memory_reserved() == 576 * MIB
    capacity = pytest.approx(torch.cuda.mem_get_info()[1], abs=GIB / 50)
    assert said["capacity"] == capacity
    assert said["free"] + said["held"] + said["others"] == capacity


@scenario(fallback=True, every_strategy=True)
def memory_fraction_is_a_limit():
    assert torch.cuda.get_per_process_memory_fraction() == 1
    fraction = GIB / torch.cuda.mem_get_info()[1]
    torch.cuda.set_per_process_memory_fraction(fraction)
    assert torch.cuda.get_per_process_memory_fraction() == pytest.approx(fraction)
    kept = block(900 * MIB)
    with pytest.raises(torch.OutOfMemoryError, match="limited to"):
        block(200 * MIB)
    del kept
    kept = block(1000 * MIB)
    assert torch.cuda.max_memory_reserved() <= GIB
    torch.cuda.set_per_process_memory_fraction(1.0)
    assert holds(kept.new_ones(200 * MIB), 1)


@scenario(alone=True)
def plans_are_made_and_given_up_on_a_full_gpu():
    import torch_keel

    data = torch.randn(4, 20011, device="cuda")
    want = torch.fft.rfft(data.cpu())
    filler = []
    for size in (GIB, 16 * MIB, MIB):
        with pytest.raises(torch.OutOfMemoryError):  # noqa: PT012
            while True:
                filler.append(block(size))
    filler.clear()
    torch.testing.assert_close(torch_keel.fft.rfft(data).cpu(), want, atol=1e-2, rtol=1e-3)
    assert len(torch_keel.fft.get_plan_cache()) == 1
    with pytest.raises(torch.OutOfMemoryError):
        block(torch.cuda.mem_get_info()[1] - MIB)
    assert len(torch_keel.fft.get_plan_cache()) == 0


if torch.__version__ >= "2.12":

    @scenario
    def throw_on_cudamalloc_oom_counts_a_request_over_the_limit_as_rejected():
        torch._C._accelerator_setAllocatorSettings("throw_on_cudamalloc_oom:True")
        limit_to(64 * MIB)
        with pytest.raises(torch.OutOfMemoryError, match="preemptively rejected"):
            block(128 * MIB)
        assert (stat("num_oom_rejections"), stat("num_ooms")) == (1, 0)

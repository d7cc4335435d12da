"""Plain PyTorch code that test_allocator.py runs under KEEL_ALLOCATOR=paged.

Each scenario gets a forked process, so that it starts with an empty card and counters.
"""

import os
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

MIB = 2**20
GIB = 2**30
SCENARIOS = {}


def scenario(function):
    SCENARIOS[function.__name__] = function
    return function


def block(size):
    return torch.empty(size, dtype=torch.uint8, device="cuda")


def free_on_card():
    return torch.cuda.mem_get_info()[0]


def keep_busy(stream):
    with torch.cuda.stream(stream):
        torch.cuda._sleep(500_000_000)


@scenario
def statistics_count_requested_rounded_and_held_bytes():
    small, large = block(1000), block(40 * MIB)
    stats = torch.cuda.memory_stats()
    assert stats["allocation.all.current"] == 2
    assert stats["requested_bytes.all.current"] == 1000 + 40 * MIB
    assert stats["allocated_bytes.small_pool.current"] == 1024
    assert stats["reserved_bytes.small_pool.current"] == 2 * MIB
    assert stats["reserved_bytes.large_pool.current"] == 48 * MIB
    assert stats["inactive_split_bytes.large_pool.current"] == 8 * MIB
    assert small.data_ptr() % 512 == large.data_ptr() % 512 == 0
    del large
    assert torch.cuda.memory_allocated() == torch.accelerator.memory_allocated() == 1024
    assert torch.cuda.max_memory_allocated() == 1024 + 40 * MIB
    torch.cuda.reset_peak_memory_stats()
    torch.cuda.reset_accumulated_memory_stats()
    assert torch.cuda.max_memory_allocated() == 1024
    assert torch.cuda.memory_stats()["allocation.all.allocated"] == 0
    assert "Allocated memory" in torch.cuda.memory_summary()


@scenario
def empty_tensors_take_nothing():
    nothing = block(0)
    nothing.record_stream(torch.cuda.Stream())
    assert nothing.data_ptr() == torch.cuda.memory_reserved() == 0


@scenario
def holes_between_live_tensors_serve_a_larger_one():
    pairs = [(block(64 * MIB).fill_(index), block(64 * MIB)) for index in range(8)]
    kept = [pair[0] for pair in pairs]
    held = torch.cuda.memory_reserved()
    del pairs
    joined = block(512 * MIB).fill_(255)
    assert torch.cuda.memory_reserved() == held
    assert [(int(t.min()), int(t.max())) for t in kept] == [(i, i) for i in range(8)]
    assert int(joined.min()) == 255


@scenario
def empty_cache_returns_memory_to_the_driver_after_queued_work():
    ones = torch.ones(GIB // 4, device="cuda")
    ones.max()
    with_tensor = free_on_card()
    keep_busy(torch.cuda.current_stream())
    largest = ones.max()
    del ones
    torch.cuda.empty_cache()
    assert largest.item() == 1
    assert free_on_card() - with_tensor == GIB
    assert torch.cuda.memory_reserved() == 2 * MIB


@scenario
def out_of_memory_is_recoverable():
    kept = block(GIB).fill_(7)
    seen = []
    torch._C._cuda_attach_out_of_memory_observer(lambda _, size, *__: seen.append(size))
    before = free_on_card()
    sizes = [before + 64 * MIB, 2**50, 2**63 - 1]
    for size in sizes:
        with pytest.raises(
            torch.OutOfMemoryError, match=r"^CUDA out of memory\. Tried to allocate"
        ):
            block(size)
    assert seen == sizes
    assert torch.cuda.memory_stats()["num_ooms"] == 3
    assert free_on_card() > before - 64 * MIB
    assert int(block(before - 2 * GIB)[-MIB:].fill_(1).min()) == 1
    assert int(kept.min()) == 7


@scenario
def memory_fraction_is_a_limit():
    total = torch.cuda.mem_get_info()[1]
    torch.cuda.set_per_process_memory_fraction(GIB / total)
    assert torch.cuda.get_per_process_memory_fraction() == pytest.approx(GIB / total)
    kept = block(900 * MIB)
    with pytest.raises(torch.OutOfMemoryError, match="limited to"):
        block(200 * MIB)
    del kept
    assert block(1000 * MIB).numel()


@scenario
def recorded_stream_holds_a_freed_block_back():
    source, copy, side = block(8 * MIB).fill_(1), block(8 * MIB), torch.cuda.Stream()
    source.add_(0)  # Loading a kernel for the first time would wait for the card.
    side.wait_stream(torch.cuda.current_stream())
    keep_busy(side)
    with torch.cuda.stream(side):
        copy.copy_(source)
    source[100:].record_stream(side)
    del source
    overwriters = [block(8 * MIB).fill_(9) for _ in range(4)]
    stats = torch.cuda.memory_stats()
    assert (
        stats["active.all.current"] == stats["allocation.all.current"] + 1 == len(overwriters) + 2
    )
    torch.cuda.synchronize()
    assert int(copy.max()) == 1


@scenario
def recorded_blocks_come_back_under_a_limit():
    torch.cuda.set_per_process_memory_fraction(GIB / torch.cuda.mem_get_info()[1])
    side = torch.cuda.Stream()
    keep_busy(side)
    for _ in range(8):
        block(400 * MIB).record_stream(side)
    assert torch.cuda.memory_stats()["num_alloc_retries"] >= 1


@scenario
def memory_moves_to_another_stream_only_after_its_work():
    first, second = torch.cuda.Stream(), torch.cuda.Stream()
    with torch.cuda.stream(first):
        ones, copy = block(256 * MIB).fill_(1), block(256 * MIB)
        keep_busy(first)
        copy.copy_(ones)
        del ones
    with torch.cuda.stream(second):
        block(256 * MIB).fill_(9)
    assert torch.cuda.memory_reserved() == 768 * MIB
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        block(512 * MIB)
    assert torch.cuda.memory_reserved() == 768 * MIB
    assert int(copy.max()) == 1


@scenario
def an_external_stream_may_be_destroyed():
    import ctypes

    block(1)
    driver, handle = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
    assert driver.cuStreamCreate(ctypes.byref(handle), 1) == 0
    with torch.cuda.stream(torch.cuda.ExternalStream(handle.value)):
        tensor = block(64 * MIB).fill_(1)
    assert driver.cuStreamDestroy_v2(handle) == 0
    del tensor
    assert int(block(64 * MIB).fill_(2).min()) == 2
    torch.cuda.empty_cache()
    assert torch.cuda.memory_reserved() == 0


@scenario
def threads_and_streams_keep_their_own_data():
    torch.cuda.set_per_process_memory_fraction(4 * GIB / torch.cuda.mem_get_info()[1])

    def work(number):
        sizes = torch.randint(1, 40 * MIB, (200,), generator=torch.Generator().manual_seed(number))
        live = []
        with torch.cuda.stream(torch.cuda.Stream()):
            wrong = torch.zeros((), dtype=torch.bool, device="cuda")
            for step, size in enumerate(sizes.tolist()):
                live.append(block(size >> step % 3 * 4 or 1).fill_(number))
                if len(live) > 4:
                    wrong |= (live.pop(step % 5) != number).any()
                if step % 67 == number:
                    torch.cuda.empty_cache()
            return bool(wrong)

    with ThreadPoolExecutor(6) as threads:
        assert not any(threads.map(work, range(6)))
    assert torch.cuda.memory_allocated() == 0


@scenario
def a_forked_child_may_drop_a_tensor():
    tensor = block(MIB)
    tensor.record_stream(torch.cuda.Stream())
    if os.fork() == 0:
        del tensor
        os._exit(0)
    assert os.wait()[1] == 0


@scenario
def libraries_and_the_profiler_work():
    torch.backends.cudnn.benchmark = True
    images, layer = torch.randn(4, 8, 32, 32), torch.nn.Conv2d(8, 8, 3)
    want = layer(images)
    torch.testing.assert_close(layer.cuda()(images.cuda()).cpu(), want, atol=1e-2, rtol=1e-2)
    torch.cuda.caching_allocator_delete(torch.cuda.caching_allocator_alloc(MIB))
    activities = [torch.profiler.ProfilerActivity.CPU]
    with torch.profiler.profile(activities=activities, profile_memory=True) as profile:
        block(3 * MIB)
    assert max(event.device_memory_usage for event in profile.events()) == 3 * MIB


@scenario
def plans_are_made_and_given_up_on_a_full_card():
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


@scenario
def what_is_not_built_says_so_and_breaks_nothing():
    def capture():
        with torch.cuda.graph(torch.cuda.CUDAGraph()):
            block(1)

    tensor = block(MIB)
    for action, feature in [
        (capture, "CUDA graphs"),
        (torch.cuda.MemPool, "MemPool"),
        (torch.cuda.memory_snapshot, "snapshots"),
        (torch.cuda.memory._record_memory_history, "history"),
        (tensor.untyped_storage()._share_cuda_, "between processes"),
    ]:
        with pytest.raises(NotImplementedError, match=f"{feature}.*KEEL_ALLOCATOR=native"):
            action()
    assert torch.randn(4, device="cuda").isfinite().all()


def run_forked(name):
    sys.stdout.flush()
    if os.fork() == 0:
        try:
            assert torch.cuda.get_allocator_backend() == "keel"
            SCENARIOS[name]()
            torch.cuda.synchronize()
            print(f"passed {name}", flush=True)
        except BaseException:
            print(f"failed {name}\n{traceback.format_exc()}", flush=True)
        os._exit(0)
    os.wait()


if __name__ == "__main__":
    for chosen in sys.argv[1:] or SCENARIOS:
        run_forked(chosen)

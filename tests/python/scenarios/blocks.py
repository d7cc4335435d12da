"""Placing blocks, returning their memory, and turning the cache off."""

import os
from concurrent.futures import ThreadPoolExecutor

import torch

from scenarios import driver
from scenarios.registry import scenario
from scenarios.tools import (
    GIB,
    MIB,
    block,
    filled,
    free_on_gpu,
    holds,
    keep_busy,
    limit_to,
    place_of,
    scribble,
)


@scenario(fallback=True, every_strategy=True)
def blocks_of_every_size_keep_their_own_data():
    sizes = [1, 511, 513, MIB, MIB + 1, 9 * MIB, 16 * MIB, 16 * MIB + 1, 70 * MIB]
    tensors = {value: filled(size, value) for value, size in enumerate(sizes * 2)}
    for value in range(0, len(tensors), 2):
        del tensors[value]
    tensors |= {100 + value: filled(size, 100 + value) for value, size in enumerate(sizes[::-1])}
    assert all(holds(tensor, value) for value, tensor in tensors.items())
    assert all(tensor.data_ptr() % 512 == 0 for tensor in tensors.values())
    tensors.clear()
    torch.cuda.empty_cache()
    assert torch.cuda.memory_allocated() == torch.cuda.memory_reserved() == 0


@scenario(every_strategy=True)
def empty_tensors_take_nothing_until_they_grow():
    nothing = block(0)
    nothing.record_stream(torch.cuda.Stream())
    assert nothing.data_ptr() == torch.cuda.memory_reserved() == 0
    nothing.resize_(700).fill_(3).resize_(2 * MIB)
    assert torch.cuda.memory_allocated() == 2 * MIB
    assert holds(nothing[:700], 3)


@scenario
def holes_between_live_tensors_serve_a_larger_one():
    pairs = [(filled(64 * MIB, index), block(64 * MIB)) for index in range(8)]
    kept = [pair[0] for pair in pairs]
    held = torch.cuda.memory_reserved()
    del pairs
    joined = filled(512 * MIB, 255)
    assert torch.cuda.memory_reserved() == held
    assert all(holds(tensor, index) for index, tensor in enumerate(kept))
    assert holds(joined, 255)


@scenario
def tensors_placed_in_a_large_hole_leave_the_rest_usable():
    limit_to(GIB)
    block(768 * MIB)
    settlers = [filled(size * MIB, size) for size in (2, 9, 16, 20, 33)]
    assert holds(filled(768 * MIB, 1), 1)
    assert all(holds(tensor, tensor.numel() // MIB) for tensor in settlers)


@scenario(alone=True)
def empty_cache_returns_memory_to_the_driver_after_queued_work():
    for stream in (torch.cuda.current_stream(), torch.cuda.Stream()):
        with torch.cuda.stream(stream):
            ones = torch.ones(GIB // 4, device="cuda")
            ones.max()
            with_tensor = free_on_gpu()
            keep_busy(stream)
            largest = ones.max()
            del ones
        torch.cuda.empty_cache()
        torch.cuda.synchronize()
        assert largest.item() == 1
        assert abs(free_on_gpu() - with_tensor - GIB) <= 8 * MIB
        assert torch.cuda.memory_reserved() == 2 * MIB
        del largest
        torch.cuda.empty_cache()


@scenario
def any_call_may_be_the_first_of_a_thread():
    def in_new_thread(action, *arguments):
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(action, *arguments).result()

    tensors = [in_new_thread(block, size) for size in (512, 512, 100 * MIB)]
    assert holds(tensors[2].fill_(4), 4)
    in_new_thread(tensors[2].record_stream, torch.cuda.Stream())
    in_new_thread(tensors.clear)
    assert in_new_thread(torch.cuda.memory_snapshot)
    in_new_thread(torch.cuda.empty_cache)
    assert in_new_thread(torch.cuda.memory_reserved) == 0


@scenario(every_strategy=True)
def a_forked_child_may_drop_a_tensor():
    tensor = filled(MIB, 6)
    tensor.record_stream(torch.cuda.Stream())
    if os.fork() == 0:
        del tensor
        os._exit(0)
    assert os.wait()[1] == 0
    assert holds(tensor, 6)


@scenario
def raw_blocks_belong_to_the_stream_that_was_named():
    side = torch.cuda.Stream()
    address = torch.cuda.caching_allocator_alloc(3 * MIB, stream=side)
    assert torch.cuda.memory_allocated() == 3 * MIB
    assert place_of(address)[0]["stream"] == side.cuda_stream
    torch.cuda.caching_allocator_delete(address)
    assert torch.cuda.memory_allocated() == 0


@scenario(every_strategy=True)
def cudnn_chooses_its_algorithms_by_trial():
    torch.backends.cudnn.benchmark = True
    images, layer = torch.randn(4, 8, 32, 32), torch.nn.Conv2d(8, 8, 3)
    want = layer(images)
    got = layer.cuda()(images.cuda())
    torch.testing.assert_close(got.cpu(), want, atol=1e-2, rtol=1e-2)
    got.sum().backward()
    assert holds(layer.bias.grad, 4 * 30 * 30)


@scenario
def with_caching_off_a_block_is_returned_at_its_free():
    earlier = block(32 * MIB)
    torch.cuda.caching_allocator_enable(False)
    brief, lasting = filled(6 * MIB, 1), filled(4 * MIB, 2)
    assert torch.cuda.memory_allocated() == torch.cuda.memory_reserved() == 42 * MIB
    assert holds(brief, 1)
    del brief
    assert torch.cuda.memory_reserved() == 36 * MIB

    # Each block is freed under the setting that it was not made with.
    del earlier
    torch.cuda.caching_allocator_enable(True)
    assert holds(lasting, 2)
    del lasting
    torch.cuda.empty_cache()
    assert torch.cuda.memory_reserved() == 0
    block(32 * MIB)
    assert torch.cuda.memory_reserved() == 32 * MIB


@scenario
def pytorchs_settings_may_change_in_mid_run():
    kept = filled(40 * MIB, 5)
    for settings in (
        "expandable_segments:True",
        "max_split_size_mb:32,garbage_collection_threshold:0.1",
        "expandable_segments:False,roundup_power2_divisions:2",
    ):
        torch._C._accelerator_setAllocatorSettings(settings)
        scribble()
        odd = block(5 * MIB + 1)
        assert place_of(odd.data_ptr())[1]["size"] == 5 * MIB + 512
        assert holds(kept, 5)


@scenario
def expandable_segments_off_gives_cuda_mallocs_memory_until_they_are_on_again():
    for settings, is_plain in (
        ("max_split_size_mb:64", False),
        ("backend:native,expandable_segments:False", True),
        ("garbage_collection_threshold:0.5", True),
        ("expandable_segments:True", False),
    ):
        torch._C._accelerator_setAllocatorSettings(settings)
        for size in (512, 100 * MIB):
            assert driver.is_cuda_malloc_memory(block(size)) == is_plain, settings

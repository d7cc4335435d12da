"""`cpu:true`, from the variable to the statistics. It needs no GPU."""

from support import complaints, run_python

START = """
import os, threading, pytest, torch
from torch_keel import memory
MIB = 2**20
def block(size):
    return torch.empty(size, dtype=torch.uint8)
def stat(key):
    return memory.stats()["cpu"][key]
"""


def run(program, options="cpu:true", start=START):
    done = run_python("-c", start + program, KEEL_ALLOC_CONF=options)
    assert not complaints(done.stderr)
    return done.stdout


def test_tensors_reuse_buffers_and_are_counted():
    program = """
tensor = block(8 * MIB + 1)
assert tensor.data_ptr() % 64 == 0
assert (stat("requested_bytes"), stat("allocated_bytes")) == (8 * MIB + 1, 8.5 * MIB)
address = tensor.data_ptr()
del tensor
assert (stat("requested_bytes"), stat("reserved_bytes")) == (0, 8.5 * MIB)
assert block(8 * MIB).data_ptr() == address
assert block(0).data_ptr() == 0 and block(100).fill_(1).sum() == 100
assert (stat("allocations"), stat("system_allocations")) == (2, 1)

grown = block(MIB).fill_(1).resize_(4 * MIB)
assert grown[:MIB].all() and stat("requested_bytes") == 4 * MIB
with pytest.raises(RuntimeError, match="can't allocate memory"):
    block(2**62)
assert stat("reserved_bytes") == 4 * MIB
print(torch.cuda.is_initialized())
"""
    assert run(program) == "False\n"


def test_it_is_off_unless_asked_for():
    assert run("block(MIB); print(stat('allocations'))", options="cpu:false") == "0\n"


def test_the_cache_is_bounded():
    program = """
tensors = [block(size * MIB) for size in range(1, 30)]
del tensors
assert 32 * MIB < stat("reserved_bytes") <= 64 * MIB < stat("peak_reserved_bytes")
print("bounded")
"""
    assert run(program, options=" CPU : 64 mb ") == "bounded\n"


def test_what_was_allocated_before_the_swap_is_freed_after_it():
    start = """
import os, torch
layer, images = torch.nn.Conv2d(16, 16, 3), torch.randn(8, 16, 64, 64)
before, packed = layer(images), images.to_mkldnn()
os.environ["KEEL_ALLOC_CONF"] = "cpu:true"
"""
    program = """
assert layer(images).equal(before) and packed.to_dense().equal(images)
del before, packed, images
print(stat("allocations") > 0)
"""
    assert run(program, options="", start=start + START) == "True\n"


def test_the_profiler_sees_pooled_tensors():
    program = """
block(MIB)
on_cpu = [torch.profiler.ProfilerActivity.CPU]
with torch.profiler.profile(activities=on_cpu, profile_memory=True) as run:
    block(MIB)
print([event.cpu_memory_usage // MIB for event in run.events()])
"""
    assert run(program) == "[1, -1]\n"


def test_dataloader_workers_fork_while_other_threads_allocate():
    program = """
class Items(torch.utils.data.Dataset):
    def __len__(self):
        return 4
    def __getitem__(self, index):
        return block(MIB).fill_(index), stat("reserved_bytes")

def churn():
    while not stop.is_set():
        block(MIB)

stop = threading.Event()
threads = [threading.Thread(target=churn) for _ in range(3)]
block(256 * MIB)
for thread in threads:
    thread.start()
try:
    for _ in range(10):
        loader = torch.utils.data.DataLoader(Items(), batch_size=None, num_workers=2, timeout=60)
        for index, (item, held_by_worker) in enumerate(loader):
            assert item.eq(index).all() and held_by_worker < 32 * MIB
finally:
    stop.set()
print(stat("reserved_bytes") > 256 * MIB)
"""
    assert run(program) == "True\n"

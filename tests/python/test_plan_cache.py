import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from support import assert_matches_reference, reference, relative_error, run_python
from torch_keel import fft

gpu = pytest.mark.gpu


@pytest.fixture
def cache():
    cache = fft.get_plan_cache()
    limits = cache.get_size(), cache.get_memsize()
    cache.clear()
    yield cache
    cache.set_size(limits[0])
    cache.set_memsize(limits[1], strict=False)


def signal(*shape):
    return torch.randn(*shape, device="cuda")


def test_the_cpu_has_no_plan_cache():
    with pytest.raises(ValueError, match="only CUDA devices"):
        fft.get_plan_cache("cpu")


@gpu
def test_a_transform_adds_one_plan_and_then_hits(cache):
    before = cache.stats()
    for _ in range(3):
        fft.rfft(signal(4, 100))
        fft.rfft2(signal(4, 12, 10))
    after = cache.stats()
    assert len(cache) == 2
    assert (after["hits"] - before["hits"], after["misses"] - before["misses"]) == (4, 2)


@gpu
def test_keels_plans_serve_any_batch_and_both_directions(cache):
    for rows in (1, 5, 300):
        fft.ifft(fft.fft(signal(rows, 256).cfloat()))
    assert len(cache) == 1


@gpu
def test_least_recently_used_plan_goes(cache, capsys):
    cache.set_size(2)
    for length in (10, 20, 10, 30):
        fft.rfft(signal(length))
    cache.show_info()
    counts, sizes, _, newest, oldest = capsys.readouterr().out.splitlines()
    assert counts == "2 / 2 (counts)"
    assert sizes == f"{cache.get_curr_memsize()} / {cache.get_memsize()} (bytes)"
    assert "float32 30," in newest
    assert "float32 10," in oldest
    assert [newest, oldest] == [str(node) for _, node in cache]
    cache.set_memsize(-1)
    cache.show_info()
    assert f"\n{cache.get_curr_memsize()} / (unlimited) (bytes)\n" in capsys.readouterr().out


@gpu
@pytest.mark.parametrize("shape", [(64,), (100,), (6, 10), (4, 6, 5), (3, 4, 2, 5), (2,) * 7])
def test_a_transform_in_any_number_of_dimensions_is_one_plan_that_is_reused(cache, shape):
    assert list(cache) == []
    assert_matches_reference("rfftn", signal(*shape))
    ((key, node),) = cache
    assert type(node.plan) is (fft.Plan1d if len(shape) == 1 else fft.PlanNd)
    assert node.key == key
    fft.rfftn(signal(*shape))
    assert cache[key] is next(iter(cache))[1].plan is node.plan
    cache.clear()
    fft.rfftn(signal(*shape))
    assert cache[key] is not node.plan


@gpu
def test_each_device_has_its_own_cache(cache):
    caches = [fft.get_plan_cache(device) for device in range(torch.cuda.device_count())]
    for each in caches:
        each.clear()
    for device in range(len(caches)):
        fft.rfft(signal(64).to(device))
        assert [len(each) for each in caches] == [other <= device for other in range(len(caches))]
    assert [node.plan.work_size for _, node in cache] == [0]


@gpu
def test_a_hit_moves_a_plan_to_the_front_and_the_iterator_is_live(cache):
    fft.fft(signal(10))
    fft.fftn(signal(10, 10))
    keys = [key for key, _ in cache]
    assert keys[1] in cache
    assert [key for key, _ in cache] == keys
    entries = iter(cache)
    for step in range(100):
        assert isinstance(cache[next(entries)[0]], fft.Plan1d if step % 2 else fft.PlanNd)
        assert next(iter(cache))[0] == keys[step % 2]


@gpu
def test_iteration_survives_another_thread_that_evicts(cache):
    cache.set_size(3)
    with ThreadPoolExecutor(1) as thread:
        churn = thread.submit(lambda: [fft.rfft(signal(10 + step % 7)) for step in range(100)])
        while not churn.done():
            assert all(node.key == key and node.memsize > 0 for key, node in cache)
    assert len(churn.result()) == 100


@gpu
def test_memsizes_grow_add_up_and_go_with_their_plans(cache):
    for length, dtype in (
        (64, torch.cfloat),
        (100, torch.cfloat),
        (128, torch.cfloat),
        (128, torch.cdouble),
    ):
        fft.fft(signal(length).to(dtype))
    sizes = [node.memsize for _, node in cache]
    assert sizes == sorted(set(sizes), reverse=True)
    for key, node in cache:
        assert cache.get_curr_memsize() == sum(sizes)
        del cache[key]
        sizes.remove(node.memsize)
    assert (sizes, len(cache), cache.get_curr_memsize()) == ([], 0, 0)


@gpu
@pytest.mark.parametrize("key", ["nothing", "", "a\0b", "\ud800", 3, (1, 2)], ids=ascii)
def test_an_unknown_key_is_a_key_error(cache, key):
    fft.rfft(signal(10))
    assert key not in cache
    with pytest.raises(KeyError):
        cache[key]
    with pytest.raises(KeyError):
        del cache[key]
    assert len(cache) == 1


@gpu
def test_old_plans_go_until_the_new_one_fits_and_an_exact_fit_fits(cache):
    for length in (10007, 20, 30):
        fft.rfft(signal(length))
    (key, newest), _, (large_key, large) = cache
    del cache[large_key]
    cache.set_memsize(large.memsize + newest.memsize)
    fft.rfft(signal(10007))
    assert [key for key, _ in cache] == [large_key, key]


@gpu
def test_cuffts_plans_serve_one_batch_and_tell_their_workspace(cache, only_cufft):
    for rows in (1, 2):
        fft.rfft(signal(rows, 10007))
    assert [node.plan.work_size > 0 for _, node in cache] == [True, True]


@gpu
@pytest.mark.parametrize("name", ["fftn", "rfftn", "irfftn"])
@pytest.mark.parametrize("dims", [(0, 1), (0, 1, 2, 3), (0, 1, 2, 3, 4, 5, 6)])
@pytest.mark.parametrize("module", [fft, torch.fft])
def test_a_transform_that_cufft_does_in_steps_is_one_plan(cache, only_cufft, module, name, dims):
    with fft.override():
        getattr(module, name)(signal(3, 4, 3, 5, 2, 4, 6), dim=dims)
    assert [type(node.plan) for _, node in cache] == [fft.PlanNd]


@gpu
def test_byte_limit(cache):
    fft.rfft(signal(5000))
    size = cache.get_curr_memsize()
    cache.set_memsize(size - 1)
    assert len(cache) == 0
    with pytest.raises(RuntimeError, match="memsize is too large"):
        fft.rfft(signal(5000))
    cache.set_memsize(size - 1, strict=False)
    assert_matches_reference("rfft", signal(5000))
    assert len(cache) == 0
    cache.set_memsize(size)
    fft.rfft(signal(5000))
    assert len(cache) == 1


@gpu
def test_bad_limits_and_devices_change_nothing(cache):
    size = cache.get_size()
    for limit in (-2, 2**64):
        with pytest.raises(ValueError, match=str(limit)):
            cache.set_size(limit)
    with pytest.raises(TypeError):
        cache.set_size(2.5)
    with pytest.raises(ValueError, match="no CUDA device 99"):
        fft.get_plan_cache(99)
    assert cache.get_size() == size


@gpu
def test_limits_come_from_the_environment():
    program = "import torch_keel; c = torch_keel.fft.get_plan_cache()"
    program += "; print(c.get_size(), c.get_memsize())"
    assert run_python("-c", program).stdout.split() == ["1024", str(256 * 2**20)]
    done = run_python("-c", program, KEEL_FFT_CACHE_SIZE="7", KEEL_FFT_CACHE_MEMSIZE="1 gib")
    assert done.stdout.split() == ["7", str(2**30)]


@gpu
def test_threads_and_streams_evict_each_others_plans(cache):
    cache.set_size(2)

    def work(offset):
        with torch.cuda.stream(torch.cuda.Stream()):
            for step in range(12):
                assert_matches_reference("rfft", signal(3, (64, 90, 131, 512)[(offset + step) % 4]))

    with ThreadPoolExecutor(6) as threads:
        list(threads.map(work, range(6)))


@pytest.mark.usefixtures("gpu")
@pytest.mark.parametrize("length", [1024, 20011])
def test_an_evicted_plan_finishes_its_queued_work(cache, length):
    data = signal(8, length)
    fft.rfft(data)
    torch.cuda._sleep(200_000_000)
    result = fft.rfft(data)
    cache.clear()
    assert not torch.cuda.current_stream().query()
    assert relative_error(result, reference("rfft", data)) < 3e-6


@pytest.mark.usefixtures("gpu")
@pytest.mark.parametrize("length", [1024, 20011])
def test_evicting_an_idle_plan_does_not_wait_for_the_gpu(cache, length):
    fft.rfft(signal(8, length))
    torch.cuda.synchronize()
    torch.cuda._sleep(500_000_000)
    cache.clear()
    assert not torch.cuda.current_stream().query()


@pytest.mark.usefixtures("gpu")
@pytest.mark.parametrize("length", [1024, 20011])
def test_a_graph_keeps_its_evicted_plan(cache, length):
    data, graph = signal(8, length), torch.cuda.CUDAGraph()
    fft.rfft(data)
    fft.rfft(signal(8, 4099))
    fft.rfft(signal(8, 2048))
    with torch.cuda.graph(graph):
        result = fft.rfft(data)
        cache.clear()
        time.sleep(0.3)  # Meanwhile the other two are destroyed.
    for other in (2 * length, length + 2):
        fft.rfft(signal(8, other))
    data.normal_()
    graph.replay()
    assert relative_error(result, reference("rfft", data)) < 3e-6

"""The operators under PyTorch's function transforms, compilers and tools."""

import io
import pickle
from functools import partial

import pytest
import torch
from torch.func import grad, hessian, jacfwd, jacrev, vmap

from support import random_input, reference, relative_error
from torch_keel import fft, signal

gpu = pytest.mark.gpu


@pytest.fixture(autouse=True)
def _no_loop_instead_of_vmap():
    torch._C._functorch._set_vmap_fallback_enabled(False)
    yield
    torch._C._functorch._set_vmap_fallback_enabled(True)


@pytest.mark.parametrize("name", ["fft", "rfftn", "irfft2"])
@pytest.mark.parametrize("mapped", [0, 1, 2])
def test_vmap_over_any_dimension(device, name, mapped):
    data = random_input(name, (4, 6, 16), device)
    want = torch.stack([reference(name, part) for part in data.unbind(mapped)])
    assert relative_error(vmap(getattr(fft, name), mapped)(data), want) < 1e-6


def test_vmap_within_vmap_of_a_tensor_that_only_the_outer_maps(device):
    def table(module, signals, gains):
        return vmap(lambda row: vmap(lambda gain: module.rfft(row) * gain)(gains))(signals)

    arguments = torch.randn(3, 16, device=device), torch.randn(5, device=device)
    torch.testing.assert_close(table(fft, *arguments), table(torch.fft, *arguments))


@pytest.mark.parametrize("derivative", [grad, jacrev, jacfwd, hessian])
def test_derivatives_of_each_sample(device, derivative):
    def energy(module, data):
        return module.irfft(module.rfft(data, n=12) ** 2, n=9).square().sum()

    data = torch.randn(3, 10, dtype=torch.float64, device=device)
    got, want = (vmap(derivative(partial(energy, module)))(data) for module in (fft, torch.fft))
    torch.testing.assert_close(got, want)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_autocast_gives_single_precision(device, dtype):
    data = torch.full((2, 200), 500, dtype=dtype, device=device, requires_grad=True)
    with torch.autocast(device, dtype):
        spectrum = fft.rfft(data)
        assert fft.irfft(data).dtype == torch.float32
        assert fft.rfft(data.double()).dtype == torch.complex128
    assert spectrum.dtype == torch.complex64
    assert spectrum[0, 0].item() == pytest.approx(100_000)
    spectrum.real[:, 0].sum().backward()
    assert torch.equal(data.grad, torch.ones_like(data))


def test_autocast_survives_export(device):
    class Spectrum(torch.nn.Module):
        def forward(self, data):
            with torch.autocast(device, torch.float16):
                return fft.rfft(data)

    data = torch.full((2, 200), 500, dtype=torch.float16, device=device)
    program = torch.export.export(Spectrum(), (data,)).run_decompositions()
    assert program.module()(data)[0, 0].item() == pytest.approx(100_000)


class Smooth(torch.nn.Module):
    def forward(self, data):
        low = fft.irfftn(fft.rfft2(data)[..., :3], s=data.shape[-2:])
        return fft.ifft(low, dim=1, centered=True).abs()


def test_one_graph_serves_every_shape(device):
    torch.compiler.reset()
    compiled = torch.compile(Smooth(), fullgraph=True, dynamic=True, backend="aot_eager")
    with torch._dynamo.config.patch(error_on_recompile=True):
        for shape in [(3, 6, 8), (2, 10, 14), (5, 9, 7)]:
            data = torch.randn(shape, device=device, requires_grad=True)
            got, want = compiled(data), Smooth()(data)
            torch.testing.assert_close(got, want)
            torch.testing.assert_close(*(torch.autograd.grad(y.sum(), data) for y in (got, want)))


@gpu
@pytest.mark.filterwarnings("ignore:Torchinductor does not support")
def test_inductor_agrees_about_strides_forward_and_backward(gpu):
    def energy(data):
        frames = signal.stft(data.flatten(), 32, return_complex=True)
        return sum(
            z.abs().square().sum() for z in (fft.fftn(data), fft.rfftn(data, dim=(3, 1)), frames)
        )

    data = torch.randn(4, 5, 6, 7, device=gpu).permute(1, 3, 0, 2).requires_grad_()
    compiled = torch.compile(energy, fullgraph=True)
    got, want = (torch.autograd.grad(function(data), data)[0] for function in (compiled, energy))
    assert relative_error(got, want.cpu()) < 1e-5


def test_out_compiles(device):
    def fill(data, out):
        fft.rfft(data, out=out)
        return out.abs()

    data = torch.randn(3, 16, device=device)
    out = torch.zeros(3, 9, dtype=torch.cfloat, device=device)
    magnitude = torch.compile(fill, fullgraph=True, backend="aot_eager")(data, out)
    assert torch.equal(out, fft.rfft(data))
    assert torch.equal(magnitude, out.abs())


def test_an_exported_program_is_saved_loaded_and_decomposed(device):
    free = dict.fromkeys(range(3), torch.export.Dim.DYNAMIC)
    example = torch.randn(3, 6, 8, device=device)
    saved = io.BytesIO()
    torch.export.save(torch.export.export(Smooth(), (example,), dynamic_shapes=(free,)), saved)
    saved.seek(0)
    program = torch.export.load(saved)
    data = torch.randn(4, 7, 10, device=device)
    for form in (program, program.run_decompositions()):
        torch.testing.assert_close(form.module()(data), Smooth()(data))


@pytest.mark.parametrize(
    ("name", "options"),
    [("fft", {"centered": True}), ("rfft2", {"s": (5, 20)}), ("irfftn", {}), ("ihfft", {})],
)
def test_operators_pass_opcheck(device, name, options):
    data = random_input(name, (4, 6, 16), device).transpose(0, 1).requires_grad_()
    results = torch.library.opcheck(getattr(torch.ops.keel, name).default, (data,), options)
    assert set(results.values()) == {"SUCCESS"}


@pytest.mark.parametrize("warm", [True, False])
def test_several_passes_with_a_workspace_in_a_cuda_graph(gpu, warm):
    data, graph = random_input("irfft2", (3, 200, 101), gpu), torch.cuda.CUDAGraph()
    fft.irfft2(data)
    if not warm and fft.explain(fft.irfft2, data).engine == "keel":
        fft.get_plan_cache().clear()
    with torch.cuda.graph(graph):
        result = fft.irfft2(data)
    data.normal_()
    graph.replay()
    assert relative_error(result, reference("irfft2", data)) < 1e-6


def test_the_profiler_names_the_operator(device):
    with torch.profiler.profile(
        activities=[torch.profiler.ProfilerActivity.CPU], acc_events=True
    ) as run:
        fft.rfft(torch.ones(16, device=device))
    assert "keel::rfft" in {event.name for event in run.events()}


@pytest.mark.parametrize("module", [fft, signal], ids=["fft", "signal"])
def test_pickles_name_no_private_module(module):
    for name in module.__all__:
        assert b"torch_keel._" not in pickle.dumps(getattr(module, name)), name


def test_explain_on_the_cpu():
    data = torch.randn(4, 16, dtype=torch.cfloat)
    out = torch.zeros_like(data)
    assert (
        str(fft.explain(fft.fft, data)) == "aten, in 1 pass over memory, because it is on the CPU"
    )
    assert fft.explain(fft.ifft, data, n=16, out=out).passes == 3
    assert torch.equal(out, fft.ifft(data))
    with pytest.raises(ValueError, match="nothing to transform"):
        fft.explain(torch.fft.fft, data)
    with pytest.raises(RuntimeError, match="Invalid normalization"):
        fft.explain(fft.fft, data, norm="none")
    with pytest.raises(ValueError, match="a function that calls it"):
        fft.explain(lambda x: fft.explain(fft.fft, x), data)
    assert relative_error(fft.fft(data), reference("fft", data)) < 1e-6


@gpu
@pytest.mark.parametrize(
    ("name", "shape", "engine", "passes", "reason"),
    [
        ("rfft", (1000, 400), "keel", 1, "whole line"),
        ("rfft", (4, 400), "keel", 1, "whole line"),
        ("fft", (1000, 1009), "keel", 1, "prime factor"),
        ("rfft2", (100, 64, 64), "keel", 1, "whole plane"),
        ("rfft2", (1024, 1024), "keel", 2, "cannot hold all"),
        ("fft", (262144,), "keel", 2, "four-step"),
        ("fft", (100_003,), "keel", 3, "Bluestein"),
        ("fft", (2**24 + 43,), "cufft", 1, "too long"),
    ],
)
def test_explain_on_a_gpu(name, shape, engine, passes, reason):
    data = random_input(name, shape, "cuda")
    explanation = fft.explain(getattr(fft, name), data)
    assert (explanation.engine, explanation.passes) == (engine, passes)
    assert reason in explanation.reason


@gpu
@pytest.mark.parametrize("name", ["fftn", "ifftn", "rfftn", "irfftn"])
@pytest.mark.parametrize("shape", [(3, 5, 7), (100, 64, 64), (2, 1024, 1024)])
def test_distributed_transforms_learn_the_passes_without_a_plan(name, shape):
    data, lengths = random_input(name, shape, "cuda"), list(shape[1:])
    lengths[-1] = 2 * shape[-1] - 2 if name == "irfftn" else shape[-1]
    fft.get_plan_cache().clear()
    passes = torch.ops.keel._kernel_passes(data, name, lengths, [1, 2])
    assert len(fft.get_plan_cache()) == 0
    # General kernels take a pass for each dimension.
    assert passes == 2
    assert torch.ops.keel._kernel_passes(data, name, [20011], [2]) == 0


@pytest.mark.parametrize(
    "transform",
    [
        fft.rfft,
        fft.dct,
        partial(signal.spectrogram, n_fft=16),
        lambda x: signal.istft(signal.stft(x, 16, return_complex=True), 16),
        lambda x: signal.fftconv(x, x),
    ],
)
def test_what_an_explained_function_keeps_is_right(site, transform):
    data, kept = torch.randn(3, 100, device=site), []
    fft.explain(lambda x: kept.append(transform(x)), data)
    assert torch.equal(kept[0], transform(data))


def test_the_kernels_passes_take_minus_one_for_the_inputs_own_length(device):
    data = torch.randn(6, 64, dtype=torch.complex64, device=device)
    passes = [torch.ops.keel._kernel_passes(data, "fftn", [length], [1]) for length in (-1, 64)]
    assert passes[0] == passes[1]

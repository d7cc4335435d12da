"""The signal operators under PyTorch's derivatives, function transforms, compilers and graphs."""

import io
from functools import partial

import pytest
import torch
from torch.func import grad, hessian, jacfwd, jacrev, vmap

from support import exact, relative_error, run_python
from torch_keel import fft, signal

gpu = pytest.mark.gpu


def spectra_of(data):
    return torch.complex(data, data.flip(-1)).unsqueeze(-2).expand(*data.shape[:-1], 5, -1)


# Each takes a signal, and eight positive values that are its window or its kernel.
OPERATORS = {
    "stft": lambda x, w: signal.stft(x, 8, 3, window=w, return_complex=False),
    "istft": lambda x, w: signal.istft(spectra_of(x), 8, 3, window=w),
    "spectrogram": lambda x, w: signal.spectrogram(x, 8, 3, window=w, power=1.0, eps=0.1),
    "causal": lambda x, w: signal.fftconv(x, w, "causal"),
    "circular": lambda x, w: signal.fftconv(x, w, "circular"),
    "complex": lambda x, w: signal.fftconv(x * (1 + 2j), w.roll(1) + 1j * w, "same").real,
    "planes": lambda x, w: signal.fftcorr(
        torch.stack([x, x.flip(-1), x * x], -2), w.view(2, 4), "same", 2
    ),
    "spectral": lambda x, w: signal.spectral_conv(
        torch.stack([x, x.flip(-1), x * x], -2).reshape(-1, 1, 3, x.size(-1)),
        (w * (1 + 1j)).view(1, 2, 2, 2),
    ).reshape(*x.shape[:-1], -1),
    "dct": lambda x, w: fft.dct(x * w.sum(), norm="ortho"),
    "dst": lambda x, w: fft.dst(x * w.sum(), norm="ortho"),
}


@pytest.fixture(params=OPERATORS)
def operator(request):
    torch._C._functorch._set_vmap_fallback_enabled(False)
    yield OPERATORS[request.param]
    torch._C._functorch._set_vmap_fallback_enabled(True)


def operands(device, shape=(2, 13), learned=False):
    data = torch.randn(shape, dtype=torch.float64, device=device, requires_grad=True)
    return data, (torch.rand(8, dtype=torch.float64, device=device) + 0.5).requires_grad_(learned)


@pytest.mark.parametrize("learned", [False, True])
def test_derivatives_of_both_modes_and_the_second_order(site, operator, learned):
    given = operands(site, learned=learned)
    assert torch.autograd.gradcheck(operator, given, check_forward_ad=True, fast_mode=True)
    assert torch.autograd.gradgradcheck(operator, given, check_fwd_over_rev=True, fast_mode=True)


@pytest.mark.parametrize("mapped", [(0, None), (1, None), (None, 0), (1, 0)])
def test_vmap_over_either_operand(site, operator, mapped):
    given = torch.randn(3, 3, 13, device=site), torch.rand(3, 8, device=site) + 0.5
    given = [
        tensor[0] if dim is None else tensor for tensor, dim in zip(given, mapped, strict=True)
    ]
    want = [
        operator(
            *(t if dim is None else t.select(dim, i) for t, dim in zip(given, mapped, strict=True))
        )
        for i in range(3)
    ]
    torch.testing.assert_close(vmap(operator, mapped)(*given), torch.stack(want))


@pytest.mark.parametrize("argument", [0, 1])
@pytest.mark.filterwarnings("ignore:There is a performance drop")
def test_torch_func_agrees_with_autograd(site, operator, argument):
    def energy(*given):
        return operator(*given).sin().sum()

    # A learned window's overlap-add is ATen's, which vmap runs in a loop.
    torch._C._functorch._set_vmap_fallback_enabled(argument == 1)
    data, window = (tensor.detach() for tensor in operands(site))
    first = torch.autograd.functional.jacobian(energy, (data[1], window))[argument]
    for derivative in (grad, jacrev, jacfwd):
        got = vmap(derivative(energy, argument), (0, None))(data, window)
        torch.testing.assert_close(got[1], first)
    second = torch.autograd.functional.hessian(energy, (data[1], window))[argument][argument]
    torch.testing.assert_close(hessian(energy, argument)(data[1], window), second)


@pytest.mark.parametrize("learned", [False, True])
def test_one_graph_serves_every_length(device, operator, learned):
    torch.compiler.reset()
    compiled = torch.compile(operator, fullgraph=True, dynamic=True, backend="aot_eager")
    with torch._dynamo.config.patch(error_on_recompile=True):
        for shape in [(3, 40), (2, 41), (5, 77)]:
            given = operands(device, shape, learned)
            got, want = compiled(*given), operator(*given)
            torch.testing.assert_close(got, want)
            gradients = (
                torch.autograd.grad(y.sin().sum(), given[: 1 + learned]) for y in (got, want)
            )
            torch.testing.assert_close(*gradients)


def test_compiled_autograd_tells_calls_apart(device):
    def gradients(operator):
        torch.manual_seed(0)
        given = operands(device, learned=operator is OPERATORS["causal"])
        operator(*given).sum().backward()
        return [tensor.grad for tensor in given]

    # Each pair differs only in what its node holds.
    operators = [OPERATORS[name] for name in ("stft", "istft", "causal")]
    for norm, power in (("ortho", 1.0), ("forward", 3.0)):
        operators += [
            lambda x, w, power=power: signal.spectrogram(x, 8, window=w, power=power),
            lambda x, w, norm=norm: fft.dct(fft.irfft(x, 8, norm=norm), norm=norm),
        ]
    torch.compiler.reset()
    for operator in operators:
        want = gradients(operator)
        with torch._dynamo.compiled_autograd._enable(torch.compile(backend="aot_eager")):
            torch.testing.assert_close(gradients(operator), want)


def test_an_exported_program_is_saved_loaded_and_decomposed(device, operator):
    class Model(torch.nn.Module):
        def forward(self, data, window):
            return operator(data, window)

    free = dict.fromkeys(range(2), torch.export.Dim.DYNAMIC)
    saved = io.BytesIO()
    program = torch.export.export(Model(), operands(device, (3, 40)), dynamic_shapes=(free, None))
    torch.export.save(program, saved)
    saved.seek(0)
    program, given = torch.export.load(saved), operands(device, (4, 55))
    for form in (program, program.run_decompositions()):
        torch.testing.assert_close(form.module()(*given), operator(*given))


@pytest.mark.parametrize(
    ("name", "dtype", "arguments"),
    [
        ("stft", torch.complex64, (8,)),
        ("istft", torch.complex64, (8,)),
        ("spectrogram", torch.float32, (8,)),
        ("fftconv", torch.float32, None),
        ("idctn", torch.float32, (1, (4, 20))),
    ],
)
def test_operators_pass_opcheck(site, name, dtype, arguments):
    data = torch.randn(16, 5, 3, dtype=dtype, device=site).transpose(0, 2).requires_grad_()
    arguments = arguments or (torch.randn(5, 4, device=site, requires_grad=True),)
    results = torch.library.opcheck(getattr(torch.ops.keel, name).default, (data, *arguments))
    assert set(results.values()) == {"SUCCESS"}


def test_the_library_alone_has_them_with_their_gradients():
    import torch_keel

    program = f"""
import sys, torch
torch.ops.load_library({str(torch_keel.library_path())!r})
keel, x = torch.ops.keel, torch.randn(64, requires_grad=True)
back = keel.istft(keel.stft(keel.idct(keel.dct(x)), 16, return_complex=True), 16)
keel.spectrogram(keel.fftconv(back, torch.ones(1)), 64, center=False).sum().backward()
want, = torch.autograd.grad(torch.fft.rfft(x).abs().square().sum(), x)
torch.testing.assert_close(x.grad, want, rtol=1e-4, atol=1e-3)
assert "torch_keel" not in sys.modules
"""
    run_python("-c", program)


@gpu
def test_after_one_call_nothing_synchronizes_the_stream_and_a_graph_replays(gpu, operator):
    def both():
        result = operator(data, window)
        return result, *torch.autograd.grad(result.sum(), data)

    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    with torch.cuda.stream(stream):
        data, window = operands(gpu, (3, 500))
        both()
        torch.cuda.set_sync_debug_mode("error")
        try:
            both()
        finally:
            torch.cuda.set_sync_debug_mode("default")
    with torch.cuda.graph(graph, stream=stream):
        replayed = both()
    data.detach().normal_()
    graph.replay()
    assert relative_error(replayed[0], operator(exact(data), exact(window)).detach()) < 1e-12
    assert torch.equal(replayed[1], both()[1])


@gpu
def test_five_hundred_clips_compile_one_stft_and_few_convolutions(tmp_path):
    program = """
import torch
from torch_keel import signal
window, kernel = torch.hann_window(400, device="cuda"), torch.randn(20_000, device="cuda")
for samples in range(201, 20_000, 39):
    clip = torch.randn(1 + samples % 3, samples, device="cuda")
    signal.stft(clip, 400, 160, window=window, return_complex=True)
    signal.fftconv(clip, kernel[:129], "same")
    signal.fftconv(clip, kernel[:samples], "causal")
"""
    log = run_python("-c", program, KEEL_CACHE_DIR=str(tmp_path), KEEL_LOG="info").stderr
    assert log.count("compiling keel_analysis") == 1
    assert log.count("compiling") - 1 == log.count("compiling keel_convolution") <= 12


@pytest.mark.parametrize(
    "operator", [signal.spectrogram, partial(signal.stft, return_complex=True)]
)
def test_a_result_is_no_view_under_dynamic_shapes(operator):
    torch.compiler.reset()
    compiled = torch.compile(lambda x: operator(x, 16).detach_(), dynamic=True, backend="aot_eager")
    data = torch.randn(3, 120)
    torch.testing.assert_close(compiled(data), operator(data, 16))

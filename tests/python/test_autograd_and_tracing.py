"""The ways of differentiating, tracing and scripting that PyTorch's own transforms support.

Each is tried on Keel's operators, and on PyTorch's under the override. The emulator lets the
override fuse `torch.stft` and `torch.istft` without a GPU.
"""

import contextlib
import io
from functools import partial

import pytest
import torch
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils.checkpoint import (
    CheckpointPolicy,
    checkpoint,
    create_selective_checkpoint_contexts,
)
from torch.utils.flop_counter import FlopCounterMode

from support import exact, relative_error
from torch_keel import fft, signal

pytestmark = pytest.mark.filterwarnings(
    "ignore:`torch.jit", "ignore:Torchinductor does not support", "ignore:There is a performance"
)

# Each takes a batch of signals, and six positive values that are its window or its kernel.


def keel_rfft(x, w):
    return fft.irfft(fft.rfft(x, 32, norm="ortho") * w.sum(), n=20)


def keel_fft2(x, w):
    columns = x.unsqueeze(-1) * w.clone()
    return torch.view_as_real(fft.fft2(columns.transpose(1, 2), centered=True))


def keel_stft(x, w):
    return torch.view_as_real(signal.stft(x, 8, 2, 6, w, return_complex=True))


def keel_istft(x, w):
    return signal.istft(torch.complex(x, x * 2).unflatten(-1, (5, 4)), 8, 2, 6, w)


def keel_spectrogram(x, w):
    return signal.spectrogram(x, 6, 2, window=w, power=1.0, eps=0.1)


def keel_fftconv(x, w):
    return signal.fftconv(x, w, "causal") + signal.fftconv(x, w, "circular")


def keel_dct(x, w):
    return fft.idctn(fft.dct(x * w.sum(), 3, 16), dim=[1], norm="ortho")


def keel_dst(x, w):
    return fft.idst(fft.dst(x * w.sum(), 3, 16), norm="ortho")


def torch_rfft(x, w):
    return torch.fft.irfft(torch.fft.rfft(x, 32, norm="ortho") * w.sum(), n=20)


def torch_stft(x, w):
    return torch.view_as_real(torch.stft(x, 8, 2, 6, w, return_complex=True))


def torch_istft(x, w):
    return torch.istft(torch.complex(x, x * 2).unflatten(-1, (5, 4)), 8, 2, 6, w)


KEELS = [
    keel_rfft,
    keel_fft2,
    keel_stft,
    keel_istft,
    keel_spectrogram,
    keel_fftconv,
    keel_dct,
    keel_dst,
]
TORCHS = [torch_rfft, torch_stft, torch_istft]


@pytest.fixture(params=KEELS + TORCHS)
def function(request):
    with fft.override(request.param in TORCHS):
        yield request.param


class Module(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


def operands(device, rows=3):
    data = torch.randn(rows, 20, dtype=torch.float64, device=device, requires_grad=True)
    return data, torch.rand(6, dtype=torch.float64, device=device) + 0.5


def value_and_gradient(function, data, window):
    result = function(data, window)
    return result.detach(), torch.autograd.grad(result.sin().sum(), data)[0]


def assert_eager_result(got, function, data, window):
    """`got` is a value and a gradient. The reference is a plain call, without the override."""
    with fft.override(False):
        want = value_and_gradient(function, exact(data), exact(window))
    torch.testing.assert_close(got, want, check_device=False)


def test_a_buffer_may_be_overwritten_before_the_backward_pass(kernel_site, function):
    data, window = operands(kernel_site)
    original = window.clone()
    result = function(data, window)
    window.fill_(7)
    got = result.detach(), torch.autograd.grad(result.sin().sum(), data)[0]
    assert_eager_result(got, function, data, original)


def test_a_fixed_signal_may_be_overwritten_before_a_learned_kernels_gradient(site):
    data, kernel = torch.randn(20, device=site), torch.randn(6, device=site, requires_grad=True)
    result, total = signal.fftconv(data, kernel), data.sum()
    data.zero_()
    torch.testing.assert_close(torch.autograd.grad(result.sum(), kernel)[0], total.expand(6))


def test_a_window_may_be_an_inference_tensor(kernel_site, function):
    data, window = operands(kernel_site)
    with torch.inference_mode():
        frozen = window.clone()
    assert_eager_result(value_and_gradient(function, data, frozen), function, data, window)


def test_inference_mode_and_autocast(kernel_site, function):
    data, window = (tensor.detach().float() for tensor in operands(kernel_site))
    want = function(data, window)
    for context in (torch.inference_mode(), torch.autocast(kernel_site)):
        with context:
            torch.testing.assert_close(function(data, window), want)


@pytest.mark.parametrize("counted", ["forward", "backward"])
@pytest.mark.parametrize("learned", [False, True])
def test_checkpointing_with_a_dispatch_mode_over_one_pass(kernel_site, function, counted, learned):
    def counter(name):
        return FlopCounterMode(display=False) if name == counted else contextlib.nullcontext()

    data, window = operands(kernel_site)
    with counter("forward"):
        result = checkpoint(function, data, window.requires_grad_(learned), use_reentrant=False)
    with counter("backward"):
        result.sin().sum().backward()
    assert_eager_result((result.detach(), data.grad), function, data, window)


@pytest.mark.parametrize("kind", ["reentrant", "recompute", "save products"])
def test_reentrant_and_selective_checkpointing(kernel_site, function, kind):
    def policy(_context, operator, *_arguments, **_options):
        saves = kind == "save products" and operator is torch.ops.aten.mul.Tensor
        return CheckpointPolicy.MUST_SAVE if saves else CheckpointPolicy.PREFER_RECOMPUTE

    options = {"use_reentrant": kind == "reentrant"}
    if kind != "reentrant":
        options["context_fn"] = partial(create_selective_checkpoint_contexts, policy)
    data, window = operands(kernel_site)
    result = checkpoint(function, data, window, **options)
    result.sin().sum().backward()
    assert_eager_result((result.detach(), data.grad), function, data, window)


def test_saved_tensors_may_be_offloaded(kernel_site, function):
    data, window = operands(kernel_site)
    with torch.autograd.graph.save_on_cpu():
        got = value_and_gradient(function, data, window)
    assert_eager_result(got, function, data, window)


@pytest.mark.parametrize("learned", [False, True])
def test_forward_mode_batched_gradients_and_double_backward(kernel_site, function, learned):
    data, window = operands(kernel_site, rows=2)
    inputs = data, window.requires_grad_(learned)
    options = {"fast_mode": True, "check_batched_grad": True}
    assert torch.autograd.gradcheck(function, inputs, check_forward_ad=True, **options)
    assert torch.autograd.gradgradcheck(function, inputs, check_fwd_over_rev=True, **options)


def test_torch_func(kernel_site, function):
    data, window = operands(kernel_site)
    tangent = torch.randn_like(data)
    apply = partial(function, w=window)
    gradient = torch.func.grad(lambda x: apply(x).sin().sum())(data.detach())
    value = torch.func.functionalize(apply)(data.detach())
    assert_eager_result((value, gradient), function, data, window)
    torch.testing.assert_close(torch.func.vmap(apply)(data[:, None])[:, 0], value)
    with forward_ad.dual_level():
        want = forward_ad.unpack_dual(apply(forward_ad.make_dual(data, tangent))).tangent
    torch.testing.assert_close(torch.func.jvp(apply, (data,), (tangent,))[1], want)


def through_a_file(scripted):
    saved = io.BytesIO()
    torch.jit.save(scripted, saved)
    saved.seek(0)
    return torch.jit.load(saved)


def exported(function, inputs, strict):
    sizes = (({0: torch.export.Dim.DYNAMIC}, None),)
    program = torch.export.export(Module(function), inputs, dynamic_shapes=sizes, strict=strict)
    return program.run_decompositions().module()


TRACERS = {
    "jit.script": lambda function, _: through_a_file(torch.jit.script(function)),
    "jit.trace": lambda function, inputs: through_a_file(torch.jit.trace(function, inputs)),
    "fx": lambda function, _: torch.fx.symbolic_trace(function),
    "make_fx": lambda function, inputs: make_fx(function, tracing_mode="symbolic")(*inputs),
    "export": partial(exported, strict=False),
    "strict export": partial(exported, strict=True),
}


@pytest.mark.parametrize("tracer", TRACERS)
def test_a_traced_function_serves_another_batch(kernel_site, function, tracer):
    if tracer.startswith("jit.") and not hasattr(torch.jit, "script"):
        pytest.skip("this PyTorch has no TorchScript")
    traced = TRACERS[tracer](function, operands(kernel_site))
    inputs = operands(kernel_site, rows=7)
    assert_eager_result(value_and_gradient(traced, *inputs), function, *inputs)


@pytest.mark.parametrize("function", KEELS, indirect=True)
@pytest.mark.parametrize("tracer", ["export", "strict export", "compile"])
def test_the_batch_size_may_depend_on_data(device, function, tracer):
    def selected(data, window, mask):
        return function(data[mask], window)

    data, window = operands(device, rows=9)
    rows = torch.arange(9, device=device)
    if tracer == "compile":
        torch.compiler.reset()
        traced = torch.compile(selected, fullgraph=True, backend="aot_eager")
    else:
        example = data, window, rows < 4
        program = torch.export.export(Module(selected), example, strict=tracer != "export")
        traced = program.run_decompositions().module()
    for mask in (rows < 4, rows > 1, rows == 5):
        with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
            got = value_and_gradient(lambda x, w, mask=mask: traced(x, w, mask), data, window)
        assert_eager_result(got, partial(selected, mask=mask.cpu()), data, window)


@pytest.mark.parametrize(
    "transform",
    [
        fft.rfft,
        partial(fft.fft, centered=True),
        partial(fft.ifft, n=5),
        partial(fft.rfft, dim=0),
        fft.dctn,
        partial(signal.spectrogram, n_fft=4, pad_mode="constant"),
        lambda x: signal.fftconv(x, x.new_ones(5), "causal"),
        lambda x: signal.fftconv(x, x, "full"),
    ],
)
def test_the_length_may_depend_on_data(device, transform):
    def selected(data, mask):
        # The selected dimension is outermost in memory, and last.
        return transform(data[mask].T)

    data, rows = torch.randn(9, 4, device=device), torch.arange(9, device=device)
    program = torch.export.export(Module(selected), (data, rows < 4)).run_decompositions()
    for mask in (rows < 4, rows > 1):
        torch.testing.assert_close(program.module()(data, mask), selected(data, mask))


def test_strides_that_depend_on_data_are_traced_as_they_will_be(device):
    def selected(data, mask):
        return fft.fft(data[:, mask].contiguous().permute(2, 1, 0), dim=0)

    inputs = torch.randn(3, 9, 4, device=device), torch.arange(9, device=device) < 5
    (output,) = torch.export.export(Module(selected), inputs).graph.output_node().args[0]
    traced = output.meta["val"]
    (count,) = traced.shape[1].node.expr.free_symbols
    strides = [s if isinstance(s, int) else s.node.expr.subs(count, 5) for s in traced.stride()]
    assert tuple(strides) == selected(*inputs).stride()


@pytest.mark.parametrize(
    "transform",
    [
        lambda z, w: signal.fftconv(z, w),
        # Too long for the fused kernel.
        lambda z, w: signal.fftconv(z[0].repeat(3000), w.repeat(10_000)) / 1e5,
        lambda z, w: signal.istft(signal.stft(z, 6, 2, window=w), 6, 2, return_complex=True),
        lambda z, w: fft.ihfft(fft.hfft2(z * w[0])),
        lambda z, w: fft.dct(z * w[0], 4),
    ],
)
def test_complex_gradients_keep_their_signs_under_a_dispatch_mode(site, transform):
    """Below a mode, PyTorch no longer resolves a lazy conjugate that a kernel makes."""

    def gradients():
        return torch.autograd.grad(transform(*inputs).abs().sum(), inputs)

    options = {"dtype": torch.complex128, "device": site, "requires_grad": True}
    inputs = torch.randn(3, 20, **options), torch.randn(6, **options)
    want = gradients()
    with FlopCounterMode(display=False):
        got = gradients()
    torch.testing.assert_close(got, want)


LAZY_VIEWS = {
    "conj": lambda z: fft.ifft(z.conj()),
    "neg": lambda z: fft.rfft(z.conj().imag),
    "stft": lambda z: signal.stft(z.conj(), 8, window=z[0, :8].conj().imag),
    "istft": lambda z: signal.istft(z.conj(), 8),
    "fftconv": lambda z: signal.fftconv(z, z.conj()),
    "dct": lambda z: fft.dct(z.conj().imag),
    "torch.fft": lambda z: torch.fft.ifft(z.conj()),
}


@pytest.mark.parametrize("name", LAZY_VIEWS)
@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
@pytest.mark.parametrize("lazy_input", [False, True])
def test_a_compiled_function_keeps_a_lazy_sign(device, name, backend, lazy_input):
    torch.compiler.reset()
    compiled = torch.compile(LAZY_VIEWS[name], fullgraph=True, backend=backend)
    # A graph's first run is under a dispatch mode of the compiler's, and later ones are not.
    for _ in range(2):
        data = torch.randn(5, 16, dtype=torch.complex64, device=device)
        data = data.conj() if lazy_input else data
        with fft.override():
            got = compiled(data)
        assert relative_error(got, LAZY_VIEWS[name](exact(data))) < 1e-5

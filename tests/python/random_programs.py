"""Seeded random programs around transforms, and a check of their compiled form.

python tests/python/random_programs.py FIRST_SEED SECONDS [DEVICE]
"""

import contextlib
import math
import random
import sys
import time
import warnings
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import torch

import torch_keel
from support import switched_on

# {z} and {w} are complex, {x} and {y} real, and {a} and {b} either. {d} and {e} are dimensions of
# the first operand, {n} and {k} sizes, and {norm} a transform's norm.
POINTWISE = """
{a} * {b}; {z} * {w}; {z} + {a}; {a} - {z}; {z} * {x}; torch.add({z}, {w}, alpha=2 - 1j); -{z}
{z} / ({w}.abs() + 1); {a} / ({w} + 9); {z} / 3; (2 - 1j) / ({z} + 9j); {z} * 0.5j; 1j * {x}
2 - {z}; {z}.conj(); {z}.conj() * {w}; {z}.conj_physical(); {z}.resolve_conj(); {z}.real; {z}.imag
{z}.abs(); {z}.conj().imag * 2; {z} ** 2; {z}.square().real; torch.exp(1j * {x}); torch.exp({z} / 9)
{z}.sgn(); torch.polar({x}.abs() + 1, {x} * 2); torch.complex({x}, {x}.cos()); ({z} + 9).angle()
({z} + 9).sqrt(); torch.where({x} > 0.1, {z}, {w}); torch.where({x} > 0.1, {z}, 0)
{z} * ({x} > 0.1); {x}.tanh(); {x}.to({z}.dtype); {z}.to(torch.complex128); {z} * {z}.size(-1)
{z} / {z}.size(0) ** 0.5; {z} * torch.arange({z}.size(-1), device={z}.device)
{z} * torch.tensor(1.5); {z} + {w}.sum()
"""
MOVEMENT = """
{a}.transpose({d}, {e}); {a}.flip({d}); {a}.roll({k}, {d}); fft.fftshift({a})
fft.ifftshift({a}, {d}); {a}[..., :{k}]; {a}[..., 1:]; {a}[::2]; {a}.select({d}, 0)
{a}.unsqueeze({d}); {a}.flatten(); {a}.clone(); {a}.contiguous(); {a}[:1].expand({a}.shape)
{a}.unfold(-1, 3, 2); {a}.repeat(2, 1, 1); {a}.diagonal(); F.pad({a}, (0, {k}))
F.pad({a}, ({k}, 1), value=2); F.pad({a}, (0, -1, 0, 2)); torch.cat([{a}, {b}], {d})
torch.stack([{z}, {z}.conj()], -1); {a}.sum({d}, keepdim=True); {z}.mean({d}); {a}.chunk(2, {d})[1]
torch.view_as_real({z}.resolve_conj()); torch.view_as_complex(torch.stack([{x}, -{x}], -1))
{z} @ {w}.mT; {z}.cumsum({d}); {z}.clone().as_strided((2, 2), (1, 2)); {z}[..., [0, 2, 0]]
torch.einsum("abc,dbc->adc", {z}.repeat(1, 4, 1), {w}.conj().repeat(1, 4, 1))[1:, :, None]
{a}[:{b}.size(0) // 2]; {a}[..., :{b}.size(-1) - 1] * 2; {z}.conj()[..., 1:].imag.cumsum(0)
"""
TRANSFORMS = """
fft.fft({a}, dim={d}, norm={norm}); fft.ifft({a}, n={n}, dim={d}, norm={norm}); fft.fft2({a})
fft.rfft({x}, n={n}, dim={d}, norm={norm}); fft.irfft({z}, n={n}, dim={d}, norm={norm})
fft.rfft({x}); fft.rfftn({x}, s=({n}, {k}), norm={norm}); fft.irfft2({z}, s=({k}, {n}), norm={norm})
fft.hfft({z}); fft.ifft2({z}, s=({n}, {n})).real * 2; fft.ifft({z}, n={n}).imag + 1
fft.fft({z}, n={n})[..., :{k}] * 2; fft.ihfft({x}, n={n}); fft.irfft({z})[..., :{k}].sin()
keel.fft({a}, n={n}); keel.irfft({z}, dim={d})
fft.irfft(fft.rfft({x}, 25) * fft.rfft({y}, 25), 25)[..., :{n}] + 1
fft.irfft(fft.rfft({x}, {n}, norm={norm}) * fft.rfft({y}, {n}), {n})
fft.ifft(fft.fft({z}, 27) * fft.fft({w}, 27), norm={norm})
torch.stft({x}.flatten(), 8, 3, window={x}.flatten()[:8].cos(), return_complex=True).abs() ** 2
torch.stft({x}.flatten(), 6, 2, center=False, normalized=True, return_complex=True)
"""
# {Z}, {X} and {Y} are a value, perhaps under one more operator. {m} has a large prime factor.
CHAINS = """
fft.ifft(fft.fft({Z}, dim={d}) * {w}, dim={d}, norm={norm}); fft.fft(fft.ifft({Z}) * {X}.cos())
fft.irfft(fft.rfft({X}, 2 * {k}, {d}, {norm}) * 2j, 2 * {k}, {d})[..., :{n}] * 3
fft.irfft(fft.rfft({X}, 12)[..., :{k}] * ({w}[..., :1] + 1), 12, norm={norm}).roll({k}, -1)
fft.ifft(fft.fft({X}, {n}) * torch.arange({n}, device={x}.device), norm={norm}).real[..., 1:] + 1
fft.fft(fft.ifft(F.pad({X}, (2, {k}))) ** 2).real.flip(-1); fft.hfft(fft.rfft({X}, 8).conj() * 2)
fft.ifftn(fft.ifftshift(fft.fftshift(fft.fftn({Z})) * {w}))[..., 1:, 1:].abs()
fft.irfftn(fft.rfftn({X}, norm={norm}) * 1j)[:, 1:] * 2
(fft.fftn(F.pad({X}, (1, 2, {k}, 0))) + 0.3j).angle().cos()
fft.ifft2(fft.fft2(F.pad({Z}, (2, 1, 1, {k})), s=({m}, 12)) * 0.5j)[..., 2:{n}, 1:{k}] + 1
fft.irfft2(fft.rfft2({X}, s=({k}, {m})) / 3, s=({k}, {m})).tanh(); fft.rfft2({X} * {y}).abs() ** 2
fft.fftshift(fft.rfft({X}.flatten(-2).unfold(-1, 6, 2) * 2), -2).flatten() * 2
fft.irfft({Z} / ({w}.abs() + 1), 2 * {k}).transpose({d}, {e}).clamp(-1, 1).sigmoid()
torch.stack([(t := fft.fft({Z})).real, t.imag], {d}) * 2
torch.cat([(t := fft.irfft({Z})), t[..., :2]], -1)
fft.ifft(torch.view_as_complex(torch.view_as_real(fft.fft({Z}).contiguous()).tanh()))
(t := fft.rfft2({X}, s=(9, 24)))[..., :2, :3] * t[..., -2:, 1:4]; fft.fft({Z}).select({d}, 1).exp()
fft.irfft2(written({z}.new_zeros(2, 9, 13), lambda t: t[:, -2:, 1:3].copy_({z}[:2, :2, :2]))) * 9
torch.istft(torch.stft({X}.flatten(), 8, 3, return_complex=True) * 2j, 8, 3)
{Z}.reshape(-1, 1, {z}.size(-1)) @ {w}.reshape(-1, {z}.size(-1), 1); {z}.real * {z}.imag.relu()
"""
# These may become signal operators.
OPERATORS = """
fft.irfft(fft.rfft({X}, {m}) * fft.rfft({Y}, {m}).conj(), {m}, norm={norm})[..., {k} - 2:{n}] * 2
fft.irfft(fft.rfft({X}, {n}) / {k} * fft.rfft({y}[..., :3], {n}), {n})[..., {k} - 1:].cos()
fft.ifft((fft.fft({Z}, 37).conj() * fft.fft({w}[:1], 37)).sum({d}, keepdim=True))[..., :{k}] + 1
fft.ifft(fft.fft(F.pad({X}, ({k}, 0)), 23) * fft.fft({y}, 23)[:, None], norm={norm}).real * 2
fft.irfft2(fft.rfft2({X}, ({n}, 19)) * fft.rfft2({y}[0], ({n}, 19)), ({n}, 19))[..., 1:, {k}:] / 2
fft.ifft2(fft.fft2({Z}, (37, {n})) * fft.fft2({w}[:, :2, :3], (37, {n})).conj())[:, :{k}, :{k}] * 2
fft.irfft(((t := fft.rfft({X}, 2 * {s} + 1)) * t.conj()).conj(), 2 * {s} + 1)[..., :{s}] / 9
stft({X}.flatten(1), 8, 3)[..., 1:].transpose({d}, {e}).abs().square()
(t := stft({X}.flatten(), 12, {k}, 8, {y}.flatten()[:8].detach())).real ** 2 + t.imag ** 2
torch.view_as_real(stft({X}.flatten(), 16, 5, pad_mode="constant")).pow(2).sum(-1)
torch.einsum("bix,oix->box", {Z}.repeat(1, 2, 9)[..., :32], {w}.repeat(1, 2, 9)[..., -32:]) / 3
(t := {Z}.repeat(3, 1, 12)).permute(2, 1, 0).conj() @ t.roll(1, {d}).permute(2, 0, 1) / 9
fft.fftshift(fft.rfft2({X}, s=(9, 24)), -2)[..., {k}:, 1:3]
written(fft.rfft2({X}, s=(9, 24)), lambda t: t[..., :{k}, :2].zero_())[..., 4:, :3] * 2
"""
WRITES = """
written({z}, lambda t: t.mul_({a})); written({z}, lambda t: t[..., :2].copy_({w}[..., -2:]))
written({z}, lambda t: t.imag.zero_()); written({z}, lambda t: t.select({d}, 0).add_(1j))
written(torch.zeros_like({z}), lambda t: t[..., :{k}].copy_({z}[..., :{k}]))
written({z}, lambda t: t.index_put_((torch.tensor([1, 0], device=t.device),), t[:2] * 2))
written(-{z}, lambda t: t.index_add_(-1, torch.tensor([1, 1], device=t.device), t[..., :2].exp()))
written(fft.rfft({x}, 2 * {k}), lambda t: t[..., 1:{k}].mul_(2)); {z}[[1, 0, 1]] * {w}.sum().conj()
"""
# {s} is a size of an input, which may be dynamic.
SIZES = """
fft.irfft(fft.rfft({X}, 2 * {s}) * 2j, 2 * {s})[..., :{s}] / {s}
fft.irfft(fft.rfft({X}, {s}, {d}).conj(), {s}, {d}).flip({d}) * {s} ** -0.5; fft.fft({Z} - {s})[-2:]
fft.ifft(fft.fft(F.pad({X}, ({s} // 2, {s}))) ** 2).real[..., {s} // 2:] + 1; fft.ifft({Z})[..., -1]
fft.ifft(fft.fftshift(fft.fft({Z}), -1).roll({s} // 3, -1) * 2, norm={norm})[..., 1:-1] * {s}
fft.ifft2(fft.ifftshift(fft.fftshift(fft.fft2(fft.ifftshift({Z}))) * {w})).roll(1, {d}) / 2
fft.rfft({X}.flatten(0, 1) * 2).unflatten(0, {x}.shape[:2]).abs(); fft.fft({Z}).flatten(1).exp()
fft.fft(torch.cat([{Z}[..., {s} // 2:], {w}.flip(-1)], -1))
fft.fft({Z}, {s} + 1).roll({s}, {d}); fft.rfft({X}.unfold(-1, 3, {s} // 3) * 2)
torch.cat([(t := fft.irfft({Z}, 5 * {s} + 2))[..., -{s}:], t[..., :{k}]], -1)
fft.rfft(F.pad({X}, (-({s} // 4), {k})) * 2)[..., :{s} // 2] * 2; fft.fft({Z}[..., ::{s} // 2] * 2)
"""
FAMILIES = [
    [text.strip() for line in family.strip().splitlines() for text in line.split(";")]
    for family in (
        POINTWISE,
        POINTWISE,
        MOVEMENT,
        TRANSFORMS,
        CHAINS,
        CHAINS,
        OPERATORS,
        WRITES,
        SIZES,
    )
]


def written(tensor, write):
    tensor = tensor.clone()
    write(tensor)
    return tensor


NAMES = {"torch": torch, "fft": torch.fft, "F": torch.nn.functional, "keel": torch_keel.fft}
NAMES |= {"written": written, "stft": partial(torch.stft, return_complex=True)}
# Some programs in single precision have v0, v1 and their real results in these dtypes.
NARROW = {1: (torch.bfloat16, torch.complex64), 5: (torch.float16, torch.complex32)}
SINGLE = {torch.float64: torch.float32, torch.complex128: torch.complex64}


@dataclass
class Program:
    """A function of the tensors v0 to v3, on the CPU and in double precision."""

    seed: int
    source: str
    inputs: list
    is_single: bool
    trains: bool
    dynamic: bool
    narrow: tuple = ()

    def function(self):
        names = NAMES | {"__name__": __name__}
        exec(compile(self.source, f"<program {self.seed}>", "exec"), names)
        return names["program"]

    def run(self, function, device, is_single):
        """The results, the gradients and the inputs afterwards."""
        dtypes = [SINGLE[t.dtype] if is_single else t.dtype for t in self.inputs]
        if is_single:
            dtypes[: len(self.narrow)] = self.narrow
        inputs = [laid_out(*pair, device) for pair in zip(self.inputs, dtypes, strict=True)]
        leaves = [tensor.requires_grad_() for tensor in inputs[:3] if self.trains]
        results = list(function(*inputs))
        learned = [result for result in results if result.requires_grad]
        # A conjugated gradient reaches the backward graph with its bit set.
        weights = [(result.detach() + 1).clone().conj() for result in learned]
        gradients = (
            torch.autograd.grad(learned, leaves, weights, allow_unused=True) if learned else []
        )
        return results, [gradient for gradient in gradients if gradient is not None], inputs

    def with_larger_inputs(self):
        """Run first, it has the next call take a graph with dynamic sizes. None if it fails."""

        def grown(tensor, dim):
            more = tensor.flip(dim).split(1 + (self.seed + dim) % 2, dim)[0]
            return torch.cat([tensor, more], dim) if tensor.size(dim) > 1 else tensor

        inputs = self.inputs
        for dim in range(3) if self.dynamic else [self.seed % 3]:
            inputs = [laid_out_as(tensor, grown(tensor, dim)) for tensor in inputs]
        larger = replace(self, inputs=inputs)
        with contextlib.suppress(RuntimeError, IndexError, ValueError):
            larger.run(larger.function(), "cpu", is_single=False)
            return larger
        return None

    def __str__(self):
        inputs = [(t.dtype, tuple(t.shape), t.stride(), t.storage_offset()) for t in self.inputs]
        return f"{vars(self) | {'source': '', 'inputs': inputs}}\n{self.source}"


def laid_out(tensor, dtype, device):
    """A copy with the same strides, offset and conjugate bit."""
    plain = tensor.conj() if tensor.is_conj() else tensor
    memory = plain.as_strided((plain.untyped_storage().nbytes() // plain.itemsize,), (1,), 0)
    memory = memory.to(device, dtype, copy=True)
    copy = memory.as_strided(plain.shape, plain.stride(), plain.storage_offset())
    return (copy.conj() if tensor.is_conj() else copy).detach()


def laid_out_as(model, values):
    """With the model's order, gaps and conjugate bit, so that one graph can serve both."""
    order = sorted(range(3), key=lambda dim: -model.stride(dim))
    offset = model.storage_offset()
    gap = int(model.untyped_storage().nbytes() > (offset + model.numel()) * model.itemsize)
    tensor = stored_in(values.new_zeros, values.shape, order, gap, offset).copy_(values)
    return tensor.conj() if model.is_conj() else tensor


def stored_in(allocate, shape, order, gap, offset):
    stored = [shape[dim] + gap for dim in order]
    memory = allocate(offset + math.prod(stored))
    return memory[offset:].view(stored).movedim((0, 1, 2), order)[tuple(map(slice, shape))]


def random_input(dice, shape, dtype):
    generator = torch.Generator().manual_seed(dice.getrandbits(31))
    shape = [size if dice.random() < 0.85 else 1 for size in shape]
    order = dice.sample(range(3), 3) if dice.random() < 0.3 else [0, 1, 2]
    gap, offset = (dice.choice([0, 0, 0, 1]) for _ in range(2))
    allocate = partial(torch.randn, dtype=dtype, generator=generator)
    tensor = stored_in(allocate, shape, order, gap, offset)
    return tensor.conj() if dice.random() < 0.15 else tensor


def random_expression(dice, values):
    def recent(accepts):
        names = [name for name, tensor in values.items() if accepts(tensor)]
        return names[-1 - min(int(dice.expovariate(0.7)), len(names) - 1)]

    kinds = {"zw": torch.is_complex, "xy": torch.is_floating_point, "ab": torch.is_tensor}
    fields = {letter: recent(accepts) for letters, accepts in kinds.items() for letter in letters}
    fields |= {letter: dice.randint(-3, -1) for letter in "de"}
    fields |= {"n": dice.randint(4, 20), "k": dice.randint(2, 7)}
    fields["norm"] = repr(dice.choice([None, None, "ortho", "forward"]))
    fields["m"] = dice.choice([37, 74])
    fields["s"] = f"v{dice.randrange(4)}.size({dice.randrange(3)})"
    for letter in "zxy":
        wrapper = dice.choice([*FAMILIES[0], *FAMILIES[2]]) if dice.random() < 0.6 else "{a}"
        fields[letter.upper()] = f"({wrapper.format(**fields | {'a': fields[letter]})})"
    return dice.choice(dice.choice(FAMILIES)).format(**fields)


def generate(seed):
    dice = random.Random(seed)
    shape = [dice.choice([2, 3, 4, 4, 5, 6, 7, 8, 8, 9]) for _ in range(3)]
    dtypes = [torch.complex128, torch.float64] * 2
    inputs = [random_input(dice, shape, dtype) for dtype in reversed(dtypes)]
    values, lines = {f"v{i}": tensor for i, tensor in enumerate(inputs)}, []
    steps = dice.randint(3, 12)
    while len(lines) < steps:
        expression = random_expression(dice, values)
        try:
            result = eval(expression, NAMES | values)
        except (RuntimeError, IndexError, TypeError, ValueError):
            continue
        if 0 < result.numel() < 5000 and 1e-3 < result.abs().max() < 1e3:
            lines.append(f"v{len(values)} = {expression}")
            values[f"v{len(values)}"] = result
    computed = list(values)[4:]
    unused = [name for name in computed if sum(f"{name}" in line for line in lines) == 1]
    results = dict.fromkeys([*unused, dice.choice(computed)])
    trains = dice.random() < 0.5
    if not trains and dice.random() < 0.2:
        lines.append(dice.choice(["v3.mul_(2j)", "v2.add_(1)", "v3[0] = v3[-1] + 1"]))
    is_single, dynamic = dice.random() < 0.75, dice.random() < 0.4
    narrow = NARROW.get(seed % 8, ()) if is_single else ()
    if narrow:
        for tensor, dtype in zip(inputs, narrow, strict=False):
            tensor.copy_(tensor.to(dtype))
        lines.insert(0, "stored, v0, v1 = v0.dtype, v0.to(v2.dtype), v1.to(v3.dtype)")
        results = [name if values[name].is_complex() else f"{name}.to(stored)" for name in results]
    body = "".join(f"    {line}\n" for line in [*lines, f"return [{', '.join(results)}]"])
    source = f"def program(v0, v1, v2, v3):\n{body}"
    return Program(seed, source, inputs, is_single, trains, dynamic, narrow)


def error(got, want):
    assert (got.shape, got.is_complex()) == (want.shape, want.is_complex())
    wide = got.detach().cpu().to(want.dtype)
    return ((wide - want.detach()).abs().max() / want.abs().max().clamp_min(1)).item()


def layout(results, inputs):
    """Each result's dtype and strides, and the first tensor that has its memory."""
    memory = [tensor.untyped_storage().data_ptr() for tensor in (*inputs, *results)]
    return [
        (
            t.dtype,
            [step for step, size in zip(t.stride(), t.shape, strict=True) if size > 1],
            memory.index(t.untyped_storage().data_ptr()),
        )
        for t in results
    ]


class WrongResultError(Exception):
    pass


def check(program, device, backend="inductor", kernels=contextlib.nullcontext):
    """False for a program that is ill-conditioned, or that PyTorch's compiler gets wrong too."""

    larger = program.with_larger_inputs() if program.dynamic or program.seed % 5 == 0 else None

    def compiled(override):
        torch.compiler.reset()
        with torch_keel.fft.override(override), kernels():
            function = torch.compile(program.function(), dynamic=program.dynamic, backend=backend)
            if larger:
                larger.run(function, device, program.is_single)
            # A small call with a new length gets no kernel of its own.
            with switched_on("unforce_kernels", bool(larger) and program.seed % 3 == 0):
                return program.run(function, device, program.is_single)

    def compare(got):
        for mine, right, limit in zip(chain(*got), exact, limits, strict=True):
            if not error(mine, right) <= limit:
                raise WrongResultError(f"The error is {error(mine, right)}, and may be {limit}.")

    try:
        exact = [*chain(*program.run(program.function(), "cpu", is_single=False))]
        with torch_keel.fft.override():
            eager = program.run(program.function(), device, program.is_single)
        floor = 2e-5 if program.is_single else 1e-12
        if program.narrow:
            floor = torch.finfo(program.narrow[0]).eps / 10
        limits = [floor + 8 * error(*pair) for pair in zip(chain(*eager), exact, strict=True)]
    except RuntimeError:
        return False
    if not all(limit < 100 * floor for limit in limits):
        return False
    try:
        fused = compiled(override=True)
        compare(fused)
    except Exception as failure:
        try:
            compare(compiled(override=False))
        except Exception as other:
            # That PyTorch raises an error is no excuse for a wrong result.
            if isinstance(other, WrongResultError) or not isinstance(failure, WrongResultError):
                print(f"PyTorch fails on program {program.seed} too: {failure!r:.300}")
                return False
        raise
    if backend == "inductor" and layout(fused[0], fused[2]) != layout(eager[0], eager[2]):
        try:
            stock = compiled(override=False)
        except Exception:
            return False
        for mine, *others in zip(
            *(layout(run[0], run[2]) for run in (fused, eager, stock)), strict=True
        ):
            assert mine in others, (mine, others)
    return True


def main(first_seed, seconds, device="cuda"):
    import traceback

    from torch_keel._compile import graph

    graph.DEVICE_TYPES.add(device)
    backend = "force_kernels" if device == "cuda" else "emulate_kernels"
    torch._inductor.config.cpp.simdlen = 1  # The vectorised C++ cannot take some bit casts.
    warnings.simplefilter("ignore")
    deadline, seed, verdicts = time.monotonic() + float(seconds), int(first_seed), []
    while time.monotonic() < deadline:
        program = generate(seed)
        # These programs are too small to get Keel's kernels otherwise.
        kernels = partial(switched_on, backend, seed % 4 > 0)
        try:
            verdicts.append("passed" if check(program, device, kernels=kernels) else "skipped")
        except Exception:
            verdicts.append("failed")
            print(program, traceback.format_exc()[-1500:], sep="", flush=True)
        seed += 1
    print({verdict: verdicts.count(verdict) for verdict in ("passed", "skipped", "failed")})
    return "failed" in verdicts


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

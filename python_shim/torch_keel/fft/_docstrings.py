"""The docstrings of the 18 transforms, which differ in a few lines each."""

# The summary, and the example's lines.
_TRANSFORMS = {
    "fft": (
        "Computes the discrete Fourier transform along one dimension",
        ">>> fft.fft(torch.arange(4.0))",
        "tensor([ 6.+0.j, -2.+2.j, -2.+0.j, -2.-2.j])",
        ">>> fft.fft(torch.ones(4), centered=True).abs()  # The zero frequency is at n // 2.",
        "tensor([0., 0., 4., 0.])",
    ),
    "ifft": (
        "Computes the inverse of :func:`fft` along one dimension",
        ">>> fft.ifft(torch.tensor([6, -2 + 2j, -2, -2 - 2j])).real",
        "tensor([0., 1., 2., 3.])",
    ),
    "rfft": (
        "Computes the one-sided Fourier transform of real values along one dimension",
        ">>> fft.rfft(torch.arange(4.0))",
        "tensor([ 6.+0.j, -2.+2.j, -2.+0.j])",
        ">>> fft.rfft(torch.randn(8, 1000), n=1024).shape",
        "torch.Size([8, 513])",
    ),
    "irfft": (
        "Computes the inverse of :func:`rfft` along one dimension",
        ">>> spectrum = fft.rfft(torch.tensor([1.5, 2.5, 3.5]))",
        ">>> fft.irfft(spectrum, n=3)",
        "tensor([1.5000, 2.5000, 3.5000])",
    ),
    "hfft": (
        "Computes the Fourier transform of a Hermitian signal along one dimension",
        ">>> fft.hfft(torch.tensor([1, 2 + 1j, 3]))  # The whole signal is 1, 2+1j, 3, 2-1j.",
        "tensor([ 8.,  0.,  0., -4.])",
    ),
    "ihfft": (
        "Computes the inverse of :func:`hfft` along one dimension",
        ">>> half = fft.ihfft(torch.tensor([8.0, 0.0, 0.0, -4.0]))",
        ">>> torch.allclose(half, torch.tensor([1, 2 + 1j, 3]))",
        "True",
    ),
    "fft2": (
        "Computes the discrete Fourier transform over two dimensions",
        ">>> fft.fft2(torch.tensor([[1.0, 2.0], [3.0, 4.0]])).real",
        "tensor([[10., -2.],",
        "        [-4.,  0.]])",
    ),
    "ifft2": (
        "Computes the inverse of :func:`fft2` over two dimensions",
        ">>> images = torch.randn(8, 32, 32, dtype=torch.complex64)",
        ">>> k_space = fft.fft2(images, centered=True)",
        ">>> torch.allclose(fft.ifft2(k_space, centered=True), images, atol=1e-5)",
        "True",
    ),
    "rfft2": (
        "Computes the one-sided Fourier transform of real values over two dimensions",
        ">>> spectra = fft.rfft2(torch.randn(8, 3, 32, 32))",
        ">>> spectra.shape, spectra.dtype",
        "(torch.Size([8, 3, 32, 17]), torch.complex64)",
    ),
    "irfft2": (
        "Computes the inverse of :func:`rfft2` over two dimensions",
        ">>> images = torch.randn(8, 32, 31)",
        ">>> torch.allclose(fft.irfft2(fft.rfft2(images), s=(32, 31)), images, atol=1e-5)",
        "True",
    ),
    "hfft2": (
        "Computes the Fourier transform of a Hermitian signal over two dimensions",
        ">>> spectrum = fft.hfft2(torch.randn(32, 17, dtype=torch.complex64))",
        ">>> spectrum.shape, spectrum.dtype",
        "(torch.Size([32, 32]), torch.float32)",
    ),
    "ihfft2": (
        "Computes the inverse of :func:`hfft2` over two dimensions",
        ">>> spectrum = torch.randn(32, 32)",
        ">>> torch.allclose(fft.hfft2(fft.ihfft2(spectrum)), spectrum, atol=1e-5)",
        "True",
    ),
    "fftn": (
        "Computes the discrete Fourier transform over any dimensions",
        ">>> volumes = torch.randn(2, 10, 10, 10)",
        ">>> fft.fftn(volumes, s=(16, 16, 16)).shape  # Pads and transforms the last three.",
        "torch.Size([2, 16, 16, 16])",
    ),
    "ifftn": (
        "Computes the inverse of :func:`fftn` over any dimensions",
        ">>> volume = torch.randn(8, 8, 8, dtype=torch.complex64)",
        ">>> torch.allclose(fft.ifftn(fft.fftn(volume)), volume, atol=1e-5)",
        "True",
    ),
    "rfftn": (
        "Computes the one-sided Fourier transform of real values over any dimensions",
        ">>> fft.rfftn(torch.randn(2, 16, 16, 16, 3), dim=(1, 2, 3)).shape",
        "torch.Size([2, 16, 16, 9, 3])",
    ),
    "irfftn": (
        "Computes the inverse of :func:`rfftn` over any dimensions",
        ">>> volume = torch.randn(8, 8, 9)",
        ">>> torch.allclose(fft.irfftn(fft.rfftn(volume), s=volume.shape), volume, atol=1e-5)",
        "True",
    ),
    "hfftn": (
        "Computes the Fourier transform of a Hermitian signal over any dimensions",
        ">>> spectrum = fft.hfftn(torch.randn(8, 8, 5, dtype=torch.complex64))",
        ">>> spectrum.shape, spectrum.dtype",
        "(torch.Size([8, 8, 8]), torch.float32)",
    ),
    "ihfftn": (
        "Computes the inverse of :func:`hfftn` over any dimensions",
        ">>> spectrum = torch.randn(8, 8, 8)",
        ">>> torch.allclose(fft.hfftn(fft.ihfftn(spectrum)), spectrum, atol=1e-5)",
        "True",
    ),
}

_TEMPLATE = """{summary}.

It gives the values of :func:`torch.fft.{name}`. The result keeps the input's order of
dimensions in memory.
{note}
Args:
    input: {input}
    {length}
    dim: {dim}
    norm: {norm}

Keyword Args:{centered}
    out (Tensor | None): A tensor for the result, which is resized if its shape differs.

Returns:
    A {result} tensor of the input's shape, with {shape}.
    {dtype}

Example:
    {example}
"""

_ONE_SIDED_NOTE = """
The input is one half of a Hermitian sequence. Whatever breaks that symmetry, such as the
imaginary part of the first entry, is ignored on every device, as PyTorch does on the CPU.
"""
_LENGTH = """n: The length to zero-pad or crop the input to. Default: its size along ``dim``."""
_REAL_LENGTH = """n: The length of the result. The input is zero-padded or cropped to ``n // 2 + 1``
        entries. Default: ``2 * (input.size(dim) - 1)``, so an odd length must be given."""
_LENGTHS = """s: The length to zero-pad or crop each of ``dim`` to, or -1 to leave one as it is.
        Default: the input's sizes."""
_REAL_LENGTHS = """s: The result's length along each of ``dim``, or -1 for its default. The input is
        zero-padded or cropped to these, and to ``s[-1] // 2 + 1`` along the last. Default: the
        input's sizes, but ``2 * (size - 1)`` along the last, so an odd length must be given."""
_DIMS = {
    "": "The dimension to transform. Default: the last.",
    "2": "The dimensions to transform. Default: the last two.",
    "n": "The dimensions to transform. Default: the last ``len(s)``, or all without ``s``.",
}
_NORM = """``"backward"`` (the default) {backward}, ``"forward"`` {forward},
        and ``"ortho"`` divides by ``sqrt({points})``."""
_CENTERED = """
    centered (bool): Whether to compute ``fftshift({name}(ifftshift(input)))``, with both shifts
        along ``dim``. Keel's kernels shift as they load and store, unless a size changes."""
_COMPLEX_DTYPE = """Its dtype is complex128 for input in double precision, complex32 for input in
    half precision outside autocast, and complex64 for bfloat16 and single precision."""
_REAL_DTYPE = """Its dtype is float64 for input in double precision, float16 for input in half
    precision outside autocast, and float32 for bfloat16 and single precision."""


def of_transform(name: str) -> str:
    family = name.rstrip("2n")
    suffix = name.removeprefix(family)
    takes_real, gives_real = family in ("rfft", "ihfft"), family in ("irfft", "hfft")
    points = "prod(s)" if suffix else "n"
    scales = ["does not scale", f"divides by ``{points}``"]
    backward, forward = reversed(scales) if family.startswith("i") else scales
    if suffix:
        length = _REAL_LENGTHS if gives_real else _LENGTHS
        shape = "the sizes ``s`` along ``dim``"
        shape += ",\n    except ``s[-1] // 2 + 1`` along the last of those" if takes_real else ""
    else:
        length = _REAL_LENGTH if gives_real else _LENGTH
        shape = f"``{'n // 2 + 1' if takes_real else 'n'}`` entries along ``dim``"
    summary, *example = _TRANSFORMS[name]
    return _TEMPLATE.format(
        summary=summary,
        name=name,
        note=_ONE_SIDED_NOTE if gives_real else "",
        input=f"A {'real' if takes_real else 'real or complex'} tensor, with any strides.\n"
        "        Integers and booleans are converted to the default dtype.",
        length=length,
        dim=_DIMS[suffix],
        norm=_NORM.format(backward=backward, forward=forward, points=points),
        centered="" if takes_real or gives_real else _CENTERED.format(name=name),
        result="real" if gives_real else "complex",
        shape=shape,
        dtype=_REAL_DTYPE if gives_real else _COMPLEX_DTYPE,
        example="\n    ".join(example),
    )

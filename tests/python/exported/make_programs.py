"""Saves small exported programs, and the values that they give, for test_exported_programs.py.

Run it once for each release, with that release's package on the path:

    PYTHONPATH=build/site python tests/python/exported/make_programs.py

It writes a folder named after the version. The folders of earlier releases are never made again.
"""

from pathlib import Path

import torch

import torch_keel

keel = torch.ops.keel
FAMILIES = ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft")


def transform_calls(real, spectrum):
    """Each of the 18 transforms, with its input and arguments."""
    for family in FAMILIES:
        data = real if family in ("rfft", "ihfft") else spectrum
        yield getattr(keel, family), data, (8, 1, "ortho")
        yield getattr(keel, family + "2"), data, ()
        yield getattr(keel, family + "n"), data, ([4, 3], [2, 0], "forward")


class Transforms(torch.nn.Module):
    def forward(self, real, spectrum):
        results = [op(data, *rest) for op, data, rest in transform_calls(real, spectrum)]
        return *results, keel.fft(real), keel.ifft2(spectrum, centered=True)


class TransformsWithOut(torch.nn.Module):
    def forward(self, real, spectrum):
        return tuple(
            op.out(data, *rest, out=torch.empty_like(op(data, *rest)))
            for op, data, rest in transform_calls(real, spectrum)
        )


class Signals(torch.nn.Module):
    def forward(self, signal, window, filterbank):
        spectra = keel.stft(signal, 8, 2, 6, window, return_complex=True)
        two_sided = keel.stft(signal, 8, 3, 6, window, True, "circular", True, False, True)
        return (
            spectra,
            two_sided,
            keel.stft(signal, 8, 4, 6, window, False, return_complex=False, align_to_window=True),
            keel.istft(spectra, 8, 2, 6, window, length=19),
            keel.istft(spectra, 8, 2, 6, window, padding="same"),
            keel.istft(two_sided, 8, 3, 6, window, normalized=True, return_complex=True),
            keel.spectrogram(signal, 8, pad_mode="constant", filterbank=filterbank),
            keel.spectrogram(signal, 8, 2, 6, window, pad_mode="replicate", power=1.0, eps=0.1),
            *(keel.fftconv(signal, window, m) for m in ("full", "same", "valid", "causal")),
            keel.fftconv(signal, window, "circular"),
            *(keel.dct(signal, kind, 12, -1, "ortho") for kind in (1, 2, 3, 4)),
            keel.idct(signal, 2, None, 0),
            keel.dctn(signal, 3, [3, 9], [0, 1], "forward"),
            keel.idctn(signal),
        )


def main():
    torch.manual_seed(0)
    folder = Path(__file__).with_name(torch_keel.__version__)
    folder.mkdir()
    planes = torch.randn(2, 3, 6), torch.randn(2, 3, 6, dtype=torch.complex64)
    signals = torch.randn(2, 20), torch.rand(6) + 0.5, torch.rand(3, 5)
    values = {}
    for name, module, inputs in (
        ("transforms", Transforms(), planes),
        ("transforms_with_out", TransformsWithOut(), planes),
        ("signals", Signals(), signals),
    ):
        whole = torch.export.export(module, inputs)
        for stem, program in ((name, whole), (f"{name}_decomposed", whole.run_decompositions())):
            # A stack trace holds the paths of the machine that ran this.
            for node in program.graph.nodes:
                node.meta.pop("stack_trace", None)
            torch.export.save(program, folder / f"{stem}.pt2")
            values[stem] = inputs, program.module()(*inputs)
    torch.save(values, folder / "values.pt")
    names = sorted(name for name in torch._C._dispatch_get_all_op_names() if "keel::" in name)
    schemas = (torch._C._get_schema(*name.partition(".")[::2]) for name in names)
    (folder / "schemas.txt").write_text("".join(f"{schema}\n" for schema in schemas))


if __name__ == "__main__":
    main()

import os
import subprocess
import sys
from pathlib import Path

import torch

import torch_keel

ROOT = Path(__file__).resolve().parents[2]
FAMILIES = ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft")
TRANSFORMS = tuple(family + suffix for suffix in ("", "2", "n") for family in FAMILIES)


def takes_real(name):
    return name.startswith(("rfft", "ihfft"))


def random_input(name, shape, device, precision=torch.float32):
    dtype = precision if takes_real(name) else precision.to_complex()
    return torch.randn(shape, dtype=dtype, device=device)


def reference(name, data, **options):
    """torch.fft on the CPU in double precision."""
    plain = data.detach().cpu().resolve_conj().resolve_neg().contiguous()
    wide = plain.to(torch.complex128 if plain.is_complex() else torch.float64)
    return getattr(torch.fft, name)(wide, **options)


def relative_error(got, want):
    assert got.shape == want.shape
    assert got.is_complex() == want.is_complex()
    difference = got.detach().cpu().to(want.dtype) - want
    return float(difference.norm() / want.norm().clamp_min(1e-30))


def assert_matches_reference(name, data, **options):
    got = getattr(torch_keel.fft, name)(data, **options)
    tolerance = 1e-13 if got.dtype in (torch.float64, torch.complex128) else 3e-6
    assert relative_error(got, reference(name, data, **options)) < tolerance
    return got


def run_python(*arguments, check=True, under=(), **variables):
    """A fresh process whose only Keel and PyTorch settings are `variables`."""
    clean = {k: v for k, v in os.environ.items() if not k.startswith(("KEEL_", "PYTORCH_"))}
    done = subprocess.run(
        [*under, sys.executable, *map(str, arguments)],
        env=clean | variables,
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
    )
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done

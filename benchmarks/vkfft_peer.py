"""VkFFT as a peer, through pyvkfft, where that is installed."""

import importlib.util
from functools import partial

from torch import Tensor

from gpu_timing import microseconds
from workloads.transform_table import Row


def version() -> str | None:
    if importlib.util.find_spec("pyvkfft") is None:
        return None
    from pyvkfft.version import __version__, vkfft_version

    return f"VkFFT {vkfft_version()}, through pyvkfft {__version__}"


def time_vkfft(row: Row, data: Tensor, result: Tensor) -> float | None:
    """Unscaled, and into an array that is already there. None for what it cannot do in one call.

    Its inverse real transforms over several dimensions overwrite their input, so they get a copy.
    """
    rank = {"2": 2, "n": data.dim()}.get(row.function[-1], 1)
    dims = row.options.get("dim", tuple(range(data.dim() - rank, data.dim())))
    axes = dims if isinstance(dims, tuple) else (dims,)
    is_real = "rfft" in row.function
    is_unsupported = (is_real and axes[-1] != data.dim() - 1) or data.is_complex() != (
        not row.function.startswith("rfft")
    )
    if version() is None or is_unsupported or "n" in row.options or data.real.itemsize == 2:
        return None
    import cupy
    import pyvkfft.fft

    source, target = (cupy.from_dlpack(each.clone()) for each in (data, result))
    function = getattr(pyvkfft.fft, row.function.rstrip("2n") + "n")
    where = {"ndim": len(axes)} if is_real else {"axes": axes}
    time = microseconds(partial(function, source, target, norm=0, **where))
    pyvkfft.fft.clear_vkfftapp_cache()
    return time

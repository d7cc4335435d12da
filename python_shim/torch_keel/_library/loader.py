"""Opens the libkeel.so that was built for the PyTorch in this process."""

import ctypes

import torch

from torch_keel import _builds

HOW_TO_REBUILD = "Rebuild it from Keel's source: pip install ."


def _choose_build() -> _builds.Build:
    # The library checks this too, but cannot load beside a PyTorch that lacks its CUDA libraries.
    if build := _builds.find(torch):
        return build
    versions = ", ".join(each.torch for each in _builds.installed())
    if not versions:
        raise ImportError(f"{_builds.PACKAGE} has no libkeel.so. {HOW_TO_REBUILD}")
    raise ImportError(
        f"Keel was built for PyTorch {versions}, not {torch.__version__}. To build it for that "
        f"one, which takes a C++ compiler and some minutes, run: {_builds.BUILD_COMMAND}"
    )


BUILD = _choose_build()
PATH = BUILD.library
torch.ops.load_library(str(PATH))
LIBRARY = ctypes.CDLL(str(PATH))

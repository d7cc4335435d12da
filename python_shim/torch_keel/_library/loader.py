"""Opens libkeel.so, if it was built for the PyTorch in this process."""

import ctypes
import json
from pathlib import Path
from typing import Any

import torch

PATH = Path(__file__).parent.with_name("libkeel.so")
HOW_TO_REBUILD = "Rebuild it from Keel's source: pip install ."


def _read_build() -> dict[str, Any]:
    try:
        build: dict[str, Any] = json.loads(PATH.with_name("build.json").read_text())
    except FileNotFoundError:
        raise ImportError(f"{PATH} has not been built. {HOW_TO_REBUILD}") from None
    # The library checks this too, but cannot load beside a PyTorch that lacks its CUDA libraries.
    if build["torch"] != str(torch.__version__):
        raise ImportError(
            f"Keel was built for PyTorch {build['torch']}, not {torch.__version__}. "
            f"{HOW_TO_REBUILD}"
        )
    return build


BUILD = _read_build()
torch.ops.load_library(str(PATH))
LIBRARY = ctypes.CDLL(str(PATH))

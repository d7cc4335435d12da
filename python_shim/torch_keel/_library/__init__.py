"""libkeel.so. Importing this loads it, which registers `torch.ops.keel`.

`loader` finds and opens the library, `api` declares its private C API, and `ffi` makes the calls,
with the conversions in `codec`.
"""

from _torch_keel_autoload import warn_of_misspelt_variables
from torch_keel._library import api
from torch_keel._library.loader import BUILD, PATH

__all__ = ["BUILD", "PATH", "api"]

warn_of_misspelt_variables()
api.check_loaded()

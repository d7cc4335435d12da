"""The dispatcher rules that are written in Python. Importing this registers them."""

from torch_keel._dispatch import dtensor, vmap  # noqa: F401

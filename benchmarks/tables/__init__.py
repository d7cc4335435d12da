"""The Markdown of each generated region. A page names a region by its function here."""

from tables import allocator, overview, transforms
from tables.markdown import REGIONS

__all__ = ["REGIONS", "allocator", "overview", "transforms"]

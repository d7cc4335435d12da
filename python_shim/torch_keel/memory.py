"""What Keel's pools hold."""

from torch_keel import _library

__all__ = ["stats"]


def stats() -> dict[str, dict[str, int]]:
    """The figures of the "cpu" and "pinned" pools, and of "cuda:0" and so on once Keel serves them.

    Each has `requested_bytes` and `allocated_bytes` of live blocks, `reserved_bytes` and
    `peak_reserved_bytes` held, the `allocations` served, and the `system_allocations` made for
    them. It does not start CUDA.
    """
    figures: dict[str, dict[str, int]] = _library.call_json("memory_stats")
    return figures

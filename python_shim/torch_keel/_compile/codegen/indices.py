"""Indices into a tensor, as expressions of the coordinates of a transform's value.

They simplify just enough that a shift or a slice, and then its inverse, give an equal index.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from torch import SymInt

from torch_keel._compile.sizes import is_one, same_size


@dataclass(frozen=True)
class _Roll:
    index: "Index"
    shift: int
    size: int

    def __str__(self) -> str:
        return f"rolled({self.index}, {self.shift}, {self.size})"


@dataclass(frozen=True)
class Index:
    """`scale * term + offset`."""

    term: str | _Roll = ""
    scale: int = 0
    offset: int = 0
    dims: tuple[int, ...] = field(default=(), compare=False)
    """The transform's dimensions that it depends on, from the one with the smallest steps."""
    keeps_parity: bool = field(default=False, compare=False)
    """Whether the term takes an even coordinate along `dims[0]` and the next to such a pair."""

    @staticmethod
    def of(text: str, dims: tuple[int, ...], *, keeps_parity: bool = False) -> "Index":
        return Index(text, 1, 0, dims, keeps_parity)

    def keeps_pairs(self, dim: int) -> bool:
        is_in_step = self.keeps_parity and self.scale == 1 and self.offset % 2 == 0
        return is_in_step and self.dims[0] == dim and dim not in self.dims[1:]

    def __add__(self, number: int) -> "Index":
        return replace(self, offset=self.offset + number)

    def __mul__(self, number: int) -> "Index":
        return replace(self, scale=self.scale * number, offset=self.offset * number)

    def plus(self, minor: "Index") -> "Index":
        if not (self.scale and minor.scale):
            return self + minor.offset if self.scale else minor + self.offset
        keeps_parity = minor.keeps_pairs(minor.dims[0]) and self.scale % 2 == self.offset % 2 == 0
        return Index.of(f"({self} + {minor})", minor.dims + self.dims, keeps_parity=keeps_parity)

    def rolled(self, shift: int, size: int) -> "Index":
        """`(self + shift) % size`."""
        if not self.scale:
            return Index(offset=(self.offset + shift) % size)
        term = self.term
        if isinstance(term, _Roll) and (self.scale, self.offset, term.size) == (1, 0, size):
            return term.index.rolled(term.shift + shift, size)
        keeps_parity = self.keeps_pairs(self.dims[0]) and shift % 2 == size % 2 == 0
        moved = Index(_Roll(self, shift % size, size), 1, 0, self.dims, keeps_parity)
        return moved if shift % size else self

    def __str__(self) -> str:
        if not self.scale:
            return str(self.offset)
        text = str(self.term) if self.scale == 1 else f"{self.scale} * {self.term}"
        return (
            f"{text} {'+' if self.offset > 0 else '-'} {abs(self.offset)}" if self.offset else text
        )


Indices = tuple[Index, ...]
Sizes = Sequence[int | SymInt]


@dataclass(frozen=True)
class Bound:
    """The condition `start <= index < end`."""

    index: Index
    start: int
    end: int

    def keeps_pairs(self, dim: int) -> bool:
        """Whether it holds for both of a pair of values along `dim`, or for neither."""
        is_even = self.start % 2 == self.end % 2 == 0
        return dim not in self.index.dims or (is_even and self.index.keeps_pairs(dim))

    def __str__(self) -> str:
        return f"is_within({self.index}, {self.start}, {self.end})"


def coordinates(rank: int) -> Indices:
    return tuple(Index.of(f"i{dim}", (dim,), keeps_parity=True) for dim in range(rank))


def with_index(indices: Indices, dim: int, *new: Index) -> Indices:
    return (*indices[:dim], *new, *indices[dim + 1 :])


def broadcast(indices: Indices, sizes: Sizes) -> Indices:
    """Into a tensor of these sizes, from those into one that it broadcasts to."""
    trailing = indices[len(indices) - len(sizes) :]
    return tuple(Index() if is_one(n) else i for i, n in zip(trailing, sizes, strict=True))


def _split(flat: Index, sizes: list[int]) -> list[Index]:
    if len(sizes) == 1:
        return [flat]
    inner = math.prod(sizes[1:])
    if not flat.scale:
        return [
            Index(offset=flat.offset // inner),
            *_split(Index(offset=flat.offset % inner), sizes[1:]),
        ]
    major, minor = (Index.of(f"(({flat}) {operator} {inner})", flat.dims) for operator in "/%")
    return [major, *_split(minor, sizes[1:])]


def reshaped(indices: Indices, sizes: Sizes, new_sizes: Sizes) -> Indices | None:
    """Of the same element after a reshape, unless that splits or merges dynamic sizes."""
    old = [(index, size) for index, size in zip(indices, sizes, strict=True) if not is_one(size)]
    new = [size for size in new_sizes if not is_one(size)]
    found: list[Index] = []
    while old and new:
        if same_size(old[0][1], new[0]):
            found.append(old.pop(0)[0])
            del new[0]
            continue
        flat, merged, parts = Index(), 1, list[int]()
        while not parts or merged != math.prod(parts):
            merges = merged < math.prod(parts)
            index, size = old.pop(0) if merges else (Index(), new.pop(0))
            if not isinstance(size, int):
                return None
            if merges:
                flat, merged = (flat * size).plus(index), merged * size
            else:
                parts.append(size)
        found += _split(flat, parts)
    return tuple(Index() if is_one(size) else found.pop(0) for size in new_sizes)

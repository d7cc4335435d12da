"""Indices into a tensor, as expressions of the coordinates of a transform's value.

They simplify just enough that a shift or a slice, and then its inverse, give an equal index.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from torch_keel._compat import inductor
from torch_keel._compile.sizes import (
    Expression,
    Size,
    are_static,
    as_expression,
    congruent,
    is_one,
    remainder,
    same_size,
)

Spelling = Callable[[Expression], str]
"""Gives the C++ for a size."""


@dataclass(frozen=True)
class _Roll:
    index: "Index"
    shift: Expression
    size: Expression

    def text(self, spell: Spelling) -> str:
        shift = remainder(self.shift, self.size)
        return f"rolled({self.index.text(spell)}, {spell(shift)}, {spell(self.size)})"


@dataclass(frozen=True)
class _Formula:
    """`template` has a field for each operand."""

    template: str
    operands: "tuple[Index | Expression, ...]" = ()

    def text(self, spell: Spelling) -> str:
        texts = (x.text(spell) if isinstance(x, Index) else spell(x) for x in self.operands)
        return self.template.format(*texts)


@dataclass(frozen=True)
class Index:
    """`scale * term + offset`."""

    term: _Formula | _Roll = _Formula("")
    scale: int = 0
    offset: Expression = 0
    dims: tuple[int, ...] = field(default=(), compare=False)
    """The transform's dimensions that it depends on, from the one with the smallest steps."""
    keeps_parity: bool = field(default=False, compare=False)
    """Whether the term takes an even coordinate along `dims[0]` and the next to such a pair."""

    def apply(self, template: str, *sizes: Size) -> "Index":
        """Its fields are for this index, and then the sizes."""
        return Index(_Formula(template, (self, *map(as_expression, sizes))), 1, 0, self.dims)

    def is_static(self) -> bool:
        return not self.scale and isinstance(self.offset, int)

    def is_computed(self) -> bool:
        """False for a constant, and for a coordinate as it is."""
        is_coordinate = isinstance(self.term, _Formula) and not self.term.operands
        return bool(self.scale) and not (is_coordinate and (self.scale, self.offset) == (1, 0))

    def keeps_pairs(self, dim: int) -> bool:
        is_in_step = self.keeps_parity and self.scale == 1 and self.offset % 2 == 0
        return bool(is_in_step) and self.dims[0] == dim and dim not in self.dims[1:]

    def __add__(self, size: Size | Expression) -> "Index":
        return replace(self, offset=as_expression(self.offset + as_expression(size)))

    def __mul__(self, size: Size) -> "Index":
        number = as_expression(size)
        if self.scale and not isinstance(number, int):
            return self.apply("(({}) * {})", size)
        scale = self.scale and self.scale * number
        return replace(self, scale=scale, offset=as_expression(self.offset * number))

    def plus(self, minor: "Index") -> "Index":
        if not (self.scale and minor.scale):
            moving, fixed = (self, minor) if self.scale else (minor, self)
            return replace(moving, offset=as_expression(moving.offset + fixed.offset))
        is_even = self.scale % 2 == self.offset % 2 == 0
        keeps_parity = is_even and minor.keeps_parity and minor.keeps_pairs(minor.dims[0])
        term = _Formula("({} + {})", (self, minor))
        return Index(term, 1, 0, minor.dims + self.dims, keeps_parity)

    def rolled(self, shift: Expression, size: Expression) -> "Index":
        """`(self + shift) % size`."""
        if not self.scale:
            return Index(offset=remainder(self.offset + shift, size))
        term = self.term
        if isinstance(term, _Roll) and (self.scale, self.offset, term.size) == (1, 0, size):
            return term.index.rolled(term.shift + shift, size)
        shift = congruent(shift, size)
        keeps_parity = self.keeps_pairs(self.dims[0]) and shift % 2 == size % 2 == 0
        return Index(_Roll(self, shift, size), 1, 0, self.dims, keeps_parity) if shift else self

    def text(self, spell: Spelling) -> str:
        if not self.scale:
            return spell(self.offset)
        term = self.term.text(spell)
        scaled = term if self.scale == 1 else f"{self.scale} * {term}"
        return f"{scaled} + {spell(self.offset)}".replace("+ -", "- ") if self.offset else scaled


Indices = tuple[Index, ...]


@dataclass(frozen=True)
class Bound:
    """The condition `start <= index < end`."""

    index: Index
    start: Expression
    end: Expression

    @staticmethod
    def of(index: Index, start: Size, count: Size) -> "Bound":
        first = as_expression(start)
        return Bound(index, first, as_expression(first + as_expression(count)))

    def is_static(self) -> bool:
        return self.index.is_static() and are_static((self.start, self.end))

    def keeps_pairs(self, dim: int, length: Expression) -> bool:
        """Whether it holds for both of a pair of values along `dim`, or for neither. Only a
        transform of even length has pairs.
        """
        is_even = all(each == length or each % 2 == 0 for each in (self.start, self.end))
        return dim not in self.index.dims or (is_even and self.index.keeps_pairs(dim))

    def text(self, spell: Spelling) -> str:
        return f"is_within({self.index.text(spell)}, {spell(self.start)}, {spell(self.end)})"


def coordinates(rank: int) -> Indices:
    return tuple(Index(_Formula(f"i{dim}"), 1, 0, (dim,), keeps_parity=True) for dim in range(rank))


def with_index(indices: Indices, dim: int, *new: Index) -> Indices:
    return (*indices[:dim], *new, *indices[dim + 1 :])


def broadcast(indices: Indices, sizes: Sequence[Size]) -> Indices:
    """Into a tensor of these sizes, from those into one that it broadcasts to."""
    trailing = indices[len(indices) - len(sizes) :]
    return tuple(Index() if is_one(n) else i for i, n in zip(trailing, sizes, strict=True))


def _split(flat: Index, sizes: list[Size]) -> list[Index] | None:
    if len(sizes) == 1:
        return [flat]
    inner = math.prod(sizes[1:])
    if flat.scale:
        major, minor = (flat.apply(f"(({{}}) {operator} {{}})", inner) for operator in "/%")
    elif flat.is_static() and isinstance(inner, int):
        major, minor = (Index(offset=part) for part in divmod(flat.offset, inner))
    else:
        return None
    rest = _split(minor, sizes[1:])
    return rest and [major, *rest]


def _merged(group: list[tuple[Index, Size]]) -> Index:
    flat = Index()
    for index, size in group:
        flat = (flat * size).plus(index)
    count = math.prod(size for _, size in group)
    # A kernel is launched only if each size that it is given fits an `int`, as this index must.
    is_checked = len(group) > 1 and flat.scale and not isinstance(count, int)
    return flat.apply("({} /* below {} */)", count) if is_checked else flat


def reshaped(indices: Indices, sizes: Sequence[Size], new_sizes: Sequence[Size]) -> Indices | None:
    """Of the same element after a reshape, if every call splits and merges the same dimensions."""
    old = [(index, size) for index, size in zip(indices, sizes, strict=True) if not is_one(size)]
    new = [size for size in new_sizes if not is_one(size)]
    found: list[Index] = []
    while old and new:
        group, parts = [old.pop(0)], [new.pop(0)]
        while True:
            counts = math.prod(size for _, size in group), math.prod(parts)
            merged, split = map(inductor.example_size, counts)
            if merged == split:
                break
            if merged < split:
                group.append(old.pop(0))
            else:
                parts.append(new.pop(0))
        if not same_size(*counts) or (pieces := _split(_merged(group), parts)) is None:
            return None
        found += pieces
    return tuple(Index() if is_one(size) else found.pop(0) for size in new_sizes)

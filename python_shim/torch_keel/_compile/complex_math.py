"""Complex arithmetic on the real nodes that hold a tensor's two parts.

The formulas are those of PyTorch's kernels. A zero part is multiplied like any other, which keeps
the signs of zeros that `angle` depends on, and costs nothing beside the memory traffic.
"""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import fx

from torch_keel._compile.graph import aten, emit, value


@dataclass(frozen=True)
class Real:
    """A real node, whose operators add nodes to its graph."""

    node: fx.Node

    def apply(self, operator: Any, *others: Any, **options: Any) -> "Real":  # noqa: ANN401
        operands = [other.node if isinstance(other, Real) else other for other in others]
        return Real(emit(self.node.graph, operator, self.node, *operands, **options))

    def __add__(self, other: "Real") -> "Real":
        return self.apply(aten.add.Tensor, other)

    def __sub__(self, other: "Real") -> "Real":
        return self.apply(aten.sub.Tensor, other)

    def __mul__(self, other: "Real") -> "Real":
        return self.apply(aten.mul.Tensor, other)

    def __truediv__(self, other: "Real") -> "Real":
        return self.apply(aten.div.Tensor, other)

    def __neg__(self) -> "Real":
        # Triton negates by subtracting from zero, which would leave a zero positive.
        return self.apply(aten.mul.Tensor, -1)

    def __abs__(self) -> "Real":
        return self.apply(aten.abs.default)

    def is_zero(self) -> "Real":
        return self.apply(aten.eq.Scalar, 0)

    def choose(self, if_true: "Real", if_false: "Real") -> "Real":
        return self.apply(aten.where.self, if_true, if_false)


@dataclass(frozen=True)
class Complex:
    """The two have the same sizes and dtype."""

    re: Real
    im: Real

    def apply(self, operator: Any, *others: Any, **options: Any) -> "Complex":  # noqa: ANN401
        """An operator that acts on each part alone."""
        return Complex(*(part.apply(operator, *others, **options) for part in (self.re, self.im)))

    def __add__(self, other: "Complex") -> "Complex":
        return Complex(self.re + other.re, self.im + other.im)

    def __sub__(self, other: "Complex") -> "Complex":
        return Complex(self.re - other.re, self.im - other.im)

    def __neg__(self) -> "Complex":
        return Complex(-self.re, -self.im)

    def __mul__(self, other: "Complex") -> "Complex":
        a, b, c, d = self.re, self.im, other.re, other.im
        return Complex(a * c - b * d, a * d + b * c)

    def __truediv__(self, other: "Complex") -> "Complex":
        """By Smith's algorithm (1962), which squares nothing and so does not overflow early."""
        a, b, c, d = self.re, self.im, other.re, other.im
        is_wide = abs(c).apply(aten.ge.Tensor, abs(d))
        large, small = is_wide.choose(c, d), is_wide.choose(d, c)
        by_zero = large.is_zero()
        ratio = small / large
        denominator = by_zero.choose(abs(large), large + small * ratio)
        re = by_zero.choose(a, is_wide.choose(a + b * ratio, a * ratio + b))
        im = by_zero.choose(b, is_wide.choose(b - a * ratio, b * ratio - a))
        return Complex(re / denominator, im / denominator)

    def __abs__(self) -> Real:
        return self.re.apply(aten.hypot.default, self.im)

    def angle(self) -> Real:
        return self.im.apply(aten.atan2.default, self.re)

    def conj(self) -> "Complex":
        return Complex(self.re, -self.im)

    def exp(self) -> "Complex":
        # A magnitude that overflows can have parts that do not, so it is applied as two roots.
        is_large = self.re.apply(
            aten.gt.Scalar, math.log(torch.finfo(value(self.re.node).dtype).max) - 1
        )
        factor = is_large.choose(self.re.apply(aten.mul.Tensor, 0.5), self.re).apply(
            aten.exp.default
        )
        once = polar(factor, self.im)
        result = Complex(*(is_large.choose(part * factor, part) for part in (once.re, once.im)))
        # On the real axis, an overflow must not make the imaginary part NaN.
        return Complex(result.re, self.im.is_zero().choose(self.im, result.im))


def from_pairs(pairs: Real) -> Complex:
    """From a tensor whose last dimension holds the two parts."""
    return Complex(pairs.apply(aten.select.int, -1, 0), pairs.apply(aten.select.int, -1, 1))


def polar(magnitude: Real, angle: Real) -> Complex:
    return Complex(*(magnitude * angle.apply(f) for f in (aten.cos.default, aten.sin.default)))

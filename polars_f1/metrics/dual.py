"""Forward-mode automatic differentiation of Polars expressions."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import NoReturn

import polars as pl

from polars_f1.metrics.sufficient_statistics import SufficientStatistic

type Gradient = Mapping[SufficientStatistic, pl.Expr]


@dataclass(frozen=True, eq=False)
class DualExpr:
    """A value and its partial derivatives. With an empty `gradient` it is a plain expression."""

    value: pl.Expr
    gradient: Gradient = field(default_factory=dict)

    def __add__(self, other: DualExpr | float) -> DualExpr:
        right = _to_dual(other)
        return DualExpr(self.value + right.value, _add_gradients(self.gradient, right.gradient))

    def __neg__(self) -> DualExpr:
        return DualExpr(-self.value, self._map_gradient(pl.Expr.neg))

    def __sub__(self, other: DualExpr | float) -> DualExpr:
        right = _to_dual(other)
        return DualExpr(self.value - right.value, _add_gradients(self.gradient, (-right).gradient))

    def __mul__(self, other: DualExpr | float) -> DualExpr:
        if isinstance(other, int | float) and other == 1:
            return self
        right = _to_dual(other)
        gradient = _add_gradients(
            self._map_gradient(right.value.mul), right._map_gradient(self.value.mul)
        )
        return DualExpr(self.value * right.value, gradient)

    def __truediv__(self, other: DualExpr | float) -> DualExpr:
        right = _to_dual(other)
        ratio = self.value / right.value
        numerator = _add_gradients(self.gradient, right._map_gradient(lambda d: -(ratio * d)))
        return DualExpr(ratio, {key: value / right.value for key, value in numerator.items()})

    def __pow__(self, other: DualExpr | float) -> DualExpr:
        exponent = _to_dual(other)
        power = self.value**exponent.value
        gradient = _add_gradients(
            self._map_gradient((exponent.value * self.value ** (exponent.value - 1)).mul),
            exponent._map_gradient((power * self.value.log()).mul),
        )
        return DualExpr(power, gradient)

    __radd__ = __add__
    __rmul__ = __mul__

    def __rsub__(self, other: float) -> DualExpr:
        return _to_dual(other) - self

    def __rtruediv__(self, other: float) -> DualExpr:
        return _to_dual(other) / self

    def __rpow__(self, other: float) -> DualExpr:
        return _to_dual(other) ** self

    # Python's defaults for these two would silently take one branch of a user's formula.
    def __bool__(self) -> NoReturn:
        raise TypeError("a count cannot be used as a condition")

    def __eq__(self, other: object) -> NoReturn:
        raise TypeError("a count cannot be compared")

    def sqrt(self) -> DualExpr:
        root = self.value.sqrt()
        return DualExpr(root, self._map_gradient(lambda derivative: derivative / (2 * root)))

    def where(self, condition: pl.Expr, otherwise: float = 0.0) -> DualExpr:
        gradient = self._map_gradient(lambda d: pl.when(condition).then(d).otherwise(0.0))
        return DualExpr(pl.when(condition).then(self.value).otherwise(otherwise), gradient)

    def apply_mask(self, mask: pl.Expr) -> DualExpr:
        """Zero where `mask` is false. It needs a finite value, and plans faster than `where`."""
        return self * DualExpr(mask)

    def map_value(self, function: Callable[[pl.Expr], pl.Expr]) -> DualExpr:
        """Change the value and keep the gradient, as when clipping a rounding error."""
        return DualExpr(function(self.value), self.gradient)

    def _map_gradient(self, function: Callable[[pl.Expr], pl.Expr]) -> Gradient:
        return {key: function(derivative) for key, derivative in self.gradient.items()}


def _to_dual(value: DualExpr | float) -> DualExpr:
    if isinstance(value, DualExpr):
        return value
    if not isinstance(value, Real):
        raise TypeError(f"a count cannot be combined with {type(value).__name__}")
    return DualExpr(pl.lit(float(value)))


def _add_gradients(left: Gradient, right: Gradient) -> Gradient:
    shared = {key: left[key] + right[key] for key in left if key in right}
    return {**left, **right, **shared}

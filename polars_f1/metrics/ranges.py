"""The range of a metric's values, and its monotonic map to the unit interval."""

import math
from typing import NamedTuple

import polars as pl


class ValueRange(NamedTuple):
    """Confidence intervals are computed on the unit interval. Either bound may be infinite."""

    lowest: float = 0.0
    highest: float = 1.0

    @property
    def span(self) -> float:
        return self.highest - self.lowest

    def clip(self, value: pl.Expr) -> pl.Expr:
        return value.clip(self.lowest, self.highest)

    def to_unit(self, value: pl.Expr) -> pl.Expr:
        if math.isinf(self.lowest) and math.isinf(self.highest):
            return (1 + value / (1 + value.abs())) / 2
        if math.isinf(self.lowest):
            return 1 / (1 + self.highest - value)
        offset = value - self.lowest if self.lowest else value
        if math.isinf(self.highest):
            return offset / (1 + offset)
        return offset if self.span == 1 else offset / self.span

    def from_unit(self, proportion: pl.Expr) -> pl.Expr:
        if math.isinf(self.lowest) and math.isinf(self.highest):
            centered = 2 * proportion - 1
            return centered / (1 - centered.abs())
        if math.isinf(self.lowest):
            return 1 + self.highest - 1 / proportion
        offset = (
            proportion / (1 - proportion) if math.isinf(self.highest) else proportion * self.span
        )
        return offset + self.lowest if self.lowest else offset

    def get_unit_derivative(self, proportion: pl.Expr) -> pl.Expr:
        """The derivative of `to_unit` at the value that it maps to `proportion`."""
        if math.isinf(self.lowest) and math.isinf(self.highest):
            return (1 - (2 * proportion - 1).abs()) ** 2 / 2
        if math.isinf(self.lowest):
            return proportion**2
        return (1 - proportion) ** 2 if math.isinf(self.highest) else pl.lit(1 / self.span)


PROPORTION = ValueRange(0.0, 1.0)
CORRELATION = ValueRange(-1.0, 1.0)
AT_MOST_ONE = ValueRange(-math.inf, 1.0)
NON_NEGATIVE = ValueRange(0.0, math.inf)

"""Constraints on metrics, as `check` and `best_threshold` take them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Literal

import polars as pl

from polars_f1.errors import InputError
from polars_f1.metrics.registry import ENTRIES

type Bounds = Mapping[str, float] | None

# A value that equals its limit may miss it by this much through rounding, and still meets it.
ROUNDING_TOLERANCE = 1e-13
CONSTRAINT_SUFFIXES = ("_low", "_high", "_ratio", "_absolute")


@dataclass(frozen=True)
class MetricConstraint:
    """`name` is a metric's name, then any `_ratio` or `_absolute`, then any `_low` or `_high`."""

    name: str
    operator: Literal["at least", "at most"]
    limit: float

    @property
    def interval_end(self) -> str:
        """The suffix `_low` or `_high`, or else an empty string."""
        return next((end for end in ("_low", "_high") if self.name.endswith(end)), "")

    @property
    def metric_name(self) -> str:
        name = self.name.removesuffix(self.interval_end)
        if name in ENTRIES:  # Such as positive_likelihood_ratio.
            return name
        return name.removesuffix("_ratio" if name.endswith("_ratio") else "_absolute")

    @property
    def is_ratio(self) -> bool:
        return self.name.removeprefix(self.metric_name).startswith("_ratio")

    @property
    def is_absolute(self) -> bool:
        return self.name.removeprefix(self.metric_name).startswith("_absolute")

    def is_met_by(self, value: pl.Expr) -> pl.Expr:
        value = value.cast(pl.Float64).fill_nan(None)
        if self.operator == "at least":
            return (value >= self.limit - ROUNDING_TOLERANCE).fill_null(False)
        return (value <= self.limit + ROUNDING_TOLERANCE).fill_null(False)

    def __str__(self) -> str:
        return f"{self.operator} {self.limit:.15g}"


def parse_constraints(at_least: Bounds, at_most: Bounds) -> list[MetricConstraint]:
    return [
        *(
            MetricConstraint(name, "at least", limit)
            for name, limit in _parse_limits(at_least, "at_least")
        ),
        *(
            MetricConstraint(name, "at most", limit)
            for name, limit in _parse_limits(at_most, "at_most")
        ),
    ]


def _parse_limits(limits: Bounds, parameter: str) -> list[tuple[str, float]]:
    if not isinstance(limits, Mapping | None):
        raise InputError(
            f"{parameter} must map metrics to numbers, as in {{'f1': 0.8}}: {limits!r}."
        )
    for name, limit in (limits or {}).items():
        if not (isinstance(name, str) and isinstance(limit, Real) and math.isfinite(limit)):
            raise InputError(f"{parameter} must map metrics to numbers, not {name!r} to {limit!r}.")
    return [(name, float(limit)) for name, limit in (limits or {}).items()]


def validate_row_count(value: object, parameter: str) -> None:
    if not (isinstance(value, Real) and float(value) >= 0):
        raise InputError(f"{parameter} must be a number of rows, 0 or more, not {value!r}.")

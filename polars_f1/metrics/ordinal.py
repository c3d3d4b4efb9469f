"""The sufficient statistics of weighted kappa, for labels that lie on an ordinal scale."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import polars as pl

from polars_f1.metrics.sufficient_statistics import SufficientStatistic


@dataclass(frozen=True)
class OrdinalDistance(SufficientStatistic):
    """The distance between a row's true and predicted class, raised to `power`."""

    power: int = 1


@dataclass(frozen=True)
class ScaleStatistic(SufficientStatistic):
    """A statistic that is derived from the sums of the other classes.

    It is the total distance from the class to all "predictions" or to all "truths", or else the
    "span" of the scale. A missing prediction is one span away from every class.
    """

    power: int = 1
    target: Literal["predictions", "truths", "span"] = "span"

    @property
    def is_direct(self) -> bool:
        return False


def compute_distance(
    statistic: OrdinalDistance, true_position: pl.Expr, predicted_position: pl.Expr
) -> pl.Expr:
    return ((true_position - predicted_position).abs() ** statistic.power).fill_null(0.0)


def compute_scale_statistic(
    statistic: ScaleStatistic,
    position: pl.Expr,
    true_counts: pl.Expr,
    predicted_counts: pl.Expr,
    over_slice: Callable[[pl.Expr], pl.Expr],
) -> pl.Expr:
    """The classes must be sorted by `position`, which is null for a missing prediction."""
    offset = position - over_slice(position.min())
    length = over_slice(position.max() - position.min()).fill_null(1).clip(lower_bound=1)
    span = length**statistic.power
    if statistic.target == "span":
        return span
    counts = predicted_counts if statistic.target == "predictions" else true_counts
    counts_on_scale = counts * position.is_not_null()
    moments = [counts_on_scale * offset.fill_null(0) ** power for power in range(3)]
    total, first_moment, second_moment = (over_slice(moment.sum()) for moment in moments)
    if statistic.power == 2:
        distance = offset**2 * total - 2 * offset * first_moment + second_moment
    else:
        count_below, moment_below = (over_slice(moment.cum_sum()) for moment in moments[:2])
        distance = offset * (2 * count_below - total) - (2 * moment_below - first_moment)
    total_with_missing = over_slice(counts.sum())
    return (distance + (total_with_missing - total) * span).fill_null(total_with_missing * span)

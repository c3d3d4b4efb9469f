"""The definition of an operating point metric, and the stages that several of them share.

A row without a score is never selected. Each metric first reduces the sorted scores to a few named
scalars, in stages, so that an estimator can compute each scalar once for all its uses.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import reduce
from typing import NamedTuple

import polars as pl

from polars_f1.metrics.definition import MetricDefinition
from polars_f1.metrics.ranking_metrics import AVERAGES, SortedScores

# A rate that equals its bound must satisfy it despite the rounding of summed weights.
RATE_TOLERANCE = 1e-12


class RankedRows(NamedTuple):
    """`unlabelled` is present only for a metric with `ranks_unlabelled`."""

    positives: SortedScores
    negatives: SortedScores
    unlabelled: SortedScores | None = None

    @property
    def outcomes(self) -> dict[str, SortedScores]:
        return {name: each for name, each in self._asdict().items() if each is not None}


type Scalars = Mapping[str, pl.Expr]
type Stage = Callable[[RankedRows, Scalars], Scalars]


class Resolution(NamedTuple):
    """What an interval needs beside the variance.

    Attributes
    ----------
    size
        The effective number of rows behind the variance.
    step
        The change in the value when the outcome of one row changes.
    bias
        How far the choice of the best threshold raises the value.
    """

    size: pl.Expr
    step: pl.Expr
    bias: pl.Expr | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class OperatingPointMetric(MetricDefinition):
    """The functions read scalars: the parameters, and the results of earlier stages.

    Attributes
    ----------
    stages
        They compute the scalars of `value` and `error`.
    variance_stages
        They compute the further scalars of `influences` and `resolution`. All three may also read
        `positive_size` and `negative_size`, the effective numbers of rows.
    influences
        The influence of each row in each of `RankedRows.outcomes`, including its effect on the
        threshold. It is NaN where no valid interval exists.
    error
        A bound on the change in the value if tied scores were in truth distinct.
    """

    stages: tuple[Stage, ...]
    variance_stages: tuple[Stage, ...]
    value: Callable[[Scalars], pl.Expr]
    error: Callable[[RankedRows, Scalars], pl.Expr]
    influences: Callable[[RankedRows, Scalars], list[pl.Expr]]
    resolution: Callable[[Scalars], Resolution]
    ranks_unlabelled: bool = False
    averages: tuple[str, ...] = field(default=AVERAGES)


def add_terms(terms: Iterable[pl.Expr]) -> pl.Expr:
    return reduce(pl.Expr.add, terms)


def accumulate_weights(outcome: SortedScores, from_top: bool = True) -> pl.Expr:
    """The cumulative weight of the scored rows. Tied rows have different sums."""
    if outcome.weights is None:
        return outcome.scores.cum_count(reverse=from_top).cast(pl.Float64)
    return (outcome.weights * outcome.scores.is_not_null()).cum_sum(reverse=from_top)


def sum_weight_above(outcome: SortedScores, threshold: pl.Expr) -> pl.Expr:
    """The weight strictly above one threshold. Every score is above a null threshold."""
    return outcome.sum_above(threshold, "right").first()


def sum_weight_at_or_above(outcome: SortedScores, threshold: pl.Expr) -> pl.Expr:
    return (
        pl.when(threshold.is_null())
        .then(sum_weight_above(outcome, threshold))
        .otherwise(outcome.sum_above(threshold).first())
    )


def is_above(outcome: SortedScores, threshold: pl.Expr) -> pl.Expr:
    return (outcome.scores > threshold).fill_null(outcome.scores.is_not_null()).cast(pl.Float64)


def sum_totals(rows: RankedRows, _: Scalars) -> Scalars:
    return {name: outcome.total for name, outcome in rows.outcomes.items()}


def compute_recall(scalars: Scalars) -> pl.Expr:
    return scalars["selected_positives"] / scalars["positives"]


def compute_recall_resolution(scalars: Scalars) -> Resolution:
    size = pl.min_horizontal(scalars["positive_size"], scalars["negative_size"])
    return Resolution(size, 1 / scalars["positive_size"])


def split_at_threshold(rows: RankedRows, scalars: Scalars) -> Scalars:
    threshold, sums = scalars["threshold"], {}
    for name, outcome in rows.outcomes.items():
        sums[f"above_{name}"] = sum_weight_above(outcome, threshold)
        sums[f"tied_{name}"] = sum_weight_at_or_above(outcome, threshold) - sums[f"above_{name}"]
    return sums

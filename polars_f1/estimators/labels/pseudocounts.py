"""Pseudocounts, which keep the variance positive when a sample has no errors."""

from collections.abc import Iterable

import polars as pl

from polars_f1._polars import apply_over_keys
from polars_f1.estimators.labels.scope import EstimateScope
from polars_f1.metrics.confusion_counts import ConfusionCounts, read_counts
from polars_f1.metrics.dual import DualExpr
from polars_f1.metrics.sufficient_statistics import (
    FN,
    FP,
    LABELLED,
    ROWS,
    TN,
    TP,
    UNLABELLED,
    WEIGHT_SQ,
    WEIGHTED,
    ClassFlag,
    SufficientStatistic,
    WeightColumns,
    get_adjacent_statistics,
)

# Each statistic gets a pseudocount of 1, which the classes share. This is the part of one class.
PSEUDOCOUNT = pl.col("pseudocount")


def read_typical_weight(statistic: SufficientStatistic, weights: WeightColumns) -> pl.Expr:
    """The root mean square of the weights of the rows in `statistic`."""
    return statistic.read("typical_weight") if weights == WEIGHTED else pl.lit(1.0)


def add_pseudocounts(
    sums: pl.LazyFrame, scope: EstimateScope, statistics: Iterable[SufficientStatistic]
) -> pl.LazyFrame:
    """Add `PSEUDOCOUNT`, and the typical weight of a row in each of `statistics`."""

    def sum_over_slice(values: pl.Expr) -> pl.Expr:
        return apply_over_keys(values.sum(), scope.arm_keys)

    is_seen = pl.col(ClassFlag.SEEN)
    sums = sums.with_columns(pseudocount=1 / sum_over_slice(is_seen).clip(lower_bound=1))
    if scope.weights != WEIGHTED:
        return sums

    has_unlabelled_weights = UNLABELLED.read(WEIGHT_SQ) > 0
    weight_sq, row_count = (
        sum_over_slice(LABELLED.read(column) + UNLABELLED.read(column) * has_unlabelled_weights)
        for column in (WEIGHT_SQ, ROWS)
    )
    sums = sums.with_columns(slice_typical_weight=(weight_sq / row_count).sqrt())
    sums = sums.with_columns(
        map(_estimate_typical_weight, dict.fromkeys([*statistics, TP, FP, FN, TN]))
    )
    if scope.is_reweighted:
        sums = sums.with_columns(
            _estimate_sampling_weight(outcome, pair)
            for pair in ((TP, FP), (FN, TN))
            for outcome in pair
        )
    error_weights = {outcome: read_typical_weight(outcome, WEIGHTED) for outcome in (FP, FN)}
    return sums.with_columns(
        pl.min_horizontal(weight / sum_over_slice(weight * is_seen), 1.0).alias(
            outcome.get_column_name("allocation")
        )
        for outcome, weight in error_weights.items()
    )


def _estimate_typical_weight(statistic: SufficientStatistic) -> pl.Expr:
    def compute_observed(source: SufficientStatistic) -> pl.Expr:
        has_rows = (source.read(ROWS) > 0) & (source.read(WEIGHT_SQ) > 0)
        return pl.when(has_rows).then((source.read(WEIGHT_SQ) / source.read(ROWS)).sqrt())

    candidates = [compute_observed(statistic)]
    # An outcome may be empty because its rows are rarely sampled, and then their weights are large.
    if adjacent := get_adjacent_statistics(statistic):
        candidates.append(pl.max_horizontal(map(compute_observed, adjacent)))
    return pl.coalesce(*candidates, "slice_typical_weight").alias(
        statistic.get_column_name("typical_weight")
    )


def _estimate_sampling_weight(
    outcome: SufficientStatistic, pair: tuple[SufficientStatistic, SufficientStatistic]
) -> pl.Expr:
    """Sampling weights do not depend on the truth, so outcomes with one prediction share them.

    This is their root mean square: a stratum with few labels may hide the rows of `outcome`.
    """
    rows, weight_sq = (pair[0].read(name) + pair[1].read(name) for name in (ROWS, WEIGHT_SQ))
    return pl.coalesce(
        pl.when(rows > 0).then((weight_sq / rows).sqrt()), read_typical_weight(outcome, WEIGHTED)
    ).alias(outcome.get_column_name("typical_weight"))


def read_smoothed_counts(weights: WeightColumns) -> ConfusionCounts:
    def read_smoothed(statistic: SufficientStatistic) -> DualExpr:
        return DualExpr(
            statistic.read(weights.weight) + PSEUDOCOUNT * read_typical_weight(statistic, weights)
        )

    return read_counts(weights.weight).with_reader(read_smoothed)


def read_pessimistic_counts(weights: WeightColumns, error_count: float) -> ConfusionCounts:
    """The counts with `error_count` more of both fp and fn, allocated by typical weight."""

    def read_pessimistic(statistic: SufficientStatistic) -> DualExpr:
        observed = statistic.read(weights.weight)
        if statistic not in (FP, FN):
            return DualExpr(observed)
        allocation = statistic.read("allocation") if weights == WEIGHTED else PSEUDOCOUNT
        return DualExpr(
            observed + error_count * allocation * read_typical_weight(statistic, weights)
        )

    return read_counts(weights.weight).with_reader(read_pessimistic)

"""The Kolmogorov-Smirnov statistic.

It is the maximum of the true positive rate minus the false positive rate, when either the scores
above a threshold or those below it are selected.
"""

import polars as pl

from polars_f1.metrics.definition import MetricDefinition
from polars_f1.metrics.operating_points.definition import (
    RATE_TOLERANCE,
    OperatingPointMetric,
    RankedRows,
    Resolution,
    Scalars,
    accumulate_weights,
    compute_recall_resolution,
    sum_totals,
)
from polars_f1.metrics.ranking_metrics import SortedScores

# The 95% quantile of Kolmogorov's distribution.
KS_CRITICAL_VALUE = 1.358


def _compute_rate_gaps(rows: RankedRows, from_top: bool, ranks_ties_first: bool = False) -> pl.Expr:
    """The gap with each positive's score as the threshold."""
    positives, negatives, scores = rows.positives, rows.negatives, rows.positives.scores
    if from_top:
        fp = negatives.sum_above(scores, "right" if ranks_ties_first else "left")
    else:
        unscored = negatives.apply_weights(negatives.scores.is_null()).sum()
        fp = negatives.sum_below(scores, "left" if ranks_ties_first else "right") - unscored
    gaps = accumulate_weights(positives, from_top) / positives.total - fp / negatives.total
    return gaps * scores.is_not_null()


def _find_largest_gaps(rows: RankedRows, scalars: Scalars) -> Scalars:
    return {
        **sum_totals(rows, scalars),
        "upper_gap": _compute_rate_gaps(rows, from_top=True).max(),
        "lower_gap": _compute_rate_gaps(rows, from_top=False).max(),
    }


def _compute_ks(scalars: Scalars) -> pl.Expr:
    has_both_outcomes = (scalars["positives"] > 0) & (scalars["negatives"] > 0)
    gap = pl.max_horizontal(scalars["upper_gap"], scalars["lower_gap"], 0.0)
    return pl.when(has_both_outcomes).then(gap)


def _compute_ks_error(rows: RankedRows, scalars: Scalars) -> pl.Expr:
    gaps = [_compute_rate_gaps(rows, each, ranks_ties_first=True).max() for each in (True, False)]
    return pl.max_horizontal(*gaps, 0.0) - _compute_ks(scalars)


def _find_ks_threshold(rows: RankedRows, scalars: Scalars) -> Scalars:
    upper, lower = (
        rows.positives.scores.filter(_compute_rate_gaps(rows, from_top) >= gap - RATE_TOLERANCE)
        for from_top, gap in ((True, scalars["upper_gap"]), (False, scalars["lower_gap"]))
    )
    is_upper = scalars["upper_gap"] >= scalars["lower_gap"] - RATE_TOLERANCE
    threshold = pl.when(is_upper).then(upper.max()).otherwise(lower.min())
    return {"is_upper": is_upper, "threshold": threshold}


def _compute_ks_influences(rows: RankedRows, scalars: Scalars) -> list[pl.Expr]:
    """At a maximum, a shift of the threshold has no first-order effect."""

    def compute_rate_influences(outcome: SortedScores) -> pl.Expr:
        scores, threshold, is_upper = outcome.scores, scalars["threshold"], scalars["is_upper"]
        is_selected = ((scores >= threshold) & is_upper) | ((scores <= threshold) & ~is_upper)
        indicator = is_selected.fill_null(False).cast(pl.Float64)
        return (indicator - outcome.compute_mean(indicator)) / outcome.total

    return [compute_rate_influences(rows.positives), -1 * compute_rate_influences(rows.negatives)]


def _compute_ks_resolution(scalars: Scalars) -> Resolution:
    """The bias of a maximum is of order n^(-2/3). An insignificant value may be all bias."""
    value, size = _compute_ks(scalars), compute_recall_resolution(scalars).size
    inverse_size = 1 / scalars["positive_size"] + 1 / scalars["negative_size"]
    is_significant = value > KS_CRITICAL_VALUE * inverse_size.sqrt()
    bias = pl.when(is_significant).then((1 - value) * inverse_size ** (2 / 3) / 2).otherwise(value)
    return Resolution(size, 1 / size, bias)


KS_METRICS: dict[str, MetricDefinition] = {
    "ks": OperatingPointMetric(
        stages=(_find_largest_gaps,),
        variance_stages=(_find_ks_threshold,),
        value=_compute_ks,
        error=_compute_ks_error,
        influences=_compute_ks_influences,
        resolution=_compute_ks_resolution,
    ),
}

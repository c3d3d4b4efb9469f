"""The highest recall within a bound on the false positive rate or on the precision."""

import math
from dataclasses import replace
from numbers import Real

import polars as pl

from polars_f1.errors import InputError
from polars_f1.metrics.definition import MetricDefinition, MetricParameter
from polars_f1.metrics.operating_points.definition import (
    RATE_TOLERANCE,
    OperatingPointMetric,
    RankedRows,
    Scalars,
    accumulate_weights,
    compute_recall,
    compute_recall_resolution,
    is_above,
    split_at_threshold,
    sum_totals,
    sum_weight_above,
    sum_weight_at_or_above,
)
from polars_f1.metrics.ranking_metrics import MAX_FPR, SortedScores

# The half-width, in standard errors of the bounded rate, of the window that estimates a slope.
WINDOW_STANDARD_ERRORS = 2.0
# With fewer negatives above the threshold, its sampling distribution cannot be estimated.
MIN_FALSE_POSITIVES = 3


# The highest recall within a false positive rate. It selects the scores above the threshold.


def _find_fpr_threshold(negatives: SortedScores, max_fpr: pl.Expr) -> pl.Expr:
    """The highest score whose selection would exceed `max_fpr`, or else null."""
    limit = max_fpr * (1 + RATE_TOLERANCE) * negatives.total
    return negatives.scores.filter(accumulate_weights(negatives) > limit).max()


def _locate_max_fpr(rows: RankedRows, scalars: Scalars) -> Scalars:
    threshold = _find_fpr_threshold(rows.negatives, scalars["max_fpr"])
    return {**sum_totals(rows, scalars), "threshold": threshold}


def _compute_recall_at_fpr(scalars: Scalars) -> pl.Expr:
    return pl.when(scalars["negatives"] > 0).then(scalars["above_positives"] / scalars["positives"])


def _compute_recall_at_fpr_error(_: RankedRows, scalars: Scalars) -> pl.Expr:
    return scalars["tied_positives"] / scalars["positives"]


def _find_rate_window(rate: pl.Expr, size: pl.Expr) -> tuple[pl.Expr, pl.Expr]:
    half_width = WINDOW_STANDARD_ERRORS * ((rate * (1 - rate) + 1 / size) / size).sqrt()
    return (rate - half_width).clip(0, 1), (rate + half_width).clip(0, 1)


def _estimate_roc_slope(rows: RankedRows, scalars: Scalars) -> Scalars:
    low, high = _find_rate_window(scalars["max_fpr"], scalars["negative_size"])
    low_weight, high_weight = (
        sum_weight_above(rows.positives, _find_fpr_threshold(rows.negatives, rate))
        for rate in (low, high)
    )
    slope = (high_weight - low_weight) / scalars["positives"] / (high - low)
    is_estimable = scalars["max_fpr"] * scalars["negative_size"] >= MIN_FALSE_POSITIVES - 1e-9
    return {"slope": pl.when(is_estimable).then(slope).otherwise(math.nan)}


def _compute_recall_at_fpr_influences(rows: RankedRows, scalars: Scalars) -> list[pl.Expr]:
    """A negative above the threshold raises it, which loses recall at the ROC curve's slope."""
    threshold, fpr = scalars["threshold"], scalars["above_negatives"] / scalars["negatives"]
    recall = _compute_recall_at_fpr(scalars)
    return [
        (is_above(rows.positives, threshold) - recall) / scalars["positives"],
        (fpr - is_above(rows.negatives, threshold)) * scalars["slope"] / scalars["negatives"],
    ]


# The highest recall at a precision. It selects the scores at or above the threshold.


def _find_max_true_positives(
    rows: RankedRows, min_precision: pl.Expr, ranks_ties_first: bool = False
) -> pl.Expr:
    """With `ranks_ties_first`, a positive ranks above the negatives that have its score."""
    scores, tp = rows.positives.scores, accumulate_weights(rows.positives)
    fp = rows.negatives.sum_above(scores, "right" if ranks_ties_first else "left")
    odds = (1 - min_precision + RATE_TOLERANCE) / min_precision
    return (tp * (scores.is_not_null() & (fp <= tp * odds))).max().fill_null(0)


def _locate_min_precision(rows: RankedRows, scalars: Scalars) -> Scalars:
    selected = _find_max_true_positives(rows, scalars["min_precision"])
    return {**sum_totals(rows, scalars), "selected_positives": selected}


def _compute_recall_at_precision_error(rows: RankedRows, scalars: Scalars) -> pl.Expr:
    best = _find_max_true_positives(rows, scalars["min_precision"], ranks_ties_first=True)
    return (best - scalars["selected_positives"]) / scalars["positives"]


def _find_precision_threshold(rows: RankedRows, scalars: Scalars) -> Scalars:
    is_reached = accumulate_weights(rows.positives) >= scalars["selected_positives"]
    return {"threshold": rows.positives.scores.filter(is_reached).max()}


def _estimate_recall_slope(rows: RankedRows, scalars: Scalars) -> Scalars:
    """The true positives that are lost for each unit of precision."""
    tp, min_precision = scalars["selected_positives"], scalars["min_precision"]
    fp = sum_weight_at_or_above(rows.negatives, scalars["threshold"])
    size = tp / scalars["positives"] * scalars["positive_size"] / min_precision
    low, high = _find_rate_window(min_precision, size)
    max_tp, min_tp = (_find_max_true_positives(rows, rate) for rate in (low, high))
    # The sample's highest precision says little about a population's, if it is near the bound.
    is_estimable = (min_tp > 0) & (min_precision < 1)
    slope = pl.when(is_estimable).then((max_tp - min_tp) / (high - low)).otherwise(math.nan)
    return {"slope": slope, "selected_negatives": fp}


def _compute_recall_at_precision_influences(rows: RankedRows, scalars: Scalars) -> list[pl.Expr]:
    """A selected row changes the precision, and the threshold moves until that is restored."""
    selected = scalars["selected_positives"] + scalars["selected_negatives"]
    precision, gain = scalars["selected_positives"] / selected, scalars["slope"] / selected
    is_tp, is_fp = (
        (outcome.scores >= scalars["threshold"]).fill_null(False).cast(pl.Float64)
        for outcome in (rows.positives, rows.negatives)
    )
    return [
        (is_tp * (1 + gain * (1 - precision)) - compute_recall(scalars)) / scalars["positives"],
        is_fp * gain * precision / -scalars["positives"],
    ]


def _parse_min_precision(min_precision: object) -> float:
    if not (isinstance(min_precision, Real) and 0 < float(min_precision) <= 1):
        raise InputError(
            f"min_precision must be a rate above 0 and at most 1, not {min_precision!r}."
        )
    return float(min_precision)


MIN_PRECISION = MetricParameter(
    "min_precision",
    "For `recall_at_precision`: the lowest precision allowed.",
    _parse_min_precision,
)


BOUNDED_RECALL_METRICS: dict[str, MetricDefinition] = {
    "recall_at_fpr": OperatingPointMetric(
        stages=(_locate_max_fpr, split_at_threshold),
        variance_stages=(_estimate_roc_slope,),
        value=_compute_recall_at_fpr,
        error=_compute_recall_at_fpr_error,
        influences=_compute_recall_at_fpr_influences,
        resolution=compute_recall_resolution,
        parameters=(
            replace(MAX_FPR, description="For `recall_at_fpr`: the highest such rate allowed."),
        ),
    ),
    "recall_at_precision": OperatingPointMetric(
        stages=(_locate_min_precision,),
        variance_stages=(_find_precision_threshold, _estimate_recall_slope),
        value=compute_recall,
        error=_compute_recall_at_precision_error,
        influences=_compute_recall_at_precision_influences,
        resolution=compute_recall_resolution,
        parameters=(MIN_PRECISION,),
    ),
}

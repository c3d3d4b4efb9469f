"""Precision, recall and lift of the queue of the k highest scores.

The capacity of the queue is k, limited to the weight of the slice.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import reduce
from numbers import Real

import polars as pl

from polars_f1.errors import InputError
from polars_f1.metrics.definition import MetricDefinition, MetricParameter
from polars_f1.metrics.operating_points.definition import (
    RATE_TOLERANCE,
    OperatingPointMetric,
    RankedRows,
    Resolution,
    Scalars,
    add_terms,
    compute_recall,
    compute_recall_resolution,
    is_above,
    split_at_threshold,
    sum_totals,
    sum_weight_above,
    sum_weight_at_or_above,
)
from polars_f1.metrics.ranges import NON_NEGATIVE
from polars_f1.metrics.ranking_metrics import SortedScores


def _find_queue_threshold(rows: RankedRows, capacity: pl.Expr) -> pl.Expr:
    """The highest score at or above which the weight reaches `capacity`, or else null."""

    def select_candidates(outcome: SortedScores) -> pl.Expr:
        if outcome.weights is None:
            return outcome.scores.tail(capacity.ceil().cast(pl.Int64))
        weight_above = outcome.weights.cum_sum(reverse=True).shift(-1, fill_value=0)
        return outcome.scores.filter(weight_above < capacity)

    outcomes = rows.outcomes.values()
    candidates = reduce(pl.Expr.append, map(select_candidates, outcomes))
    ranks = add_terms(outcome.sum_above(candidates) for outcome in outcomes)
    return candidates.filter(ranks >= capacity).max()


def _compute_capacity(rows: RankedRows, scalars: Scalars) -> Scalars:
    totals, k = sum_totals(rows, scalars), scalars["k"]
    total = add_terms(totals.values())
    capacity = pl.when(k < 1).then(k * total).otherwise(total.clip(upper_bound=k))
    threshold = _find_queue_threshold(rows, capacity)
    return {**totals, "total": total, "capacity": capacity, "threshold": threshold}


def _fill_queue(rows: RankedRows, scalars: Scalars) -> Scalars:
    """The rows at the threshold share the remaining capacity in proportion to their weights."""
    above, tied = (
        add_terms(scalars[f"{part}_{name}"] for name in rows.outcomes) for part in ("above", "tied")
    )
    remaining = (scalars["capacity"] - above).clip(lower_bound=0)
    credit = pl.when(tied > 0).then(remaining / tied).otherwise(0.0)
    selected = {
        f"selected_{name}": scalars[f"above_{name}"] + credit * scalars[f"tied_{name}"]
        for name in rows.outcomes
    }
    # Capacity that stays unused for lack of scores counts against the precision.
    unused = pl.when(tied > 0).then(0.0).otherwise(remaining)
    unused = unused * (unused > RATE_TOLERANCE * scalars["capacity"])
    denominator = selected["selected_positives"] + selected["selected_negatives"] + unused
    return {**selected, "remaining": remaining, "credit": credit, "denominator": denominator}


def _compute_precision_at_k(scalars: Scalars) -> pl.Expr:
    return scalars["selected_positives"] / scalars["denominator"]


def _compute_prevalence(scalars: Scalars) -> pl.Expr:
    return scalars["positives"] / (scalars["positives"] + scalars["negatives"])


def _compute_lift_at_k(scalars: Scalars) -> pl.Expr:
    return _compute_precision_at_k(scalars) / _compute_prevalence(scalars)


def _build_queue_error(
    compute_value: Callable[[Scalars], pl.Expr],
) -> Callable[[RankedRows, Scalars], pl.Expr]:
    """The value is extreme if the tied positives come first or last."""

    def compute_deviation(scalars: Scalars, order: Iterable[str]) -> pl.Expr:
        remaining, selected = scalars["remaining"], {}
        for name in order:
            tied = scalars[f"tied_{name}"]
            selected[f"selected_{name}"] = scalars[f"above_{name}"] + remaining.clip(0, tied)
            remaining = remaining - tied
        change = selected["selected_unlabelled"] - scalars["selected_unlabelled"]
        reordered = {**scalars, **selected, "denominator": scalars["denominator"] - change}
        return (compute_value(reordered) - compute_value(scalars)).abs()

    def compute_error(_: RankedRows, scalars: Scalars) -> pl.Expr:
        order = ["positives", "unlabelled", "negatives"]
        deviations = [compute_deviation(scalars, each) for each in (order, order[::-1])]
        # A deviation is NaN if that order selects no labelled row. Any precision is then possible.
        maximum = compute_value({**scalars, "selected_positives": scalars["denominator"]})
        return pl.max_horizontal(each.fill_nan(maximum) for each in deviations)

    return compute_error


def _compute_row_weight(scalars: Scalars) -> pl.Expr:
    """The weight of one effective row."""
    size = scalars["positive_size"] + scalars["negative_size"]
    return (scalars["positives"] + scalars["negatives"]) / size


def _find_queue_window(rows: RankedRows, scalars: Scalars) -> Scalars:
    """The scores n^(2/3) ranks to either side of the threshold, which is n ranks from an end."""
    capacity, row_weight = scalars["capacity"], _compute_row_weight(scalars)
    distance = pl.min_horizontal(capacity, scalars["total"] - capacity)
    half_width = (row_weight * (distance / row_weight) ** (2 / 3)).fill_nan(0)
    half_width = half_width.clip(0, capacity / 2)
    return {
        "window_high": _find_queue_threshold(rows, capacity - half_width),
        "window_low": _find_queue_threshold(rows, capacity + half_width),
    }


def _sum_queue_window(rows: RankedRows, scalars: Scalars) -> Scalars:
    return {
        f"window_{name}": sum_weight_at_or_above(outcome, scalars["window_low"])
        - sum_weight_above(outcome, scalars["window_high"])
        for name, outcome in rows.outcomes.items()
    }


def _compute_local_rates(rows: RankedRows, scalars: Scalars) -> Scalars:
    """Each outcome's proportion near the threshold. A queue with unused capacity has none."""
    window = add_terms(scalars[f"window_{name}"] for name in rows.outcomes)
    has_threshold = scalars["threshold"].is_not_null() & (window > 0)
    return {
        f"local_{name}": pl.when(has_threshold)
        .then(scalars[f"window_{name}"] / window)
        .otherwise(0)
        for name in rows.outcomes
    }


def _compute_queue_influences(rows: RankedRows, scalars: Scalars, counted: str) -> list[pl.Expr]:
    """The influences on the selected weight of the outcome `counted`.

    A selected row displaces one at the threshold, which is `counted` at the local rate. The size of
    the slice is fixed, so the capacity is treated as a proportion of it.
    """
    threshold, influences = scalars["threshold"], []
    selection_rate, local_rate = scalars["capacity"] / scalars["total"], scalars[f"local_{counted}"]
    for name, outcome in rows.outcomes.items():
        is_tied = (outcome.scores == threshold).fill_null(False)
        credit = is_above(outcome, threshold) + is_tied * scalars["credit"]
        influences.append(
            credit * (int(name == counted) - local_rate) + local_rate * selection_rate
        )
    return influences


def _compute_precision_at_k_influences(rows: RankedRows, scalars: Scalars) -> list[pl.Expr]:
    precision = _compute_precision_at_k(scalars)
    selection_rate = scalars["capacity"] / scalars["total"]
    return [
        (on_positives - precision * (selection_rate - on_unlabelled)) / scalars["denominator"]
        for on_positives, on_unlabelled in zip(
            _compute_queue_influences(rows, scalars, "positives"),
            _compute_queue_influences(rows, scalars, "unlabelled"),
            strict=True,
        )
    ]


def _compute_recall_at_k_influences(rows: RankedRows, scalars: Scalars) -> list[pl.Expr]:
    of_positives, *others = _compute_queue_influences(rows, scalars, "positives")
    influences = [of_positives - compute_recall(scalars), *others]
    return [each / scalars["positives"] for each in influences]


def _compute_lift_at_k_influences(rows: RankedRows, scalars: Scalars) -> list[pl.Expr]:
    lift, prevalence = _compute_lift_at_k(scalars), _compute_prevalence(scalars)
    labelled = scalars["positives"] + scalars["negatives"]
    on_prevalence = [(1 - prevalence) / labelled, prevalence / -labelled, pl.lit(0.0)]
    on_precision = _compute_precision_at_k_influences(rows, scalars)
    return [
        (numerator - lift * denominator) / prevalence
        for numerator, denominator in zip(on_precision, on_prevalence, strict=True)
    ]


def _compute_precision_at_k_resolution(scalars: Scalars) -> Resolution:
    size = scalars["denominator"] / _compute_row_weight(scalars)
    return Resolution(size, 1 / size)


def _compute_step_factor(scalars: Scalars, queue_size: pl.Expr) -> pl.Expr:
    """A queue without negatives has no variance of its own, yet 3 or 4 of them are plausible.

    The interval of a precision of 1 allows for that. Recall and lift need a larger step for it.
    """
    return (1 + 12 * (_compute_precision_at_k(scalars) ** queue_size).fill_nan(0)).sqrt()


def _compute_recall_at_k_resolution(scalars: Scalars) -> Resolution:
    size, step, _ = compute_recall_resolution(scalars)
    queue_size = _compute_precision_at_k_resolution(scalars).size
    return Resolution(size, step * _compute_step_factor(scalars, queue_size))


def _compute_lift_at_k_resolution(scalars: Scalars) -> Resolution:
    size, step, _ = _compute_precision_at_k_resolution(scalars)
    return Resolution(
        pl.min_horizontal(size, scalars["positive_size"]),
        step / _compute_prevalence(scalars) * _compute_step_factor(scalars, size),
    )


def _parse_k(k: object) -> float:
    if isinstance(k, Real) and not isinstance(k, bool):
        number = float(k)
        if 0 < number < 1 or (number >= 1 and number.is_integer()):
            return number
    raise InputError(
        f"k must be a whole number of rows, 1 or more, or a fraction between 0 and 1, not {k!r}."
    )


K = MetricParameter(
    "k",
    "For `precision_at_k`, `recall_at_k` and `lift_at_k`: the number of rows with the highest "
    "scores, or their fraction of the slice if below 1.",
    _parse_k,
)


def _define_queue_metric(
    value: Callable[[Scalars], pl.Expr],
    influences: Callable[[RankedRows, Scalars], list[pl.Expr]],
    resolution: Callable[[Scalars], Resolution],
) -> OperatingPointMetric:
    return OperatingPointMetric(
        stages=(_compute_capacity, split_at_threshold, _fill_queue),
        variance_stages=(_find_queue_window, _sum_queue_window, _compute_local_rates),
        value=value,
        error=_build_queue_error(value),
        influences=influences,
        resolution=resolution,
        ranks_unlabelled=True,
        parameters=(K,),
    )


TOP_K_METRICS: dict[str, MetricDefinition] = {
    "precision_at_k": _define_queue_metric(
        _compute_precision_at_k,
        _compute_precision_at_k_influences,
        _compute_precision_at_k_resolution,
    ),
    "recall_at_k": _define_queue_metric(
        compute_recall, _compute_recall_at_k_influences, _compute_recall_at_k_resolution
    ),
    "lift_at_k": replace(
        _define_queue_metric(
            _compute_lift_at_k, _compute_lift_at_k_influences, _compute_lift_at_k_resolution
        ),
        value_range=NON_NEGATIVE,
    ),
}

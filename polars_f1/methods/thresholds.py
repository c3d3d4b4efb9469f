"""The metrics at each threshold, and the best threshold."""

import math
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import polars as pl

from polars_f1._polars import apply_over_keys, lookup_by_index
from polars_f1.aggregation.curves import UNPREDICTED, Costs, compute_ranking
from polars_f1.aggregation.score_rows import score
from polars_f1.errors import InputError
from polars_f1.methods.curve_metrics import compute_point_value, resolve_curve_metrics
from polars_f1.methods.docstrings import document_parameters
from polars_f1.metrics.constraints import ROUNDING_TOLERANCE, Bounds, parse_constraints
from polars_f1.metrics.metric import Metric
from polars_f1.metrics.registry import parse_metric_names
from polars_f1.metrics.sufficient_statistics import OUTCOMES
from polars_f1.spec.dtypes import Label
from polars_f1.spec.frame import InputFrame, IntoColumn, MissingLabels, Namespace, Target
from polars_f1.spec.scores import ScoreSpec, parse_thresholds
from polars_f1.spec.slice_keys import By
from polars_f1.spec.slices import SliceSpec

DEFAULT_METRICS = ("precision", "recall", "f1", "fpr")


@document_parameters
def threshold_curve(
    self: Namespace,
    y_true: Target,
    y_score: Target,
    *,
    thresholds: Iterable[float] | None = None,
    metrics: str | Iterable[str] = DEFAULT_METRICS,
    by: By = None,
    pos_label: Label | None = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
    missing_labels: MissingLabels = None,
    **label_parameters: Any,
) -> pl.LazyFrame:
    """The counts and `metrics` when rows with `score >= threshold` are positive, highest first.

    Parameters
    ----------
    thresholds
        By default every distinct score. With a list, memory does not grow with the rows.
    metrics
        Per-class rates such as `"f1"`, and metrics of the whole table such as `"mcc"`.
    {shared}

    Returns
    -------
    LazyFrame
        The columns are `*by, label, threshold, tp, fp, fn, tn, *metrics, unpredicted`. Rows
        without a score are never positive, and `unpredicted` is their number.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 0, 1, 0], "p": [0.9, 0.6, 0.6, 0.1]})
    >>> df.metrics.threshold_curve("y", "p", metrics="f1").collect()
    shape: (3, 8)
    ┌───────┬───────────┬─────┬─────┬─────┬─────┬──────────┬─────────────┐
    │ label ┆ threshold ┆ tp  ┆ fp  ┆ fn  ┆ tn  ┆ f1       ┆ unpredicted │
    │ ---   ┆ ---       ┆ --- ┆ --- ┆ --- ┆ --- ┆ ---      ┆ ---         │
    │ i64   ┆ f64       ┆ i64 ┆ i64 ┆ i64 ┆ i64 ┆ f64      ┆ i64         │
    ╞═══════╪═══════════╪═════╪═════╪═════╪═════╪══════════╪═════════════╡
    │ 1     ┆ 0.9       ┆ 1   ┆ 0   ┆ 1   ┆ 2   ┆ 0.666667 ┆ 0           │
    │ 1     ┆ 0.6       ┆ 2   ┆ 1   ┆ 0   ┆ 1   ┆ 0.8      ┆ 0           │
    │ 1     ┆ 0.1       ┆ 2   ┆ 2   ┆ 0   ┆ 0   ┆ 0.666667 ┆ 0           │
    └───────┴───────────┴─────┴─────┴─────┴─────┴──────────┴─────────────┘
    """
    source = InputFrame(self.frame, weight, count, missing_labels=missing_labels)
    score_spec, slices = ScoreSpec(source, y_true, y_score, pos_label), SliceSpec(source, by)
    score_spec.validate_no_pos_label()
    values = None if thresholds is None else parse_thresholds(thresholds, score_spec.dtype)
    curve_metrics = resolve_curve_metrics(parse_metric_names(metrics), label_parameters)
    ranking = compute_ranking(
        source, score_spec, slices, values, _needs_unlabelled_rows(curve_metrics)
    )
    return slices.name_columns(
        ranking.points.filter(_is_threshold(values)), _list_columns(values, curve_metrics)
    )


@document_parameters
def best_threshold(
    self: Namespace,
    y_true: Target,
    y_score: Target,
    *,
    metric: str = "f1",
    at_least: Bounds = None,
    at_most: Bounds = None,
    cost: Mapping[str, float | IntoColumn] | None = None,
    thresholds: Iterable[float] | None = None,
    by: By = None,
    pos_label: Label | None = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
    missing_labels: MissingLabels = None,
    **label_parameters: Any,
) -> pl.LazyFrame:
    """For each slice and class, the row of `threshold_curve` where `metric` is best.

    Parameters
    ----------
    metric
        The metric to optimise. Of equally good thresholds the highest wins. Flagging nothing is a
        candidate too, at the threshold infinity.
    at_least, at_most
        Bounds by metric. Only the thresholds that meet them take part.
    cost
        What each of `"fp"`, `"fn"`, `"tp"` and `"tn"` costs: a number, or a column. The least total
        cost then wins, in place of `metric`, and is shown in a column `cost`.
    thresholds
        The candidates: by default, every distinct score.
    {shared}

    Returns
    -------
    LazyFrame
        The columns of `threshold_curve`. Where no threshold meets the bounds, the threshold and
        its counts and metrics are null.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 0, 1, 0], "p": [0.9, 0.6, 0.6, 0.1]})
    >>> best = df.metrics.best_threshold("y", "p", metric="recall", at_least={"precision": 0.9})
    >>> best.select("threshold", "precision", "recall").collect()
    shape: (1, 3)
    ┌───────────┬───────────┬────────┐
    │ threshold ┆ precision ┆ recall │
    │ ---       ┆ ---       ┆ ---    │
    │ f64       ┆ f64       ┆ f64    │
    ╞═══════════╪═══════════╪════════╡
    │ 0.9       ┆ 1.0       ┆ 0.5    │
    └───────────┴───────────┴────────┘
    """
    source = InputFrame(self.frame, weight, count, missing_labels=missing_labels)
    score_spec, slices = ScoreSpec(source, y_true, y_score, pos_label), SliceSpec(source, by)
    score_spec.validate_no_pos_label()
    constraints, costs = parse_constraints(at_least, at_most), _parse_costs(source, cost, metric)
    values = None if thresholds is None else parse_thresholds(thresholds, score_spec.dtype)
    if values is not None:
        values = parse_thresholds([*values, math.inf], score_spec.dtype)
    names = parse_metric_names([*DEFAULT_METRICS, metric, *(each.name for each in constraints)])
    curve_metrics = resolve_curve_metrics(names, label_parameters)
    label, *columns, unpredicted = _list_columns(values, curve_metrics)
    direction = curve_metrics[metric].direction
    if direction is None:
        raise InputError(
            f"metric={metric!r} has no direction and cannot be optimised. Pass a metric such as "
            "'f1' or 'recall', and put a bound on this one."
        )
    objective = compute_point_value(curve_metrics[metric]) * (1 if direction == "higher" else -1)
    tolerance = pl.lit(ROUNDING_TOLERANCE)
    if costs:
        objective, tolerance = -pl.col("cost"), ROUNDING_TOLERANCE * pl.col("cost").abs()
        columns.append(pl.col("cost"))
    conditions = [
        each.is_met_by(compute_point_value(curve_metrics[each.name])) for each in constraints
    ]

    ranking = compute_ranking(
        source,
        score_spec,
        slices,
        values,
        _needs_unlabelled_rows(curve_metrics),
        costs,
        with_infinity=True,
        is_searched=True,
    )
    curve_keys = ["curve"] if ranking.has_multiple_curves else []
    best_points = (
        ranking.points.with_columns(
            objective=pl.when(_is_threshold(values), *conditions).then(objective)
        )
        .filter(pl.col("objective").is_not_nan())
        .filter(pl.col("objective") >= apply_over_keys(pl.max("objective"), curve_keys) - tolerance)
        .unique("curve", keep="first", maintain_order=True)
        .select("curve", *columns)
    )
    table = ranking.curves.select("curve", *slices.keys, label, unpredicted).join(
        best_points, on="curve", how="left"
    )
    result_columns = [pl.col(each.meta.output_name()) for each in (label, *columns, unpredicted)]
    return slices.name_columns(table.sort("curve"), result_columns)


def _parse_costs(source: InputFrame, cost: object, metric: str) -> Costs:
    if cost is None:
        return {}
    if not (isinstance(cost, Mapping) and cost and set(cost) <= set(OUTCOMES)):
        raise InputError(
            f"cost must map some of 'fp', 'fn', 'tp' and 'tn' to their costs, not {cost!r}."
        )
    if metric != "f1":
        raise InputError("Give a metric or a cost to choose the threshold by, not both.")
    return {
        outcome: float(value)
        if isinstance(value, Real)
        else source.number(value, f"cost[{outcome!r}]")
        for outcome, value in cost.items()
    }


def _needs_unlabelled_rows(metrics: Mapping[str, Metric]) -> bool:
    return not all(metric.needs_truth for metric in metrics.values())


def _is_threshold(thresholds: pl.Series | None) -> pl.Expr:
    """With given `thresholds`, the score of a point is the number of them that it reaches."""
    return score.is_not_null() if thresholds is None else score > 0


def _list_columns(thresholds: pl.Series | None, metrics: Mapping[str, Metric]) -> list[pl.Expr]:
    threshold = (
        score
        if thresholds is None
        else lookup_by_index([None, *thresholds], score, thresholds.dtype)
    )
    rates = {name: metric for name, metric in metrics.items() if not metric.is_count}
    return [
        pl.col("label"),
        threshold.alias("threshold"),
        *map(pl.col, OUTCOMES),
        *(compute_point_value(metric).fill_nan(None).alias(name) for name, metric in rates.items()),
        pl.col(UNPREDICTED).cast(pl.Int64),
    ]

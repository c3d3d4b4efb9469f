"""The points of the curves: tp, fp, fn and tn at each score, from the highest down."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

import polars as pl

from polars_f1._polars import append_rows_to_each_slice, assert_no_rows
from polars_f1.aggregation.grouping_sets import expand_slices
from polars_f1.aggregation.label_bias import build_bias_violation, detect_bias_in_scores
from polars_f1.aggregation.memory_guard import THRESHOLDS_HINT, MemoryGuard
from polars_f1.aggregation.score_rows import (
    CLASS_INDEX,
    IS_UNSCORED,
    SCORE,
    ScoreReadOptions,
    is_labelled,
    is_positive,
    read_scored_rows,
    score,
)
from polars_f1.aggregation.validation import assert_no_violation
from polars_f1.aggregation.weights import get_weight_columns, rows
from polars_f1.spec.frame import Column, InputFrame
from polars_f1.spec.scores import ScoreSpec, count_thresholds_reached
from polars_f1.spec.slices import SliceSpec

# A measured lower bound on the peak memory of curves by slice or class.
MIN_BYTES_PER_SCORE = 48
# The same for the search of a single curve, of which Polars spills only a part.
MIN_BYTES_PER_SEARCHED_SCORE = 12
curve = pl.col("curve")
POSITIVES, NEGATIVES = "positives", "negatives"
UNLABELLED, UNPREDICTED = "unlabelled", "unpredicted"
# Maps the name of each cumulative sum to the column of its increments.
type RunningSums = dict[str, str]
# For each of tp, fp, fn and tn that has a cost: that cost, as a number or a column.
type Costs = Mapping[str, float | Column]


@dataclass(frozen=True, eq=False)
class Ranking:
    """`curves` has a row for each slice and class, numbered as `curve` in the order of results.

    `points` follows that order and repeats those columns. Each curve has at least one point.
    Missing scores, if there are any, make its last point, whose `score` is null.
    """

    curves: pl.LazyFrame
    points: pl.LazyFrame
    has_multiple_curves: bool = True


def compute_ranking(
    source: InputFrame,
    score_spec: ScoreSpec,
    slices: SliceSpec,
    thresholds: pl.Series | None,
    with_unlabelled: bool = False,
    costs: Costs | None = None,
    with_infinity: bool = False,
    is_searched: bool = False,
) -> Ranking:
    """With `thresholds`, a point's score is how many of them it reaches.

    `with_unlabelled` ranks the rows without a true label too. `costs` adds the column `cost`.
    `is_searched` says that the caller holds all the points, to choose among them.
    """
    labels = score_spec.require_labels("A curve")
    if not with_unlabelled:
        source.is_weight_optional = score_spec.label_spec.is_unlabelled
    has_multiple_curves = bool(slices.keys or score_spec.has_class_scores)
    memory_guard = None
    if thresholds is None and has_multiple_curves:
        memory_guard = MemoryGuard(MIN_BYTES_PER_SCORE, THRESHOLDS_HINT)
    elif thresholds is None and is_searched:
        memory_guard = MemoryGuard(MIN_BYTES_PER_SEARCHED_SCORE, THRESHOLDS_HINT)
    counts, sums = _build_increments(
        source, score_spec, slices, thresholds, with_unlabelled, costs or {}, memory_guard
    )
    with_infinity &= thresholds is None
    if with_infinity and not score_spec.dtype.is_float():
        counts = counts.with_columns(score.cast(pl.Float64))
    dtype = counts.collect_schema()[SCORE]
    # Rows with zero counts give each threshold a point, and empty input its curves.
    required_scores: list[float] = [float("inf")] if with_infinity else []
    if thresholds is not None:
        required_scores = list(range(1, len(thresholds) + 1))
    if required_scores or not slices.keys:
        zero_rows = pl.LazyFrame({SCORE: [*required_scores, None]}, {SCORE: dtype})
        if score_spec.has_class_scores:
            classes = pl.LazyFrame({CLASS_INDEX: range(len(labels))}, {CLASS_INDEX: pl.UInt32})
            zero_rows = zero_rows.join(classes, how="cross")
        zeros = dict.fromkeys(sums.values(), pl.lit(0, pl.Int8))
        zero_rows = zero_rows.with_columns(**zeros)
        counts = append_rows_to_each_slice(counts, slices.keys, zero_rows)
    keys = [*slices.keys, CLASS_INDEX] if score_spec.has_class_scores else slices.keys
    ranking = _rank_by_keys(counts, keys, sums) if keys else _rank_globally(counts, sums)
    label = score_spec.get_label_at(
        pl.col(CLASS_INDEX) if score_spec.has_class_scores else pl.lit(0)
    )
    points = ranking.points.with_columns(
        fn=pl.col("all_positives") - pl.col("tp"),
        tn=pl.col("all_negatives") - pl.col("fp"),
        label=label,
    )
    if costs:
        cost_of_negatives = pl.col("all_cost_if_negative") - pl.col("cost_avoided")
        points = points.with_columns(cost=pl.col("cost_of_positives") + cost_of_negatives)
    return Ranking(ranking.curves.with_columns(label=label), points, has_multiple_curves)


def _build_increments(
    source: InputFrame,
    score_spec: ScoreSpec,
    slices: SliceSpec,
    thresholds: pl.Series | None,
    with_unlabelled: bool,
    costs: Costs,
    memory_guard: MemoryGuard | None,
) -> tuple[pl.LazyFrame, RunningSums]:
    """For each class and score, the increment of each cumulative sum."""
    read_options = ScoreReadOptions(
        # Sorting brings equal scores together, so rows that are in memory anyway need no hashing.
        merges_rows=not source.is_in_memory or thresholds is not None or slices.needs_expansion,
        assign_bin=None
        if thresholds is None
        else partial(count_thresholds_reached, dtype=score_spec.dtype, thresholds=thresholds),
        extra_columns={
            f"{name}_cost": cost for name, cost in costs.items() if isinstance(cost, Column)
        },
        memory_guard=memory_guard,
    )
    weight = pl.col(get_weight_columns(source).weight)
    positives, negatives = (weight * each.fill_null(False) for each in (is_positive, ~is_positive))
    increments = {"tp": (POSITIVES, positives), "fp": (NEGATIVES, negatives)}
    table = read_scored_rows(source, score_spec, slices, read_options)
    class_keys = [CLASS_INDEX] if score_spec.has_class_scores else []
    if source.needs_label_bias_check(score_spec.label_spec.truth):
        curve_keys = [*slices.base_keys, *class_keys]
        is_biased = detect_bias_in_scores(score, is_positive.is_not_null(), rows)
        table = assert_no_violation(table, build_bias_violation(is_biased), curve_keys)
    ranked_score = score if with_unlabelled else pl.when(is_positive.is_not_null()).then(score)
    if with_unlabelled:
        increments["unlabelled_selected"] = ("unlabelled_weight", weight * is_positive.is_null())
    if costs:

        def compute_cost(outcome: str, outcome_weight: pl.Expr) -> pl.Expr:
            cost = costs.get(outcome, 0.0)
            unit_cost = pl.col(f"{outcome}_cost") if isinstance(cost, Column) else pl.lit(cost)
            unit_cost = unit_cost.cast(pl.Float64).fill_null(float("nan"))
            return pl.when(outcome_weight > 0).then(outcome_weight * unit_cost).otherwise(0.0)

        cost_if_positive = compute_cost("tp", positives) + compute_cost("fp", negatives)
        cost_if_negative = compute_cost("fn", positives) + compute_cost("tn", negatives)
        table = assert_no_rows(
            table,
            ~(cost_if_positive + cost_if_negative).is_finite(),
            "a cost is null, NaN or infinite in a row that it applies to.",
        )
        increments |= {
            "cost_of_positives": ("cost_if_positive", cost_if_positive),
            "cost_avoided": ("cost_if_negative", cost_if_negative),
        }
    columns = dict(increments.values()) | {
        UNLABELLED: rows * ~is_labelled,
        UNPREDICTED: rows * pl.col(IS_UNSCORED),
    }
    table = table.select(*slices.base_keys, *class_keys, ranked_score.alias(SCORE), **columns)
    running_sums = {name: column for name, (column, _) in increments.items()}
    return expand_slices(table, slices, [*class_keys, SCORE], list(columns)), running_sums


def _build_curve_totals() -> list[pl.Expr]:
    return [
        pl.col(UNLABELLED, UNPREDICTED).sum(),
        pl.col(POSITIVES).sum().alias("support"),
        (pl.col(POSITIVES, NEGATIVES) * score.is_null()).sum().name.prefix("unscored_"),
    ]


def _is_run_end(value: pl.Expr) -> pl.Expr:
    return value.ne_missing(value.shift(1)).shift(-1, fill_value=True)


def _build_running_sums(
    running_sums: RunningSums,
    cum_sum: Callable[[pl.Expr], pl.Expr],
    last: Callable[[pl.Expr], pl.Expr],
) -> tuple[list[pl.Expr], list[pl.Expr]]:
    """The cumulative sums, and their last values as totals, so that fn and tn end at exactly 0."""
    sums = [cum_sum(pl.col(column)).alias(name) for name, column in running_sums.items()]
    totals = [last(pl.col(name)).alias(f"all_{column}") for name, column in running_sums.items()]
    return sums, totals


def _rank_globally(counts: pl.LazyFrame, running_sums: RunningSums) -> Ranking:
    """One curve needs one sort, which Polars can spill to disk."""
    sums, totals = _build_running_sums(running_sums, pl.Expr.cum_sum, pl.Expr.last)
    counts = counts.cache()
    curves = counts.select(*_build_curve_totals(), curve=0)
    points = (
        counts.select(SCORE, *running_sums.values())
        .sort(SCORE, descending=True, nulls_last=True)
        .select(SCORE, *sums)
        .filter(_is_run_end(score))
        .with_columns(totals)
    )
    return Ranking(curves, points.join(curves, how="cross", maintain_order="left"))


def _rank_by_keys(counts: pl.LazyFrame, keys: list[str], running_sums: RunningSums) -> Ranking:
    """Sorting one list per curve is several times faster than one sort by keys and score."""
    sums, totals = _build_running_sums(
        running_sums,
        cum_sum=lambda lists: lists.list.gather("order").list.eval(pl.element().cum_sum()),
        last=lambda lists: lists.list.last(),
    )
    curves = (
        counts.group_by(keys)
        .agg(SCORE, *running_sums.values(), *_build_curve_totals())
        .sort(keys, nulls_last=True)
        .with_row_index("curve")
        .cache()
    )
    order = score.list.eval(pl.element().arg_sort(descending=True, nulls_last=True))
    points = (
        curves.with_columns(order=order)
        .with_columns(score.list.gather("order"), *sums)
        .with_columns(totals)
        .drop("order", *running_sums.values())
        .explode(SCORE, *running_sums)
        .filter(_is_run_end(score) | _is_run_end(curve))
    )
    return Ranking(curves.drop(SCORE, *running_sums.values()), points)

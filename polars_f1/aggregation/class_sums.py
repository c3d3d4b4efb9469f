"""Aggregate contributions into the class sums that `metrics/sufficient_statistics.py` declares.

Complements, class flags and ordinal positions are built from accessor functions, so that
`polars_f1.metric` can evaluate the same definitions on struct fields instead of columns.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cache, lru_cache, partial

import polars as pl

from polars_f1._polars import append_rows_to_each_slice, apply_over_keys, sum_in_fixed_point
from polars_f1.aggregation.squared_weights import EXPECTED_WEIGHT_SQ
from polars_f1.aggregation.validation import Violation, assert_no_violation
from polars_f1.metrics import sufficient_statistics as sums
from polars_f1.metrics.confusion_counts import read_counts
from polars_f1.metrics.ordinal import ScaleStatistic, compute_scale_statistic
from polars_f1.metrics.sufficient_statistics import (
    ARM,
    LABEL,
    ROWS,
    WEIGHT_SQ,
    ClassFlag,
    RowScore,
    SufficientStatistic,
)
from polars_f1.spec.labels import LabelColumns, LabelSpec

type StatisticReader = Callable[[SufficientStatistic], pl.Expr]

# Every result table needs these, for its row counts and its class flags.
BASE_STATISTICS = (sums.TP, sums.FP, sums.FN, sums.LABELLED, sums.UNLABELLED, sums.UNPREDICTED)


def resolve_dependencies(statistics: Iterable[SufficientStatistic]) -> set[SufficientStatistic]:
    """`statistics` and the operands of their complements, except the optional `UNKNOWN`."""
    requested = set(statistics)
    operands = {operand for each in requested for operand in (*each.whole, *each.parts)}
    return (requested | operands) - {sums.UNKNOWN}


def resolve_required_statistics(
    needed: Iterable[SufficientStatistic], label_spec: LabelSpec
) -> tuple[SufficientStatistic, ...]:
    """All statistics that a table must aggregate to provide `needed`, sorted by name."""
    statistics = resolve_dependencies([*BASE_STATISTICS, *needed])
    if isinstance(label_spec.truth, LabelColumns):
        statistics.add(sums.UNKNOWN)
    return tuple(sorted(statistics, key=lambda each: each.name))


def aggregate_class_sums(
    contributions: pl.LazyFrame,
    needed: tuple[SufficientStatistic, ...],
    weight_columns: tuple[str, ...],
    label_spec: LabelSpec,
    keys: Sequence[str],
    positive: pl.Series | None,
    has_arms: bool,
    averages_true_classes: bool,
    has_selection_rate: bool,
) -> pl.LazyFrame:
    """The class sums and class flags, sorted by slice, comparison arm and class order."""
    label = pl.col(LABEL)
    arm_keys = (*keys, ARM) if has_arms else tuple(keys)
    required_labels = collect_required_labels(label_spec, positive)
    if required_labels is not None:
        contributions = append_rows_to_each_slice(
            contributions, keys, required_labels.to_frame().lazy()
        )
    if has_arms:
        contributions = _append_missing_arms(contributions, keys)
    table = contributions.group_by(*arm_keys, LABEL).agg(_build_sum_columns(needed, weight_columns))
    if complements := _build_complement_columns(needed, weight_columns, arm_keys):
        table = table.with_columns(complements)
    if required_labels is None and not averages_true_classes:
        flags = _build_default_flag_columns(has_selection_rate)
    else:
        flags = build_class_flags(
            label,
            _read_row_count,
            labels=label_spec.labels,
            declared_labels=label_spec.declared_labels,
            positive_label=positive,
            has_selection_rate=has_selection_rate,
            averages_true_classes=averages_true_classes and not label_spec.has_explicit_labels,
            class_keys=[*keys, LABEL] if has_arms else (),
        )
    class_order = [label] if label_spec.labels is None else [label_spec.rank_label(label), label]
    table = table.with_columns(**flags).sort(*arm_keys, *class_order, nulls_last=True)
    if scale_statistics := [each for each in needed if isinstance(each, ScaleStatistic)]:
        return _with_scale_statistics(table, scale_statistics, weight_columns, label_spec, arm_keys)
    return table


def collect_required_labels(
    label_spec: LabelSpec, positive_label: pl.Series | None
) -> pl.Series | None:
    """The classes that need a row in every slice, even if they do not occur in it."""
    candidates = (label_spec.labels, label_spec.declared_labels, positive_label)
    labels = [each for each in candidates if each is not None]
    return pl.concat(labels).unique() if labels else None


def compute_complement(
    statistic: SufficientStatistic,
    available_statistics: Iterable[SufficientStatistic],
    read_statistic: StatisticReader,
    keys: Sequence[str] = (),
) -> tuple[pl.Expr, pl.Expr]:
    """The complement `statistic` of each class, and the slice total that it is subtracted from."""
    total = apply_over_keys(pl.sum_horizontal(map(read_statistic, statistic.whole)).sum(), keys)
    complement = total
    for part in statistic.parts:
        if part in available_statistics:
            complement -= read_statistic(part)
    return complement, total


def build_class_flags(
    label: pl.Expr,
    read_statistic: StatisticReader,
    *,
    has_selection_rate: bool,
    labels: pl.Series | None = None,
    declared_labels: pl.Series | None = None,
    positive_label: pl.Series | None = None,
    averages_true_classes: bool = False,
    class_keys: Sequence[str] = (),
) -> dict[str, pl.Expr]:
    """The condition of each `ClassFlag`.

    In a comparison, `class_keys` identify the rows of one class, so both arms get the same flags.
    """

    def is_in_any_arm(condition: pl.Expr) -> pl.Expr:
        return condition.any().over(class_keys) if class_keys else condition

    def is_label_in(values: pl.Series) -> pl.Expr:
        return label.is_in(values.implode()).fill_null(False)

    tp, fp, fn = map(read_statistic, (sums.TP, sums.FP, sums.FN))
    is_seen = is_in_any_arm(tp + fp + fn > 0)
    if declared_labels is not None:
        is_seen |= is_label_in(declared_labels)
    is_listed = is_seen & label.is_not_null() if labels is None else is_label_in(labels)
    is_averaged = is_selectable = is_listed
    if has_selection_rate and labels is None:
        is_selectable = is_listed | is_in_any_arm(read_statistic(sums.SELECTED) > 0)
    if averages_true_classes:
        # Otherwise one false positive could add a class with a rate of 0 to the macro average.
        has_support = tp + fn > 0
        is_averaged = has_support.all().over(class_keys) if class_keys else has_support
    is_positive = pl.lit(False)
    if positive_label is not None:
        is_positive = label.eq_missing(pl.lit(positive_label.item(), positive_label.dtype))
    return {
        ClassFlag.SEEN: is_seen,
        ClassFlag.LISTED: is_listed,
        ClassFlag.AVERAGED: is_averaged,
        ClassFlag.SELECTABLE: is_selectable,
        ClassFlag.POSITIVE: is_positive,
        ClassFlag.NO_CLASS: label.is_null(),
    }


def build_scale_position(
    label: pl.Expr, read_flag: Callable[[ClassFlag], pl.Expr], label_spec: LabelSpec
) -> tuple[pl.Expr, Violation]:
    """Each class's position on the ordinal scale, and the violation of a class that has none."""
    is_seen = read_flag(ClassFlag.SEEN)
    position = pl.when(is_seen | read_flag(ClassFlag.LISTED)).then(
        label_spec.get_ordinal_value(label)
    )
    message = (
        "weighted kappa needs every class on its scale, but labels leaves out one that occurs."
    )
    return position, Violation(is_seen & label.is_not_null() & position.is_null(), message)


def _read_row_count(statistic: SufficientStatistic) -> pl.Expr:
    return statistic.read(ROWS)


def _append_missing_arms(contributions: pl.LazyFrame, keys: Sequence[str]) -> pl.LazyFrame:
    """Append empty contributions, so that every class of a slice has a row in both arms."""
    if not keys:  # Empty input is still one slice.
        contributions = append_rows_to_each_slice(contributions, keys, pl.LazyFrame({ROWS: [0]}))
    arms = pl.LazyFrame({ARM: [0, 1]}, {ARM: pl.Int32})
    return append_rows_to_each_slice(contributions, [*keys, LABEL], arms).drop_nulls(ARM)


@lru_cache(maxsize=64)
def _build_sum_columns(
    statistics: tuple[SufficientStatistic, ...], weight_columns: tuple[str, ...]
) -> list[pl.Expr]:
    def build_sum(statistic: SufficientStatistic, weight_column: str) -> pl.Expr:
        weight = pl.col(EXPECTED_WEIGHT_SQ if weight_column == WEIGHT_SQ else weight_column)
        values = pl.col(statistic.name) * weight
        if isinstance(statistic, RowScore) and weight_column == ROWS:
            return sum_in_fixed_point(values)
        return values.sum().cast(pl.Float64)

    return [
        build_sum(statistic, weight_column).alias(statistic.get_column_name(weight_column))
        for statistic in statistics
        if statistic.is_direct
        for weight_column in weight_columns
    ]


@lru_cache(maxsize=64)
def _build_complement_columns(
    statistics: tuple[SufficientStatistic, ...],
    weight_columns: tuple[str, ...],
    keys: tuple[str, ...],
) -> list[pl.Expr]:
    def build_complement(statistic: SufficientStatistic, weight_column: str) -> pl.Expr:
        value, _ = compute_complement(
            statistic, statistics, lambda each: each.read(weight_column), keys
        )
        if weight_column == ROWS:
            return value
        # Row counts are exact, so they show where a difference of weights is only rounding error.
        has_rows = build_complement(statistic, ROWS) > 0
        return pl.when(has_rows).then(value.clip(lower_bound=0)).otherwise(0.0)

    return [
        build_complement(statistic, weight_column).alias(statistic.get_column_name(weight_column))
        for statistic in statistics
        if statistic.whole
        for weight_column in weight_columns
    ]


@cache
def _build_default_flag_columns(has_selection_rate: bool) -> dict[str, pl.Expr]:
    return build_class_flags(pl.col(LABEL), _read_row_count, has_selection_rate=has_selection_rate)


def _with_scale_statistics(
    table: pl.LazyFrame,
    statistics: Sequence[ScaleStatistic],
    weight_columns: Sequence[str],
    label_spec: LabelSpec,
    keys: Sequence[str],
) -> pl.LazyFrame:
    position, violation = build_scale_position(pl.col(LABEL), pl.col, label_spec)

    def build_column(statistic: ScaleStatistic, weight_column: str) -> pl.Expr:
        counts = read_counts(weight_column)
        return compute_scale_statistic(
            statistic,
            position,
            counts.positives.value,
            counts.predicted_positives.value,
            partial(apply_over_keys, keys=keys),
        ).alias(statistic.get_column_name(weight_column))

    return assert_no_violation(table, violation).with_columns(
        build_column(statistic, weight_column)
        for statistic in statistics
        for weight_column in weight_columns
    )

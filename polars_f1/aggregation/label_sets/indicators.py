"""A fast path for a few indicator columns: sum them in wide format, then reshape to entries."""

from collections.abc import Sequence
from itertools import product

import polars as pl

from polars_f1.aggregation.contributions import ContributionRequest
from polars_f1.aggregation.label_sets.entries import (
    HAS_PREDICTION,
    HAS_TRUTH,
    IS_EXACT,
    OUTCOME,
    ROW,
    get_count_column,
    list_label_outcomes,
    list_row_columns,
)
from polars_f1.aggregation.label_sets.sets import LabelSets
from polars_f1.aggregation.validation import VIOLATION_INDEX
from polars_f1.aggregation.weights import rows
from polars_f1.metrics import sufficient_statistics as sums
from polars_f1.metrics.sufficient_statistics import LABEL, SufficientStatistic
from polars_f1.spec.labels import LabelSpec

# The plan has several columns per label. Above this count, the list path is faster.
MAX_LABELS = 100


def count_indicator_entries(
    table: pl.LazyFrame,
    truth: LabelSets,
    prediction: LabelSets,
    label_spec: LabelSpec,
    keys: Sequence[str],
    request: ContributionRequest,
) -> pl.LazyFrame:
    outcomes, row_columns = list_label_outcomes(request), list_row_columns(request)
    conditions: dict[tuple[SufficientStatistic, object], pl.Expr] = {}
    for label, indicator in truth.indicators.items():
        is_true, is_false = indicator.eq_missing(True), indicator.eq_missing(False)
        predicted = prediction.indicators[label] & pl.col(HAS_PREDICTION)
        by_outcome = {
            sums.TP: is_true & predicted,
            sums.FP: is_false & predicted,
            sums.FN: is_true & ~predicted,
            sums.UNKNOWN: indicator.is_null() & pl.col(HAS_TRUTH),
            sums.SELECTED: predicted,
        }
        conditions |= {(each, label): by_outcome[each] for each in outcomes}
    flags = {entry: f"entry{index}" for index, entry in enumerate(conditions)}
    reported_labels = truth.indicators if label_spec.labels is None else label_spec.labels
    error_flags = [flag for (each, _), flag in flags.items() if each in (sums.FP, sums.FN)]
    row_expressions = {IS_EXACT: ~pl.any_horizontal(error_flags)} | {
        get_count_column(each): pl.sum_horizontal(flags[each, label] for label in reported_labels)
        for each in outcomes
    }
    row_expressions = {name: each for name, each in row_expressions.items() if name in row_columns}
    weight_columns = request.weights.distinct
    sum_names = {
        column: [f"{flag}_{column}" for flag in flags.values()] for column in weight_columns
    }
    flag_sums = [
        (pl.col(column) * pl.col(flag)).sum().alias(f"{flag}_{column}")
        for column, flag in product(weight_columns, flags.values())
    ]
    labels = pl.Series([*(label for _, label in flags), None], dtype=label_spec.dtype)
    return (
        table.with_columns(
            truth.is_known.alias(HAS_TRUTH), prediction.is_known.alias(HAS_PREDICTION)
        )
        .with_columns(condition.alias(flags[entry]) for entry, condition in conditions.items())
        .with_columns(**row_expressions)
        .group_by(*keys, VIOLATION_INDEX, *row_columns)
        .agg(pl.col(weight_columns).sum(), *flag_sums)
        .select(
            *keys,
            VIOLATION_INDEX,
            *row_columns,
            *(pl.concat_list(*names, column).alias(column) for column, names in sum_names.items()),
            pl.lit([*(each.name for each, _ in flags), ROW]).alias(OUTCOME),
            pl.lit(labels.implode()).first().alias(LABEL),
        )
        .explode(OUTCOME, LABEL, *weight_columns)
        .filter(rows != 0)
    )

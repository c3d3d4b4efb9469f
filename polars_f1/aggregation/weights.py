"""The row count, weight and squared weight of each input row."""

from collections.abc import Iterable, Sequence

import polars as pl

from polars_f1._polars import assert_no_rows
from polars_f1.metrics.sufficient_statistics import (
    ROWS,
    UNWEIGHTED,
    WEIGHT,
    WEIGHT_SQ,
    WEIGHTED,
    WeightColumns,
)
from polars_f1.spec.frame import Column, InputFrame

MAX_ROW_COUNT = 2**53
NAN = float("nan")
rows, weight, weight_sq = map(pl.col, WEIGHTED)


def get_weight_columns(source: InputFrame) -> WeightColumns:
    return WEIGHTED if source.is_weighted else UNWEIGHTED


def build_row_weights(source: InputFrame) -> dict[str, pl.Expr]:
    """An invalid count or weight becomes NaN, which propagates to `validate_weights`."""
    # pl.len() overflows at 2^32, whereas a sum of Int8 ones is an Int64.
    row_count = pl.lit(1, pl.Int8)
    if source.count is not None:
        row_count = _mask_invalid(source.count, require_integer=True)
    if source.weight is None:
        return {ROWS: row_count}
    row_weight = _mask_invalid(source.weight)
    is_counted = source.weight.expr.cast(pl.Float64).ne_missing(0)
    if source.is_weight_optional is not None:
        is_missing = source.weight.expr.cast(pl.Float64).is_nan().fill_null(True)
        row_weight = pl.when(source.is_weight_optional & is_missing).then(0.0).otherwise(row_weight)
    if source.weight_sq is not None:
        weight_sum, square_sum = row_weight, _mask_invalid(source.weight_sq)
    elif source.count is None:
        weight_sum, square_sum = row_weight, row_weight * row_weight
    else:
        row_weight = pl.when(row_count > 0).then(row_weight).otherwise(0.0)
        weight_sum = row_count.fill_nan(0) * row_weight
        square_sum = weight_sum * row_weight
    row_count = is_counted.cast(pl.Int8) if source.count is None else row_count * is_counted
    return {ROWS: row_count, WEIGHT: weight_sum, WEIGHT_SQ: square_sum}


def sum_weights(source: InputFrame) -> list[pl.Expr]:
    """Aggregates over the rows of `source`, which must not have been duplicated."""
    if source.is_in_memory and source.count is None and not source.is_weighted:
        return [pl.len().cast(pl.Int64).alias(ROWS)]
    return [pl.col(get_weight_columns(source).distinct).sum()]


def validate_weights(source: InputFrame, sums: pl.LazyFrame, keys: Sequence[str]) -> pl.LazyFrame:
    """Reject invalid counts and weights, and drop the groups whose row count is 0."""
    for condition, message in _list_weight_violations(source):
        sums = assert_no_rows(sums, condition, message, keys)
    if source.is_weighted or source.count is not None:
        return sums.filter(rows > 0).with_columns(rows.cast(pl.Int64))
    return sums


def _list_weight_violations(source: InputFrame) -> Iterable[tuple[pl.Expr, str]]:
    if source.count is not None:
        hint = (
            "Rows and counts tables cannot be stacked: count the rows first."
            if source.is_stored_counts
            else "Filter those rows out, or pass it as weight= if it holds sample weights."
        )
        yield (
            rows > MAX_ROW_COUNT,  # Polars ranks NaN above every number.
            f"count column {source.count.name!r} holds a null, a fraction or a negative number, "
            f"or sums to more than 2^53. {hint}",
        )
    if source.weight is not None:
        hint = (
            "Weighted and unweighted counts tables cannot be stacked: weight all or none."
            if source.is_stored_counts
            else "Filter those rows out, or fill in their weights."
        )
        yield (
            ~weight.is_finite(),
            f"weight column {source.weight.name!r} holds a null, NaN, infinite or negative value. "
            + hint,
        )


def _mask_invalid(column: Column, require_integer: bool = False) -> pl.Expr:
    value = column.expr.cast(pl.Float64)
    is_valid = value >= 0
    if require_integer and not column.dtype.is_integer():
        is_valid &= value == value.floor()
    return pl.when(is_valid).then(value).otherwise(NAN)

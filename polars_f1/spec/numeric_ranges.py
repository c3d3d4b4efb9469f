"""A numeric key whose contiguous ranges are searched, and its bins."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from polars_f1.errors import InputError
from polars_f1.spec.frame import Column, InputFrame, IntoColumn, to_list

# Float64 holds the powers of ten exactly up to 1e22, which limits the magnitudes of exact edges.
MIN_EDGE_MAGNITUDE = 1e-20
MAX_EDGE_MAGNITUDE = 1e20


@dataclass(frozen=True, eq=False)
class NumericRanges:
    column: IntoColumn


def numeric_ranges(column: IntoColumn) -> NumericRanges:
    """Search contiguous ranges of a number, as a key in `among`.

    Values are counted by their first two significant digits, so no bin edges are needed. The key's
    column in the result is text such as `>= 250` or `[70, 90)`. Null and NaN form one slice.

    Parameters
    ----------
    column
        A numeric column or expression.

    Returns
    -------
    NumericRanges
        A key for `among` of `worst_slices` and `explain_change`, or for `by` of `counts`.

    Examples
    --------
    >>> df = pl.DataFrame({"price": [10, 20, 300, 950], "y": 1, "y_hat": [1, 1, 0, 0], "n": 50})
    >>> among = polars_f1.numeric_ranges("price")
    >>> df.metrics.worst_slices("y", "y_hat", among=among, count="n").collect()["price"].to_list()
    ['>= 300']
    """
    return NumericRanges(column)


def resolve_search_keys(source: InputFrame, keys: object, role: str) -> list[tuple[Column, bool]]:
    """The column of each key, and whether it is searched by ranges, as a float always is."""
    columns = []
    for key in to_list(keys):
        if isinstance(key, NumericRanges):
            columns.append((bin_column(source.column(key.column, role)), True))
        else:
            columns += [
                (bin_column(column), True) if column.dtype.is_float() else (column, False)
                for column in source.columns(key, role)
            ]
    return columns


def bin_column(column: Column) -> Column:
    """Round down to two significant digits. It is idempotent, so stored bins can be read again.

    The edges are -inf, 0, and those from `MIN_EDGE_MAGNITUDE` to `MAX_EDGE_MAGNITUDE` of each sign.
    """
    if not (column.dtype.is_numeric() or column.dtype == pl.Null):
        raise InputError(f"numeric_ranges needs numbers, but {column.name!r} is {column.dtype}.")
    value = column.expr.cast(pl.Float64)
    magnitude = value.abs().clip(MIN_EDGE_MAGNITUDE, MAX_EDGE_MAGNITUDE)
    # The mantissa has three digits, so that the edge below 100 is an integer too: 99.
    exponent = magnitude.log10().floor() - 2
    multiplier, divisor = 10.0 ** exponent.clip(0), 10.0 ** (-exponent).clip(0)
    mantissa = (magnitude * divisor / multiplier / 10).round() * 10 * value.sign()
    step = pl.when(mantissa == 100).then(1).when(mantissa == -1000).then(100).otherwise(10)
    nearest = mantissa * multiplier / divisor
    edge = (
        pl.when(value.is_null() | value.is_nan())
        .then(None)
        .when(value < -MAX_EDGE_MAGNITUDE)
        .then(float("-inf"))
        .when(value.is_between(0, MIN_EDGE_MAGNITUDE, closed="left"))
        .then(0.0)
        .when(_is_below_edge(column, nearest))
        .then((mantissa - step) * multiplier / divisor)
        .otherwise(nearest)
    )
    return replace(column, expr=edge.alias(column.name), dtype=pl.Float64(), is_computed=True)


def _is_below_edge(column: Column, edge: pl.Expr) -> pl.Expr:
    """Compare in the dtype of `column`, as a filter does: Float32 0.7 is not below the edge 0.7."""
    if column.dtype.is_float():
        return column.expr < edge.cast(column.dtype)
    is_below_as_float = column.expr.cast(pl.Float64) < edge
    if column.dtype.is_decimal():
        edge = edge.cast(pl.String)
    # The cast gives null if the edge is out of the range of the dtype.
    return (column.expr < edge.cast(column.dtype, strict=False)).fill_null(is_below_as_float)


def format_range(lower: pl.Expr, upper: pl.Expr) -> pl.Expr:
    """The text of `lower <= value < upper`. A null bound is open, and two give null."""
    lower_text, upper_text = (
        bound.cast(pl.String).str.strip_suffix(".0") for bound in (lower, upper)
    )
    return (
        pl.when(lower.is_null())
        .then("< " + upper_text)
        .when(upper.is_null())
        .then(">= " + lower_text)
        .otherwise("[" + lower_text + ", " + upper_text + ")")
    )


def parse_range(text: str) -> tuple[float | None, float | None]:
    """The inverse of `format_range`."""
    if text.startswith("<"):
        return None, float(text.removeprefix("<"))
    if text.startswith(">="):
        return float(text.removeprefix(">=")), None
    lower, upper = text.strip("[)").split(",")
    return float(lower), float(upper)


def merge_bins(
    counts: pl.LazyFrame, name: str, weight: pl.Expr, keys: Sequence[str], bin_count: int
) -> pl.LazyFrame:
    """Merge the adjacent bins in column `name` into at most `bin_count` of about equal weight."""
    value, merged_index = pl.col(name), pl.col("merged_index")
    weight = weight * value.is_not_null()
    proportion_below = (weight.cum_sum() - weight) / weight.sum()
    return (
        counts.with_columns(
            merged_index=(proportion_below * bin_count).floor().over(keys, order_by=value)
        )
        .with_columns(pl.when(value.is_not_null()).then(merged_index.min().over(*keys, value)))
        .with_columns(value.min().over(*keys, merged_index))
        .drop("merged_index")
    )

"""Summing counts tables, and casting those of different files to common dtypes."""

from collections.abc import Sequence

import polars as pl

from polars_f1.aggregation.moments import SUM_COLUMNS
from polars_f1.errors import InputError, format_values, get_error_summary
from polars_f1.methods.counts import WEIGHT_COLUMNS
from polars_f1.spec.dtypes import get_element_dtype, is_list, is_text


def sum_counts(tables: Sequence[pl.DataFrame]) -> pl.DataFrame:
    summed_columns = WEIGHT_COLUMNS | SUM_COLUMNS
    return (
        pl.concat(tables)
        .lazy()
        .group_by(~summed_columns)
        .agg(summed_columns.as_expr().sum())
        .collect()
    )


def cast_to_common_dtypes(tables: Sequence[tuple[str, pl.DataFrame]]) -> list[pl.DataFrame]:
    """Cast each column to its supertype. `tables` has (path, table) pairs, for error messages."""
    first_path, first = tables[0]
    for path, table in tables:
        if differing := set(table.columns) ^ set(first.columns):
            raise InputError(
                f"Only one of {first_path} and {path} gives {format_values(sorted(differing))}. "
                "Count files that have the same columns, all weighted or all unweighted."
            )
    dtypes = {
        name: _find_common_dtype([(path, t[name]) for path, t in tables]) for name in first.columns
    }
    return [
        pl.DataFrame([_cast_column(table[name], dtype) for name, dtype in dtypes.items()])
        for _, table in tables
    ]


def _is_all_missing(column: pl.Series) -> bool:
    """Whether all values are null or NaN. The dtype of such a column is arbitrary."""
    return not (column.drop_nans() if column.dtype.is_float() else column).count()


def _cast_column(column: pl.Series, dtype: pl.DataType) -> pl.Series:
    if column.dtype != dtype and _is_all_missing(column):
        return pl.Series(column.name, dtype=dtype).extend_constant(None, len(column))
    if column.dtype != dtype and isinstance(dtype, pl.Struct):  # A cast needs the same field order.
        fields = column.struct.unnest()[list(dtype.to_schema())].to_struct(column.name)
        column = pl.select(pl.when(column.is_not_null()).then(fields)).to_series()
    return _widen_floats(column, dtype).cast(dtype)


def _widen_floats(column: pl.Series, dtype: pl.DataType) -> pl.Series:
    """Widen through the shortest decimal text, so that a Float32 0.7 equals a Float64 0.7."""
    if get_element_dtype(column.dtype) != pl.Float32 or get_element_dtype(dtype) != pl.Float64:
        return column
    return column.cast(pl.List(pl.String) if is_list(column.dtype) else pl.String)


def _find_common_dtype(columns: list[tuple[str, pl.Series]]) -> pl.DataType:
    first_path, first = next((each for each in columns if not _is_all_missing(each[1])), columns[0])
    dtype = first.dtype
    for path, column in columns:
        if column.dtype == dtype or _is_all_missing(column):
            continue
        try:
            dtype = _find_supertype(dtype, column.dtype)
        except (TypeError, pl.exceptions.PolarsError) as error:
            raise InputError(
                f"column {first.name!r} is {first.dtype} in {first_path}, but {column.dtype} in "
                f"{path}: {get_error_summary(error)}"
            ) from error
    return dtype


def _find_supertype(left: pl.DataType, right: pl.DataType) -> pl.DataType:
    if pl.Null in (left, right):
        return left if right == pl.Null else right
    if isinstance(left, pl.Struct) and isinstance(right, pl.Struct):
        left_fields, right_fields = pl.Schema(left.to_schema()), pl.Schema(right.to_schema())
        if left_fields.keys() == right_fields.keys():
            return pl.Struct(
                {
                    name: _find_supertype(left_fields[name], right_fields[name])
                    for name in left_fields
                }
            )
    if is_list(left) and is_list(right):
        return pl.List(_find_supertype(get_element_dtype(left), get_element_dtype(right)))
    if is_text(left) and is_text(right):
        return pl.String()
    are_numeric = all(dtype.is_numeric() or dtype == pl.Boolean for dtype in (left, right))
    if not (are_numeric or all(dtype in (pl.Date, pl.Datetime) for dtype in (left, right))):
        raise TypeError("the two cannot be compared. Cast them to one type as they are read.")
    empty_frames = [pl.LazyFrame(schema={"value": dtype}) for dtype in (left, right)]
    return pl.concat(empty_frames, how="vertical_relaxed").collect_schema()["value"]

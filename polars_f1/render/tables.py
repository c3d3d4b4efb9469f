"""Inspection of result tables: key columns, slices and metric columns."""

from collections.abc import Sequence

import polars as pl

from polars_f1._polars import collect_frame
from polars_f1.errors import InputError, format_values
from polars_f1.metrics.registry import ENTRIES
from polars_f1.metrics.sufficient_statistics import OUTCOMES
from polars_f1.render.formatting import format_slice_name

Table = pl.DataFrame | pl.LazyFrame
INTERVAL_SUFFIXES = ("_low", "_high")


def collect_result(
    table: Table, method: str, required_columns: Sequence[str]
) -> tuple[pl.DataFrame, list[str]]:
    """Collect the result of `method`, and list its keys: the columns before `required_columns`."""
    names = table.collect_schema().names() if isinstance(table, Table) else []
    if missing := [name for name in required_columns if name not in names]:
        raise InputError(
            f"This is not a table from .metrics.{method}(...): it has no {format_values(missing)}."
        )
    return collect_frame(table), names[: min(map(names.index, required_columns))]


def partition_slices(table: pl.DataFrame, keys: Sequence[str]) -> dict[str, pl.DataFrame]:
    """Each slice by name, in order, without its keys. A table without keys is the slice ''."""
    if not keys:
        return {"": table}
    selector = pl.selectors.by_name(keys)
    return {
        format_slice_name(frame.select(selector).row(0, named=True)): frame.drop(selector)
        for frame in table.partition_by(selector)
    }


def exclude_interval_columns(columns: Sequence[str]) -> list[str]:
    return [name for name in columns if not name.endswith(INTERVAL_SUFFIXES)]


def find_metric_columns(columns: Sequence[pl.Series]) -> list[str]:
    """The names of metric and interval bound columns, excluding keys named like a metric."""

    def is_metric_column(column: pl.Series) -> bool:
        name = column.name.removesuffix("_low").removesuffix("_high")
        if name in OUTCOMES:
            return column.dtype.is_numeric()
        if name not in ENTRIES or not column.dtype.is_float():
            return False
        return column.drop_nans().is_between(*ENTRIES[name].definition.value_range).all()

    return [column.name for column in columns if is_metric_column(column)]


def find_report_metrics(report: pl.DataFrame, keys: Sequence[str]) -> list[str]:
    return find_metric_columns([column for column in report if column.name not in keys])

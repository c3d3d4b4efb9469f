"""Conversion of a long-format confusion matrix to a bounded grid, for text, charts and HTML."""

from dataclasses import dataclass
from itertools import product
from numbers import Integral
from typing import NamedTuple

import polars as pl

from polars_f1.errors import InputError
from polars_f1.render.formatting import assign_distinct_names, make_unique_name
from polars_f1.render.tables import Table, collect_result, partition_slices

MAX_CLASSES = 1_000
y_true, y_pred, count = pl.col("y_true"), pl.col("y_pred"), pl.col("count")


class Cell(NamedTuple):
    row: str
    column: str
    amount: float
    # None in a non-empty "other" cell, where proportions have different denominators.
    share: float | None
    # From -1 (all misclassified) to 1 (all correct). None if correctness is undefined.
    shade: float | None


@dataclass(frozen=True)
class Grid:
    """Each slice has `len(rows) * len(columns)` cells, in row-major order."""

    rows: list[str]
    columns: list[str]
    slices: dict[str, list[Cell]]
    is_normalized: bool
    note: str


def build_matrix_grid(matrix: Table, top: int, shown: pl.Series | None = None) -> Grid:
    """Merge the classes outside `shown`, by default the `top` most frequent, into "other"."""
    if not (isinstance(top, Integral) and 1 <= top <= MAX_CLASSES):
        raise InputError(f"top must be a number of classes, 1 to {MAX_CLASSES:,}, not {top!r}.")
    table, keys = collect_result(matrix, "confusion_matrix", ["y_true", "y_pred", "count"])
    classes = _list_classes(table, keys)
    shown = _select_top_classes(table, classes, top) if shown is None else shown
    names = list(assign_distinct_names(shown.to_list()).values())
    other_index, null_index = len(names), len(names) + 1
    has_other_classes = not classes.is_in(shown.implode()).all()

    def build_axis_names(column_name: str, null_name: str) -> dict[int, str]:
        axis_names = dict(enumerate(names))
        if has_other_classes:
            axis_names[other_index] = make_unique_name("other", names)
        if table[column_name].has_nulls():
            axis_names[null_index] = make_unique_name(null_name, names)
        return axis_names

    def get_class_index(label: pl.Expr) -> pl.Expr:
        indexes = range(len(shown))
        index = label.replace_strict(shown, indexes, default=other_index, return_dtype=pl.Int32)
        return pl.when(label.is_null()).then(null_index).otherwise(index)

    rows = build_axis_names("y_true", "unlabelled")
    columns = build_axis_names("y_pred", "unpredicted")
    is_normalized = "share" in table.columns[len(keys) :]
    indexed = table.with_columns(y_true=get_class_index(y_true), y_pred=get_class_index(y_pred))

    def build_cells(partition: pl.DataFrame) -> list[Cell]:
        share = pl.col("share").first() if is_normalized else pl.lit(None)
        sums = partition.group_by(y_true, y_pred).agg(count.sum(), share=share)
        sums = sums.with_columns(row_share=(count / count.sum().over(y_true)).fill_nan(0))
        values_by_index = {row[:2]: row[2:] for row in sums.iter_rows()}
        empty_values = (0, 0.0 if is_normalized else None, 0.0)
        result = []
        for (i, row), (j, column) in product(rows.items(), columns.items()):
            cell_count, share, row_share = values_by_index.get((i, j), empty_values)
            if cell_count and other_index in (i, j):
                share = None
            intensity = row_share if share is None else share
            shade = intensity if i == j else -intensity
            is_neutral = i == null_index or i == j == other_index
            result.append(Cell(row, column, cell_count, share, None if is_neutral else shade))
        return result

    note = f"The {top} largest of {len(classes):,} classes." if has_other_classes else ""
    slices = {name: build_cells(frame) for name, frame in partition_slices(indexed, keys).items()}
    return Grid(list(rows.values()), list(columns.values()), slices, is_normalized, note)


def _list_classes(table: pl.DataFrame, keys: list[str]) -> pl.Series:
    """The classes, sorted unless the rows follow a custom order from `labels`."""
    classes = pl.concat([table["y_true"], table["y_pred"]]).drop_nulls().unique(maintain_order=True)
    if classes.is_empty():
        return classes
    keys_match = [key.eq_missing(key.shift()) for key in map(pl.nth, range(len(keys)))]
    is_decreasing = pl.all_horizontal(y_true.rank("dense").cast(pl.Int64).diff() < 0, *keys_match)
    return classes if table.select(is_decreasing.any()).item() else classes.sort()


def _select_top_classes(table: pl.DataFrame, classes: pl.Series, top: int) -> pl.Series:
    """The `top` classes by the number of rows that have them as true or predicted label."""
    if len(classes) <= top:
        return classes
    errors = table.filter(y_true.ne_missing(y_pred)).select(y_pred.alias("y_true"), count)
    sizes = pl.concat([table.select(y_true, count), errors]).group_by(y_true).agg(count.sum())
    ranked = classes.to_frame("y_true").join(sizes, on="y_true", maintain_order="left")
    top_classes = ranked.sort(count, descending=True, maintain_order=True)["y_true"].head(top)
    return classes.filter(classes.is_in(top_classes.implode()))

"""Read a label set for each row, from a list column or from indicator columns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import polars as pl

from polars_f1.aggregation.validation import Violation, cast_label, list_label_violations
from polars_f1.errors import APPLY_THRESHOLD_HINT
from polars_f1.spec.dtypes import Label, get_element_dtype
from polars_f1.spec.frame import Column
from polars_f1.spec.labels import LabelColumns

# Registers an input column to read, and returns an expression for its internal name.
type ColumnReader = Callable[[Column], pl.Expr]


@dataclass(frozen=True, eq=False)
class LabelSets:
    """The truth or a prediction, as expressions over the rows.

    Attributes
    ----------
    is_known
        Whether the set is not missing.
    members
        The labels in the set, as a list that may have duplicates.
    unknown
        For a mapping of true labels, the list of those that are null in the row.
    indicators
        For a mapping, whether each label is in the set.
    list_column
        For a list, the input column.
    """

    is_known: pl.Expr
    members: pl.Expr
    violations: Sequence[Violation]
    unknown: pl.Expr | None = None
    indicators: dict[Label, pl.Expr] = field(default_factory=dict)
    list_column: Column | None = None

    def contains_label(self, label: Label) -> pl.Expr:
        """Whether the set contains `label`, or null if that is unknown."""
        if self.indicators:
            return self.indicators[label]
        return pl.when(self.is_known).then(self.members.list.contains(label))


def create_column_reader() -> tuple[dict[str, Column], ColumnReader]:
    """Return an empty mapping of columns to read, and the function that registers one in it."""
    columns: dict[str, Column] = {}

    def read_column(column: Column) -> pl.Expr:
        columns[name := f"column{len(columns)}"] = column
        return pl.col(name)

    return columns, read_column


def read_label_sets(
    target: Column | LabelColumns, dtype: pl.DataType, read: ColumnReader, is_truth: bool
) -> LabelSets:
    """A null true indicator makes its label unknown. Any other null makes the set missing."""
    if isinstance(target, Column):
        return _read_list_column(read(target), target, dtype)
    indicators, violations = {}, []
    labels = target.labels.cast(dtype)
    for label, column in zip(labels, target.columns, strict=True):
        value = cast_label(read(column), column.dtype, column.dtype)
        if column.dtype not in (pl.Boolean, pl.Null):
            message = (
                f"column {column.name!r} must hold 0 or 1 for label {label!r}, but holds other "
                f"numbers, such as scores."
            )
            violations.append(Violation((value != 0) & (value != 1), message, APPLY_THRESHOLD_HINT))
        indicators[label] = value.cast(pl.Boolean)
    indicator_list = pl.concat_list(indicators.values())

    def select_labels(condition: pl.Expr) -> pl.Expr:
        all_labels = pl.lit(labels.to_list(), pl.List(dtype))
        return all_labels.list.gather(indicator_list.list.eval(condition.arg_true()))

    members = select_labels(pl.element())
    presence_flags = [indicator.is_not_null() for indicator in indicators.values()]
    if is_truth:
        unknown = select_labels(pl.element().is_null())
        return LabelSets(
            pl.any_horizontal(presence_flags), members, violations, unknown, indicators
        )
    return LabelSets(pl.all_horizontal(presence_flags), members, violations, None, indicators)


def _read_list_column(lists: pl.Expr, column: Column, dtype: pl.DataType) -> LabelSets:
    element_dtype = get_element_dtype(column.dtype)
    if not isinstance(column.dtype, pl.List):
        lists = lists.cast(pl.List(element_dtype))
    member = pl.element()
    violations = [
        Violation(lists.list.eval(condition).list.any(), message, hint)
        for condition, message, hint in list_label_violations(
            member, replace(column, dtype=element_dtype), dtype
        )
    ]
    if element_dtype != dtype or element_dtype.is_float():
        lists = lists.list.eval(cast_label(member, element_dtype, dtype))
    is_known = (~lists.list.eval(member.is_null()).list.any()).fill_null(False)
    return LabelSets(is_known, lists, violations, list_column=column)

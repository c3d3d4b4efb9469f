"""Violations that depend on values and not on the schema, such as scores in place of labels.

They are detected in the aggregated counts where possible, so valid input costs nothing per row.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import polars as pl

from polars_f1._polars import assert_no_rows, build_assertion, lookup_by_index
from polars_f1.aggregation.weights import rows
from polars_f1.errors import (
    APPLY_THRESHOLD_HINT,
    BINARIZE_TRUTH_HINT,
    CHECK_POS_LABEL_HINT,
    NAME_POS_LABEL_HINT,
    ErrorHint,
)
from polars_f1.spec.frame import Column
from polars_f1.spec.labels import LabelSpec, PositiveClass

VIOLATION_INDEX = "violation_index"


class Violation(NamedTuple):
    """An error to raise if `condition` is true."""

    condition: pl.Expr
    message: str
    hint: ErrorHint | None = None


def assert_no_violation(
    counts: pl.LazyFrame, violation: Violation, keys: Sequence[str] = ()
) -> pl.LazyFrame:
    hints = {violation.message: violation.hint}
    return assert_no_rows(counts, violation.condition, violation.message, keys, hints)


def find_first_violation(violations: Sequence[Violation]) -> pl.Expr:
    """The index of a row's first violation. Group by it, then call `assert_no_violations`."""
    indexes = [pl.when(each.condition).then(index) for index, each in enumerate(violations)]
    return pl.coalesce(*indexes, pl.lit(None, pl.Int32)).alias(VIOLATION_INDEX)


def assert_no_violations(counts: pl.LazyFrame, violations: Sequence[Violation]) -> pl.LazyFrame:
    """`counts` has the column of `find_first_violation` for the same `violations`."""
    if not violations:
        return counts
    index = pl.when(rows > 0).then(VIOLATION_INDEX)
    message = lookup_by_index([each.message for each in violations], index.min(), pl.String())
    hints = {each.message: each.hint for each in violations}
    return assert_no_rows(counts, index.is_not_null(), message, hints=hints)


def build_violation_assertion(violations: Sequence[Violation]) -> pl.Expr:
    """A predicate that is true, and raises the first violation whose condition holds."""
    messages = [pl.when(each.condition).then(pl.lit(each.message)) for each in violations]
    return build_assertion(pl.coalesce(messages), {each.message: each.hint for each in violations})


def cast_label(value: pl.Expr, source_dtype: pl.DataType, dtype: pl.DataType) -> pl.Expr:
    return (value.fill_nan(None) if source_dtype.is_float() else value).cast(dtype, strict=False)


def list_label_violations(value: pl.Expr, column: Column, dtype: pl.DataType) -> list[Violation]:
    """The violations of a `value` from `column` that must be a label of type `dtype`."""
    violations, source_dtype = [], column.dtype
    if source_dtype.is_float():
        is_score = (value != value.floor()) | value.is_infinite()
        message = (
            f"column {column.name!r} holds fractional or infinite numbers, which are scores, not "
            "labels."
        )
        violations.append(Violation(is_score, message, APPLY_THRESHOLD_HINT))
    may_overflow = source_dtype.is_float() or source_dtype in (pl.UInt64, pl.Int128, pl.UInt128)
    if source_dtype != dtype and may_overflow:
        is_present = cast_label(value, source_dtype, source_dtype).is_not_null()
        message = (
            f"column {column.name!r} holds a label beyond Int64, in which labels of mixed types "
            "are compared. Cast the label columns to one type that holds it."
        )
        violations.append(
            Violation(is_present & cast_label(value, source_dtype, dtype).is_null(), message)
        )
    return violations


def collapse_fractions(column: Column) -> Column:
    """Map all fractions to one value, so that scores are rejected before the counts can grow."""
    if not column.dtype.is_float():
        return column
    value = column.expr
    return replace(column, expr=pl.when(value != value.floor()).then(0.5).otherwise(value))


def _has_spelling_variant(labels: pl.Expr, text: str) -> pl.Expr:
    """Whether any of `labels` equals `text` apart from letter case, spaces and Unicode form."""

    def normalize_text(value: pl.Expr) -> pl.Expr:
        return value.str.normalize("NFKC").str.to_lowercase().str.replace_all(r"\s", "")

    return (normalize_text(labels) == normalize_text(pl.lit(text))).any()


def build_positive_class_violation(
    labels: pl.Expr, positive: PositiveClass, column_names: str
) -> Violation:
    """An aggregate over `labels` that is true if they do not support the choice of `positive`."""
    if not positive.is_named:
        number = labels.cast(pl.Float64)
        is_ambiguous = (number != number.sign()).any() | ((number == 0).any() & (number < 0).any())
        message = (
            f"the labels in {column_names} are not 0/1 or -1/1, so the positive class is unknown."
        )
        return Violation(is_ambiguous, message, NAME_POS_LABEL_HINT)
    label = positive.label[0]
    is_positive = labels.is_in(positive.label.implode())
    is_ambiguous = labels.filter(~is_positive).n_unique() > 1
    if isinstance(label, str):
        is_ambiguous |= _has_spelling_variant(labels.unique().cast(pl.String), label)
    message = f"the positive class {label!r} occurs nowhere in {column_names}."
    return Violation(is_ambiguous & ~is_positive.any(), message, CHECK_POS_LABEL_HINT)


def list_group_positive_class_violations(
    labels: pl.Expr, positive: PositiveClass, column_names: str
) -> list[Violation]:
    """Like `build_positive_class_violation`, for one group, which may lack a named class."""
    label = positive.label[0]
    if positive.label.dtype == pl.Boolean:
        return []
    if not positive.is_named:
        return [build_positive_class_violation(labels, positive, column_names)]
    if not isinstance(label, str):
        return []
    text = labels.cast(pl.String)
    is_misspelled = _has_spelling_variant(text, label) & ~(text == label).any()
    message = f"pos_label={label!r} occurs nowhere, except in another case or spacing."
    return [Violation(is_misspelled, message, CHECK_POS_LABEL_HINT)]


def validate_positive_class(
    counts: pl.LazyFrame, column: str, positive: PositiveClass, column_names: str
) -> pl.LazyFrame:
    if positive.label.dtype == pl.Boolean:
        return counts
    labels = pl.when(rows > 0).then(column)
    return assert_no_violation(
        counts, build_positive_class_violation(labels, positive, column_names)
    )


def list_truth_violations(true_labels: pl.Expr, label_spec: LabelSpec) -> list[Violation]:
    """The violations of `true_labels`, taken together, against Boolean predictions."""
    truth, *predictions = label_spec.get_single_label_columns("")
    if positive := label_spec.binarized_class:
        if positive.label.dtype == pl.Boolean:
            return []
        return [build_positive_class_violation(true_labels, positive, repr(truth.name))]
    if not truth.dtype.is_numeric() or all(each.dtype != pl.Boolean for each in predictions):
        return []
    message = (
        f"the predictions are True and False, but {truth.name!r} holds a class other than 1 and 0."
    )
    return [Violation(~true_labels.is_between(0, 1), message, BINARIZE_TRUTH_HINT)]

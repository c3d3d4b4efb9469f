"""The arguments of `polars_f1.metric`, once Polars has resolved their dtypes."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import polars as pl

from polars_f1.aggregation.validation import Violation, build_violation_assertion
from polars_f1.errors import InputError
from polars_f1.spec.frame import Column, InputFrame


class ExpressionInputs(NamedTuple):
    """`source` is an empty frame with the names and dtypes of `truth` and `prediction`.

    It lets `LabelSpec` and `ScoreSpec` validate an expression as they validate a table.
    """

    source: InputFrame
    truth: Column
    prediction: Column
    weight: pl.Expr | None


def resolve_inputs(arguments: Mapping[str, tuple[pl.Expr, pl.DataType]]) -> ExpressionInputs:
    """`arguments` maps y_true, y_pred and optionally weight to an expression and its dtype."""
    names = [
        expr.meta.output_name(raise_if_undetermined=False) or parameter
        for parameter, (expr, _) in arguments.items()
    ]
    if len(set(names)) < len(names):
        names = list(arguments)
    columns = {
        parameter: Column(name, expr, dtype)
        for name, (parameter, (expr, dtype)) in zip(names, arguments.items(), strict=True)
    }
    for parameter, column in columns.items():
        if column.dtype.is_nested():
            raise InputError(
                f"{parameter}: column {column.name!r} is {column.dtype}, but polars_f1.metric "
                "takes one value per row. For label sets and class scores use .metrics.summary."
            )
    truth, prediction = columns["y_true"], columns["y_pred"]
    weight = columns.get("weight")
    if weight is not None and not (
        weight.dtype.is_numeric() or weight.dtype in (pl.Boolean, pl.Null)
    ):
        raise InputError(f"weight: column {weight.name!r} is {weight.dtype}, but must be numeric.")
    schema = {truth.name: truth.dtype, prediction.name: prediction.dtype}
    source = InputFrame(pl.DataFrame(schema=schema))
    return ExpressionInputs(source, truth, prediction, weight.expr if weight else None)


def build_row_weight(weight: pl.Expr, truth: pl.Expr | None) -> pl.Expr:
    """`weight` as Float64, or NaN if it is invalid. It may be null where any `truth` is null."""
    value = weight.cast(pl.Float64)
    if truth is not None:
        value = pl.when(truth.is_null()).then(value.fill_null(1)).otherwise(value)
    return pl.when(value >= 0, value.is_finite()).then(value).otherwise(float("nan"))


def build_weight_violation(row_weight: pl.Expr) -> Violation:
    """`row_weight` is the result of `build_row_weight`, or a sum of it."""
    message = "the weights hold a null, NaN, infinite or negative value."
    return Violation(row_weight.is_nan(), message)


def build_group_assertion(violations: Sequence[Violation]) -> pl.Expr:
    """An aggregate that is true, and raises the first violation that any row of the group has."""
    return build_violation_assertion(
        [each._replace(condition=each.condition.any()) for each in violations]
    )

"""The options `where` and `computed_columns`, from SQL text or expressions."""

from collections.abc import Mapping

import polars as pl

from polars_f1.errors import ErrorHint, InputError, get_error_summary
from polars_f1.spec.frame import to_list


def parse_conditions(where: object) -> list[pl.Expr]:
    return [_parse_expression(condition, "where") for condition in to_list(where)]


def parse_computed_columns(columns: Mapping[str, str | pl.Expr] | None) -> dict[str, pl.Expr]:
    if not (
        isinstance(columns, Mapping | None) and all(isinstance(name, str) for name in columns or ())
    ):
        raise InputError(
            f"computed_columns must map names to SQL text or expressions, not {columns!r}."
        )
    return {
        name: _parse_expression(value, f"the column {name!r}")
        for name, value in (columns or {}).items()
    }


def _parse_expression(value: object, context: str) -> pl.Expr:
    if isinstance(value, pl.Expr):
        return value
    if not isinstance(value, str):
        raise InputError(f"{context} must be SQL text or an expression, not {value!r}.")
    try:
        expression = pl.sql_expr(value)
    except pl.exceptions.PolarsError as error:
        raise InputError(
            f"{context}: {value!r} is no SQL expression: {get_error_summary(error)}"
        ) from None
    # pl.sql_expr reads one trailing word as an alias, and ignores any text after that. With an
    # alias of ours at the end, that alias is applied only if the whole text was the expression.
    try:
        is_complete = pl.sql_expr(f"({value}\n) AS complete").meta.output_name() == "complete"
    except pl.exceptions.PolarsError:
        is_complete = False
    if not is_complete:
        example = "Write numbers in plain digits, such as 10000, and a test for null as IS NULL."
        raise InputError(
            f"{context}: {value!r} has text after the end of its SQL expression.",
            ErrorHint(example, example),
        )
    return expression

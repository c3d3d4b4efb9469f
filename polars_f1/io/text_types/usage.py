"""Detecting the columns that `where` or `computed_columns` use as strings."""

import polars as pl

from polars_f1.io.read_spec import ReadSpec


def is_used_as_text(name: str, spec: ReadSpec) -> bool:
    """Whether an expression such as `name = '1.10'` accepts a string and rejects a number."""
    if name in spec.numeric_columns or name in spec.label_columns:
        return False
    expressions = [*spec.where, *spec.computed_columns.values()]
    return any(_requires_string(expression, name) for expression in expressions)


def _requires_string(expression: pl.Expr, name: str) -> bool:
    root_names = set(expression.meta.root_names())
    if name not in root_names:
        return False
    if root_names != {name}:  # The dtypes of the other columns are unknown.
        return any(_requires_string(operand, name) for operand in expression.meta.pop())
    if any(_accepts_dtype(expression, name, dtype) for dtype in (pl.Float64(), pl.Int64())):
        return False
    return _accepts_dtype(expression, name, pl.String())


def _accepts_dtype(expression: pl.Expr, name: str, dtype: pl.DataType) -> bool:
    try:
        pl.DataFrame(schema={name: dtype}).select(expression)
    except pl.exceptions.PolarsError:
        return False
    return True

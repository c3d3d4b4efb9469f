"""Predictions that are a list of classes, best first."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from polars_f1.errors import InputError


@dataclass(frozen=True, eq=False)
class RankedLabels:
    """`column` is a name or an expression. For `evaluate`, it holds the values."""

    column: Any

    def to_list_expr(self, column: pl.Expr, dtype: pl.DataType, name: str) -> pl.Expr:
        if not isinstance(dtype, pl.List | pl.Array):
            raise InputError(f"ranked_labels takes a List or an Array, but {name!r} is {dtype}.")
        if dtype.inner.is_float() or dtype.inner.is_nested():
            raise InputError(
                f"ranked_labels takes integers, Booleans or text, but {name!r} is {dtype}. "
                "For a score for each class, use polars_f1.class_scores."
            )
        return column.arr.to_list() if isinstance(dtype, pl.Array) else column


def ranked_labels(column: str | pl.Expr | Any) -> RankedLabels:
    """Read one column as a list of predicted classes, best first.

    `top_k_accuracy` and `mrr` read the whole list, and give no credit if the true class is not in
    it. Metrics of labels take its first member. A list without one is a missing prediction.

    Parameters
    ----------
    column
        A List or an Array of integers, Booleans or text. The lists may differ in length.
        For `evaluate`, pass the values: a list of lists, or a matrix.

    Returns
    -------
    RankedLabels
        The value to pass as `y_pred`.

    Examples
    --------
    >>> df = pl.DataFrame({"y": ["cat", "dog"], "top": [["cat", "fox"], ["fox", "dog"]]})
    >>> ranking = polars_f1.ranked_labels("top")
    >>> df.metrics.summary("y", ranking, metrics="mrr").collect()["mrr"].item()
    0.75
    """
    return RankedLabels(column)

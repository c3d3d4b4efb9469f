"""Per-class scores in one Array, List or Struct column."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import polars as pl

from polars_f1.errors import InputError


@dataclass(frozen=True, eq=False)
class ClassScores:
    column: str | pl.Expr
    classes: tuple[Any, ...] | None

    def resolve_classes(self, dtype: pl.DataType, name: str) -> list[Any] | None:
        """The class labels, or None for a List without `classes`: its dtype has no length."""
        if isinstance(dtype, pl.Struct):
            default_classes = [field.name for field in dtype.fields]
            score_dtypes = [field.dtype for field in dtype.fields]
        elif isinstance(dtype, pl.Array | pl.List):
            default_classes = list(range(dtype.size)) if isinstance(dtype, pl.Array) else None  # type: ignore[arg-type,assignment]
            score_dtypes = [dtype.inner]
        else:
            raise InputError(
                f"class_scores takes an Array, a List or a Struct, but {name!r} is {dtype}."
            )
        if not all(each.is_numeric() or each in (pl.Boolean, pl.Null) for each in score_dtypes):
            raise InputError(f"column {name!r} is {dtype}, but scores must be numbers.")
        if self.classes is None:
            return default_classes
        if default_classes is not None and len(default_classes) != len(self.classes):
            raise InputError(
                f"{name!r} holds {len(default_classes)} scores per row, "
                f"but classes has {len(self.classes)} labels."
            )
        return list(self.classes)

    def to_list_expr(self, column: pl.Expr, dtype: pl.DataType) -> pl.Expr:
        """The scores as a List, in class order."""
        if not isinstance(dtype, pl.Struct):
            return column.arr.to_list() if isinstance(dtype, pl.Array) else column
        names = [field.name for field in dtype.fields]
        # If the classes are the field names, match them by name instead of by index.
        order = self.classes if self.classes and set(self.classes) == set(names) else names
        return pl.concat_list(column.struct[names.index(name)] for name in order)


def class_scores(column: str | pl.Expr, classes: Iterable[Any] | None = None) -> ClassScores:
    """Read one column as a score for each class, wherever a mapping from class to score is valid.

    Parameters
    ----------
    column
        An Array, a List or a Struct of numbers. An Array or a Struct also works without this.
    classes
        The class at each index. By default they are 0, 1, ... or the Struct's field names.

    Returns
    -------
    ClassScores
        The value to pass as `y_pred` or `y_score`, or to `to_label`.

    Examples
    --------
    >>> df = pl.DataFrame({"y": ["cat", "dog"], "p": [[0.75, 0.25], [0.5, 0.5]]})
    >>> scores = polars_f1.class_scores("p", ["cat", "dog"])
    >>> df.metrics.summary("y", scores, metrics="brier").collect()["brier"].item()
    0.15625
    """
    if not isinstance(column, str | pl.Expr):
        raise InputError(f"class_scores takes a column name or an expression, not {column!r}.")
    if isinstance(classes, str | set | Mapping):
        raise InputError(f"classes must be a list of labels, in order, not {classes!r}.")
    return ClassScores(column, None if classes is None else tuple(classes))

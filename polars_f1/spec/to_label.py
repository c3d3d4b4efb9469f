"""Conversion of scores to predicted labels."""

import math
from collections.abc import Mapping
from numbers import Integral, Real
from types import EllipsisType

import polars as pl

from polars_f1._polars import build_assertion
from polars_f1.errors import InputError
from polars_f1.spec.class_scores import ClassScores
from polars_f1.spec.dtypes import build_label_series
from polars_f1.spec.entities import Entities
from polars_f1.spec.frame import IntoColumn, Target, select_column
from polars_f1.spec.ranked_labels import RankedLabels


def to_label(score: Target, threshold: float | IntoColumn | EllipsisType = ...) -> pl.Expr:
    """Turn scores into predicted labels.

    Parameters
    ----------
    score
        One score column, for the Boolean `score >= threshold`. Or a mapping from each class to
        its score, or `class_scores`, for the class with the highest score. Ties go to the first.
    threshold
        For one score: a number, or a column of per-row thresholds. The default is 0.5.
        A Float32 score is compared with a number in Float32.

    Returns
    -------
    Expr
        The label, or null where a score or the threshold is null or NaN.

    Examples
    --------
    >>> df = pl.DataFrame({"p_cat": [0.7, 0.2, None], "p_dog": [0.3, 0.8, 0.5]})
    >>> df.select(polars_f1.to_label("p_cat", threshold=0.5)).to_series().to_list()
    [True, False, None]
    >>> df.select(polars_f1.to_label({"cat": "p_cat", "dog": "p_dog"})).to_series().to_list()
    ['cat', 'dog', None]
    """
    if threshold is None:
        raise InputError(
            "to_label received threshold=None, which best_threshold returns when no "
            "threshold meets its bounds. Pass a number, or omit threshold for 0.5."
        )
    if isinstance(score, Entities):
        raise InputError("to_label takes scores, and entities have none.")
    if isinstance(score, RankedLabels):
        raise InputError("to_label takes scores, and ranked_labels has none.")
    if not isinstance(score, Mapping | ClassScores):
        if isinstance(threshold, str | pl.Expr):
            return _build_score_expr(score) >= _build_score_expr(threshold)
        return _build_score_expr(score) >= parse_threshold(0.5 if threshold is ... else threshold)
    if threshold is not ...:
        raise InputError(
            "to_label picks the highest of several scores and takes no threshold with them. "
            "For multilabel data, pass the mapping of scores and threshold= to the method."
        )
    if isinstance(score, ClassScores):
        column = select_column(score.column) if isinstance(score.column, str) else score.column
        # The dtype, which has any Struct field names, is unknown until the plan is resolved.
        return pl.pipe_with_dtype([column], lambda inputs: select_top_class(score, *inputs[0]))
    labels = build_label_series(score, None, "to_label")
    scores = [_build_score_expr(column) for column in score.values()]
    is_complete = pl.all_horizontal(column.is_not_null() for column in scores)
    top_index = pl.when(is_complete).then(pl.concat_list(scores).list.arg_max())
    return pl.lit(labels.to_list(), pl.List(labels.dtype)).list.get(top_index)


def select_top_class(scores: ClassScores, column: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    name = str(scores.column)
    classes, values = scores.resolve_classes(dtype, name), scores.to_list_expr(column, dtype)
    is_complete = ~values.list.eval((pl.element() * 1.0).is_nan().fill_null(True)).list.any()
    top_index = pl.when(is_complete).then(values.list.arg_max())
    if classes is None:
        return top_index.cast(pl.Int64)
    labels = build_label_series(classes, None, "classes")
    is_ragged = values.list.len() != len(labels)
    message = pl.when(is_ragged).then(pl.lit(describe_length_mismatch(name, len(labels))))
    return pl.lit(labels.to_list(), pl.List(labels.dtype)).list.get(
        pl.when(build_assertion(message)).then(top_index)
    )


def describe_length_mismatch(name: str, classes: int | None) -> str:
    expected = "the others" if classes is None else f"the {classes} classes"
    return f"column {name!r} holds a list of scores that is not as long as {expected}."


def parse_threshold(threshold: object) -> float:
    if not isinstance(threshold, Real) or math.isnan(threshold):
        raise InputError(f"A threshold must be a number, not {threshold!r}.")
    # A Python scalar is cast to the score's dtype, whereas a NumPy scalar keeps its own.
    return int(threshold) if isinstance(threshold, Integral) else float(threshold)


def _build_score_expr(column: IntoColumn) -> pl.Expr:
    """`column` with NaN replaced by null, since Polars orders NaN above every number."""
    if not isinstance(column, str | pl.Expr):
        raise InputError(
            f"to_label takes a column or a mapping from class to column, not {column!r}."
        )
    score = select_column(column) if isinstance(column, str) else column
    # Multiplying by 1.0 converts any number to a float, and raises an error for strings.
    return pl.when((score * 1.0).is_not_nan()).then(score)

"""The moments of a frame in memory whose rows all fall in one cell, without a group-by.

The rows are checked when the plan is built. Any that the group-by would exclude or reject, such as
a NaN score or a third class, leave the whole frame to the group-by.
"""

from collections.abc import Mapping, Sequence

import polars as pl

from polars_f1.aggregation import adaptive
from polars_f1.aggregation.moments import Moment
from polars_f1.metrics.sufficient_statistics import ROWS
from polars_f1.spec.frame import Column, InputFrame
from polars_f1.spec.scores import ScoreSpec


def has_complete_rows(source: InputFrame, score_specs: Sequence[ScoreSpec]) -> bool:
    """Whether `source` is a large frame of unweighted rows with 0/1 labels and probabilities."""
    frame, first = source.loaded, score_specs[0]
    if frame is None or frame.height < adaptive.MIN_ROW_COUNT:
        return False
    if source.is_weighted or source.count is not None or first.has_class_scores:
        return False
    truth = first.label_spec.truth
    assert isinstance(truth, Column)
    if not (truth.dtype == pl.Boolean or truth.dtype.is_integer()):
        return False
    if first.resolve_positive_class().label[0] not in (0, 1):
        return False
    columns = [truth, *(each.scores for each in score_specs)]
    return all(_is_in_unit_interval(frame, column) for column in columns)


def sum_complete_rows(
    source: InputFrame, values: Mapping[str, pl.Expr], moments: Sequence[Moment]
) -> pl.LazyFrame:
    """One row with `ROWS` and `moments`. `values` has each column that a moment reads."""
    assert source.loaded is not None
    row_count = pl.lit(source.loaded.height, pl.Int64)
    sums = {each.name: each.build_product().sum() if each.arms else row_count for each in moments}
    return source.frame.select(**values).select(row_count.alias(ROWS), **sums)


def _is_in_unit_interval(frame: pl.DataFrame, column: Column) -> bool:
    """False also if `column` is computed, or has a null or a NaN."""
    if not adaptive.is_stored_column(column):
        return False
    values = frame.select(column.expr)
    if values.to_series().has_nulls():
        return False
    if column.dtype == pl.Boolean:
        return True
    return bool(values.lazy().select(pl.first().is_between(0, 1).all()).collect().item())

"""Expand counts to grouping sets, trailing windows and comparison arms."""

from collections.abc import Sequence

import polars as pl

from polars_f1._polars import repeat_rows
from polars_f1.aggregation.group_arms import add_reference_arm
from polars_f1.aggregation.windows import sum_over_windows
from polars_f1.spec.slices import LEVEL, SliceSpec


def expand_slices(
    counts: pl.LazyFrame, slices: SliceSpec, columns: Sequence[str], weight_columns: Sequence[str]
) -> pl.LazyFrame:
    """The sums of `weight_columns` for each combination of `columns`, in each total and window."""
    for key, window in slices.windows.items():
        group_keys = [*(other for other in slices.base_keys if other != key), *columns]
        dtype = slices.columns[key].dtype
        counts = sum_over_windows(counts, key, dtype, window, group_keys, weight_columns)
    if slices.levels:
        counts = _expand_grouping_sets(counts, slices, columns, weight_columns)
    return (
        add_reference_arm(counts, slices, columns, weight_columns) if slices.comparison else counts
    )


def _expand_grouping_sets(
    counts: pl.LazyFrame, slices: SliceSpec, columns: Sequence[str], weight_columns: Sequence[str]
) -> pl.LazyFrame:
    levels = range(len(slices.levels))

    def mask_key(key: str) -> pl.Expr:
        key_levels = [level for level in levels if key not in slices.levels[level]]
        return pl.when(pl.col(LEVEL).is_in(key_levels)).then(pl.col(key))

    return (
        repeat_rows(counts, pl.Series(LEVEL, levels, pl.UInt16))
        .group_by(*map(mask_key, slices.base_keys), LEVEL, *columns)
        .agg(pl.col(weight_columns).sum())
    )

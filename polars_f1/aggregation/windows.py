"""Sums over trailing windows, in time and memory proportional to the size of the result.

A running sum that subtracts old steps would carry the rounding error of a large weight into later
windows. So time is partitioned into blocks of the window length. Every window is then a suffix sum
of one block plus a prefix sum of the next, with no subtraction.
"""

from collections.abc import Sequence

import polars as pl

from polars_f1.spec.durations import NANOSECONDS_PER_UNIT
from polars_f1.spec.slice_keys import TrailingWindow
from polars_f1.spec.slices import truncate_to_step

GRID_POINTS_PER_STEP = 4
step_index = pl.col("step_index")


def sum_over_windows(
    counts: pl.LazyFrame,
    key: str,
    dtype: pl.DataType,
    window: TrailingWindow,
    columns: Sequence[str],
    weight_columns: Sequence[str],
) -> pl.LazyFrame:
    """For each window and combination of `columns`, the sums of `weight_columns` over its steps."""
    weight_sums = pl.col(weight_columns).sum()
    counts = counts.group_by(key, *columns).agg(weight_sums).cache()
    steps = _index_steps(counts, key, dtype, window).cache()
    length, block = window.steps, pl.col("block")
    block_keys = [*columns, "block"]
    indexed = counts.join(steps, on=key).with_columns(block=step_index // length)
    indexed = indexed.sort(step_index).cache()
    # A step lies in the windows that end from it to the end of its block, and in those of the
    # next block that reach back to it.
    next_block = (block + 1) * length
    prefix_sums = indexed.select(
        *columns,
        pl.col(weight_columns).cum_sum().over(block_keys),
        first=step_index,
        stop=step_index.shift(-1).over(block_keys).fill_null(next_block),
    )
    suffix_sums = indexed.select(
        *columns,
        pl.col(weight_columns).cum_sum(reverse=True).over(block_keys),
        first=(step_index.shift(1).over(block_keys) + length).fill_null(next_block),
        stop=step_index + length,
    )
    windows = (
        pl.concat([prefix_sums, suffix_sums])
        .select(*columns, *weight_columns, step_index=pl.int_ranges("first", "stop"))
        .explode("step_index", empty_as_null=False)
        .group_by(step_index, *columns)
        .agg(weight_sums)
        .join(steps, on="step_index")
        .select(key, *columns, *weight_columns)
    )
    return pl.concat([windows, counts.filter(pl.col(key).is_null())])


def _index_steps(
    counts: pl.LazyFrame, key: str, dtype: pl.DataType, window: TrailingWindow
) -> pl.LazyFrame:
    """Assign a `step_index` to the observed steps, and to the empty ones within a window after.

    Steps vary in length with months and daylight saving time, so no fixed offset gives the next
    one. Truncating a finer grid of timestamps does, and matches the truncation of the rows.
    """
    step = pl.col(key)
    unit = dtype.time_unit if isinstance(dtype, pl.Datetime) else "ms"
    datetime_dtype = dtype if isinstance(dtype, pl.Datetime) else pl.Datetime(unit)
    step_duration = window.every.longest // NANOSECONDS_PER_UNIT[unit]
    start = step.cast(datetime_dtype).to_physical()
    # Two extra steps cover those that a daylight saving transition lengthens.
    max_gap = step_duration * (window.steps + 2)
    gap = (start.shift(-1) - start).fill_null(1).clip(upper_bound=max_gap)
    offsets = pl.int_ranges(0, gap, max(step_duration // GRID_POINTS_PER_STEP, 1))
    grid_point = (start + pl.col("offset")).cast(pl.Duration(unit)) + pl.lit(0).cast(datetime_dtype)
    truncated = truncate_to_step(grid_point, datetime_dtype, window.every).cast(dtype)
    return (
        counts.select(step.drop_nulls().unique().sort())
        .with_columns(offset=offsets)
        .explode("offset")
        .select(
            pl.when(pl.col("offset") > 0).then(truncated).otherwise(step).unique().sort().alias(key)
        )
        .with_columns(step_index=pl.int_range(pl.len(), dtype=pl.Int64))
    )

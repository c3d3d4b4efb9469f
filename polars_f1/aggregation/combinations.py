"""The single pass over the input: count each combination of values."""

from collections.abc import Mapping
from functools import partial
from math import prod

import polars as pl

from polars_f1.aggregation.adaptive import plan_from_sample
from polars_f1.aggregation.codes import CodeRange, estimate_code_range, get_complete_range
from polars_f1.aggregation.mask_sums import count_combinations_by_masks
from polars_f1.aggregation.packing import PACKED, build_packed_key
from polars_f1.aggregation.text_packing import choose_radixes, count_by_packed_text
from polars_f1.aggregation.weights import (
    build_row_weights,
    sum_weights,
    validate_weights,
)
from polars_f1.spec.frame import Column, InputFrame
from polars_f1.spec.slices import SliceSpec

# Each combination of values and nulls takes one mask. Summing weights under a mask costs more.
MAX_MASK_COUNT, MAX_WEIGHTED_MASK_COUNT = 36, 9


def count_combinations(
    source: InputFrame, slices: SliceSpec, columns: Mapping[str, Column]
) -> pl.LazyFrame:
    """One row for each combination of keys and `columns`, with its summed weight columns."""
    group_columns = {**slices.columns, **columns}
    build_plan = partial(_plan_counting, source, group_columns, bool(slices.base_keys))
    counts = plan_from_sample(source, group_columns, build_plan)
    return validate_weights(source, counts, slices.base_keys)


def read_rows(source: InputFrame, columns: Mapping[str, Column]) -> pl.LazyFrame:
    """Select `columns` under the given names, and the weight columns."""
    expressions = {name: column.expr for name, column in columns.items()} | build_row_weights(
        source
    )
    # Unlike select alone, this gives literals the frame's length and rejects any other length.
    return source.frame.with_columns(**expressions).select(*expressions)


def build_dictionary_casts(
    source: InputFrame, columns: Mapping[str, Column]
) -> tuple[list[pl.Expr], list[pl.Expr]]:
    """Casts from String to Categorical, and their inverses.

    Parquet stores text with dictionary encoding, and a cast in the scan avoids decoding it.
    """
    text_columns = [
        pl.col(name)
        for name, column in columns.items()
        if column.dtype == pl.String and not column.is_computed and source.reads_parquet
    ]
    code_dtype = pl.Categorical(pl.Categories.random()) if text_columns else pl.String
    return [each.cast(code_dtype) for each in text_columns], [
        each.cast(pl.String) for each in text_columns
    ]


def count_groups(source: InputFrame, columns: Mapping[str, Column]) -> pl.LazyFrame:
    """The plain group-by."""
    table = read_rows(source, columns)
    to_codes, to_text = build_dictionary_casts(source, columns)
    table = table.with_columns(to_codes) if to_codes else table
    counts = table.group_by(*columns).agg(sum_weights(source))
    return counts.with_columns(to_text) if to_text else counts


def _plan_counting(
    source: InputFrame, columns: Mapping[str, Column], has_keys: bool, sample: pl.DataFrame | None
) -> pl.LazyFrame:
    """Choose between mask sums, packed keys and the plain group-by."""
    plain_counts = count_groups(source, columns)
    if not has_keys and (ranges := _find_mask_ranges(source, columns, sample)):
        return count_combinations_by_masks(read_rows(source, columns), ranges, plain_counts)
    if packed_key := build_packed_key(source, columns):
        counts = read_rows(source, columns).group_by(packed_key.packed).agg(sum_weights(source))
        return counts.select(*packed_key.unpacked, pl.exclude(PACKED))
    if sample is not None and source.reads_parquet and (radixes := choose_radixes(sample)):
        table = read_rows(source, columns)
        return count_by_packed_text(table, radixes, sum_weights(source), plain_counts)
    return plain_counts


def _find_mask_ranges(
    source: InputFrame, columns: Mapping[str, Column], sample: pl.DataFrame | None
) -> dict[str, CodeRange] | None:
    if source.count is not None:
        return None
    ranges = {}
    for name, column in columns.items():
        if sample is None:
            code_range = get_complete_range(column.dtype)
        else:  # In a log that is sorted by class, only the other columns show all classes.
            similar_columns = [each for each in sample if each.dtype == column.dtype]
            code_range = estimate_code_range(similar_columns, source.reads_parquet)
        if code_range is None:
            return None
        ranges[name] = code_range
    max_mask_count = MAX_WEIGHTED_MASK_COUNT if source.is_weighted else MAX_MASK_COUNT
    return ranges if prod(len(each.codes) for each in ranges.values()) <= max_mask_count else None

"""Count a few distinct values by summing Boolean masks, which is faster than hashing them."""

from collections.abc import Mapping, Sequence
from itertools import product

import polars as pl

from polars_f1._polars import lookup_by_index, repeat_rows
from polars_f1.aggregation.adaptive import finish_or_fall_back
from polars_f1.aggregation.codes import CodeRange
from polars_f1.aggregation.weights import rows
from polars_f1.metrics.sufficient_statistics import ROWS

TOTAL, INDEX, IS_OUT_OF_RANGE = "total", "mask_index", "is_out_of_range"


def count_combinations_by_masks(
    table: pl.LazyFrame, ranges: Mapping[str, CodeRange], fallback: pl.LazyFrame
) -> pl.LazyFrame:
    """The table `fallback`, which sums the weight columns for each combination of `ranges`."""
    float_weights = [name for name in fallback.collect_schema() if name not in (ROWS, *ranges)]
    combinations = list(product(*(each.codes for each in ranges.values())))
    masks = [pl.all_horizontal(map(get_mask, ranges, codes, strict=True)) for codes in combinations]
    codes_by_name = dict(zip(ranges, zip(*combinations, strict=True), strict=True))
    counted_masks = [mask & (rows > 0) for mask in masks] if float_weights else masks
    sums = {name: [pl.col(name).filter(mask).sum() for mask in masks] for name in float_weights}
    counts = sum_masks(table, ranges, codes_by_name, {ROWS: counted_masks}, sums)
    return decode_or_fall_back(counts, ranges, fallback)


def get_mask(name: str, code: int) -> pl.Expr:
    """In `sum_masks`: whether column `name` has `code`."""
    return pl.col(f"{name} is {code}")


def sum_masks(
    table: pl.LazyFrame,
    ranges: Mapping[str, CodeRange],
    codes: Mapping[str, Sequence[int]],
    masks: Mapping[str, Sequence[pl.Expr]],
    sums: Mapping[str, Sequence[pl.Expr]],
) -> pl.LazyFrame:
    """The columns `codes` and `sums`, a column of row counts for each list of `masks`, and
    `IS_OUT_OF_RANGE`, which says whether `table` has a value outside `ranges`.

    No mask may occur twice: Polars would broadcast its aggregate, and so buffer every row.
    """
    table = table.with_columns(pl.col(name).cast(each.dtype) for name, each in ranges.items())
    encoded = [_encode_column(name, each).alias(f"{name} code") for name, each in ranges.items()]
    table = table.with_columns(encoded).with_columns(
        _build_mask(pl.col(f"{name} code"), code_range, code).alias(f"{name} is {code}")
        for name, code_range in ranges.items()
        for code in code_range.codes
    )
    # Means, because a sum of Booleans wraps around at 2^32.
    lists = {name: [mask.mean() for mask in each] for name, each in masks.items()} | dict(sums)
    range_tests = [_build_range_test(name, each) for name, each in ranges.items()]
    index = pl.col(INDEX)
    totals = table.with_columns(pl.lit(1, pl.Int8).alias(TOTAL)).select(
        pl.sum(TOTAL),
        pl.any_horizontal(range_tests).fill_null(False).alias(IS_OUT_OF_RANGE),
        **{name: pl.concat_list(each) for name, each in lists.items()},
    )
    # Unlike exploding every list, this lets Polars skip the sums that the query does not read.
    indexes = pl.Series(INDEX, range(len(next(iter(codes.values())))), pl.UInt32)
    return repeat_rows(totals, indexes).select(
        IS_OUT_OF_RANGE,
        *(lookup_by_index(each, index, pl.UInt8()).alias(name) for name, each in codes.items()),
        (pl.col(list(masks)).list.get(index) * pl.col(TOTAL)).round().cast(pl.Int64),
        *(pl.col(name).list.get(index) for name in sums),
    )


def decode_or_fall_back(
    counts: pl.LazyFrame, ranges: Mapping[str, CodeRange], fallback: pl.LazyFrame
) -> pl.LazyFrame:
    """The non-empty rows of `counts` with values for codes, or `fallback` if a range was wrong."""
    values = {name: code_range.decode(pl.col(name)) for name, code_range in ranges.items()}
    if all(code_range.is_complete for code_range in ranges.values()):
        return (
            counts.filter(rows > 0).with_columns(**values).select(fallback.collect_schema().names())
        )

    def decode_codes(table: pl.DataFrame) -> pl.DataFrame | None:
        if table[IS_OUT_OF_RANGE].any():
            return None
        return table.filter(rows > 0).with_columns(**values)

    return finish_or_fall_back(counts, decode_codes, fallback)


def _encode_column(name: str, code_range: CodeRange) -> pl.Expr:
    """The UInt8 code of each value that is null or within `code_range`."""
    if code_range.dtype == pl.Boolean:  # Already a bitmap, so a cast would only cost time.
        return pl.col(name)
    code = pl.col(name).to_physical().cast(pl.UInt8, wrap_numerical=True)
    if code_range.minimum:
        code -= pl.lit(code_range.minimum % 256, pl.UInt8)  # Wraps around, like the cast.
    return code.fill_null(pl.lit(code_range.size, pl.UInt8))


def _build_mask(encoded: pl.Expr, code_range: CodeRange, code: int) -> pl.Expr:
    if code_range.dtype == pl.Boolean:
        return encoded.eq_missing(pl.lit((False, True, None)[code], pl.Boolean))
    return encoded == pl.lit(code, pl.UInt8)


def _build_range_test(name: str, code_range: CodeRange) -> pl.Expr:
    if code_range.is_complete:
        return pl.lit(False)
    physical = pl.col(name).to_physical()
    # As Int128, since a range may extend beyond the values of its dtype.
    lowest, highest = physical.min().cast(pl.Int128), physical.max().cast(pl.Int128)
    return (lowest < code_range.minimum) | (highest > code_range.maximum)

"""Pack several integer columns into one key, which Polars groups faster.

Each column becomes a digit of a mixed-radix number, so with ten classes, 3 and 7 make 73.

It is faster only at high cardinality. It needs the range of each column before the plan is built,
so it applies only to frames in memory, where that takes a few milliseconds.
"""

from collections.abc import Mapping
from math import prod
from typing import NamedTuple

import polars as pl

from polars_f1.aggregation.adaptive import is_stored_column
from polars_f1.spec.frame import Column, InputFrame

PACKED = "packed"
SAMPLE_ROWS, MIN_COMBINATIONS, MAX_PACKED_VALUE = 20_000, 100_000, 2**62


class PackedKey(NamedTuple):
    packed: pl.Expr
    unpacked: list[pl.Expr]


def build_packed_key(source: InputFrame, columns: Mapping[str, Column]) -> PackedKey | None:
    """Expressions that pack and unpack `columns`, or None if that is impossible or no faster."""
    if source.loaded is None or len(columns) < 2 or not all(map(_is_packable, columns.values())):
        return None
    if source.loaded.height < MIN_COMBINATIONS:
        return None
    expressions = {name: column.expr for name, column in columns.items()}
    sample = source.loaded.head(SAMPLE_ROWS).select(**expressions)
    if prod(each.n_unique() for each in sample) < MIN_COMBINATIONS:
        return None
    table = source.loaded.select(**expressions)
    if any(each.has_nulls() for each in table):
        return None
    minimums, maximums = table.min().row(0), table.max().row(0)
    radixes = [maximum - minimum + 1 for minimum, maximum in zip(minimums, maximums, strict=True)]
    if max(prod(radixes), *map(abs, minimums + maximums)) >= MAX_PACKED_VALUE:
        return None
    terms, unpacked, stride = [], [], 1
    for (name, column), minimum, radix in zip(
        columns.items(), map(int, minimums), radixes, strict=True
    ):
        terms.append((pl.col(name).cast(pl.Int64) - minimum) * stride)
        unpacked.append((pl.col(PACKED) // stride % radix + minimum).cast(column.dtype).alias(name))
        stride *= radix
    return PackedKey(sum(terms[1:], terms[0]).alias(PACKED), unpacked)


def _is_packable(column: Column) -> bool:
    is_integral = column.dtype.is_integer() or column.dtype == pl.Boolean
    return is_integral and is_stored_column(column)

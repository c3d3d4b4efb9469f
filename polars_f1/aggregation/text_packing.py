"""Pack the dictionary codes of several text columns into one key, which Polars groups faster.

Each column is a digit of a mixed-radix number. Its radix is a multiple of the number of distinct
values in a sample, and is checked against the dictionary after the scan.
"""

from collections.abc import Sequence
from math import prod

import polars as pl

from polars_f1.aggregation.adaptive import finish_or_fall_back
from polars_f1.aggregation.codes import restore_dtype
from polars_f1.aggregation.packing import PACKED

MAX_PACKED_VALUE = 2**32 - 1
# The least multiple of a sample's distinct values that a radix must hold.
MIN_RADIX_FACTOR = 4


def choose_radixes(sample: pl.DataFrame) -> dict[str, int] | None:
    """The radix of each column, or None unless they are all text and fit one UInt32."""
    if sample.width < 2 or any(dtype != pl.String for dtype in sample.dtypes):
        return None
    sizes = {column.name: column.n_unique() + 1 for column in sample}
    factor = int((MAX_PACKED_VALUE / prod(sizes.values())) ** (1 / len(sizes)))
    if factor < MIN_RADIX_FACTOR:
        return None
    return {name: size * factor for name, size in sizes.items()}


def count_by_packed_text(
    table: pl.LazyFrame, radixes: dict[str, int], sums: Sequence[pl.Expr], fallback: pl.LazyFrame
) -> pl.LazyFrame:
    """`sums` for each combination of the columns in `radixes`. The last digit value is null."""
    dtypes = {name: pl.Categorical(pl.Categories.random()) for name in radixes}
    terms, unpacked, stride = [], [], 1
    for name, radix in radixes.items():
        null_code = pl.lit(radix - 1, pl.UInt32)
        terms.append(pl.col(name).to_physical().fill_null(null_code) * pl.lit(stride, pl.UInt32))
        code = pl.col(PACKED) // stride % radix
        category = restore_dtype(pl.when(code != null_code).then(code), dtypes[name])
        unpacked.append(category.alias(name))
        stride *= radix

    def unpack_key(counts: pl.DataFrame) -> pl.DataFrame | None:
        if any(len(dtypes[name].categories.to_series()) >= radixes[name] for name in radixes):
            return None
        return counts.with_columns(unpacked)

    counts = (
        table.with_columns(pl.col(name).cast(dtype) for name, dtype in dtypes.items())
        .group_by(sum(terms[1:], terms[0]).alias(PACKED))
        .agg(sums)
    )
    return finish_or_fall_back(counts, unpack_key, fallback)

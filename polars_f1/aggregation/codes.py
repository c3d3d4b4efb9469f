"""Small integer codes for the values of a column, on which masks and packed keys are built."""

from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

# Larger integers do not fit the Int64 in which codes are decoded.
MAX_MAGNITUDE = 2**62


class CodeRange(NamedTuple):
    """`size` consecutive physical values of `dtype`. Their codes start at 0, and null is `size`.

    A String column is cast to `dtype`, which is then a Categorical without any other category.
    """

    dtype: pl.DataType
    minimum: int
    size: int
    # Whether the dtype allows no other value. Otherwise the range is an estimate from a sample.
    is_complete: bool = False

    @property
    def codes(self) -> range:
        return range(self.size + 1)

    @property
    def maximum(self) -> int:
        return self.minimum + self.size - 1

    def decode(self, code: pl.Expr) -> pl.Expr:
        physical = pl.when(code < self.size).then(code.cast(pl.Int64) + self.minimum)
        return restore_dtype(physical, self.dtype)


def restore_dtype(physical: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """The inverse of `to_physical`, for an integer, Boolean, Enum or Categorical `dtype`."""
    if isinstance(dtype, pl.Enum | pl.Categorical):
        return physical.cast(pl.Series(dtype=dtype).to_physical().dtype).cat.to(dtype)
    return physical.cast(dtype)


def get_complete_range(dtype: pl.DataType) -> CodeRange | None:
    if dtype == pl.Boolean:
        return CodeRange(dtype, 0, 2, is_complete=True)
    if isinstance(dtype, pl.Enum) and len(dtype.categories):
        return CodeRange(dtype, 0, len(dtype.categories), is_complete=True)
    return None


def estimate_code_range(sample: Sequence[pl.Series], reads_parquet: bool) -> CodeRange | None:
    """The range that covers the columns in `sample`, which have one dtype, or None.

    Text has codes only in Parquet, whose dictionary encoding makes the cast cheap.
    """
    dtype = sample[0].dtype
    if complete_range := get_complete_range(dtype):
        return complete_range
    values = pl.concat(sample).drop_nulls()
    if dtype == pl.String and reads_parquet:
        return CodeRange(pl.Categorical(pl.Categories.random()), 0, max(values.n_unique(), 1))
    if values.is_empty() or not (dtype.is_integer() or isinstance(dtype, pl.Categorical)):
        return None
    minimum, maximum = values.to_physical().min(), values.to_physical().max()
    assert isinstance(minimum, int)
    assert isinstance(maximum, int)
    if max(-minimum, maximum) >= MAX_MAGNITUDE:
        return None
    return CodeRange(dtype, minimum, maximum - minimum + 1)

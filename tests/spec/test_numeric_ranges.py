"""The bin of a number is the greatest edge of two significant digits that is not above it."""

from decimal import ROUND_FLOOR, Context, Decimal
from math import inf, nan, nextafter

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from polars_f1 import numeric_ranges


def compute_bins(values, dtype=pl.Float64):
    log = pl.DataFrame({"x": pl.Series(values, dtype=dtype)}).with_row_index()
    return (
        log.metrics.counts("index", by=numeric_ranges("x")).collect().sort("index")["x"].to_list()
    )


def round_down(value):
    return float(Context(prec=2, rounding=ROUND_FLOOR).create_decimal(str(value)))


def test_every_edge_and_its_adjacent_floats():
    mantissas = [*range(-99, -9), *range(10, 100)]
    edges = [float(f"{mantissa}e{power}") for mantissa in mantissas for power in range(-20, 19)]
    values = [*edges, *(nextafter(edge, limit) for edge in edges for limit in (-inf, inf))]
    assert compute_bins(values) == [round_down(value) for value in values]


@pytest.mark.parametrize(
    ("dtype", "values", "expected"),
    [
        (pl.Float64, [0.0, -0.0, 1e-30, -1e-30], [0, 0, 0, -1e-20]),
        (pl.Float64, [inf, -inf, nan, None], [1e20, -inf, None, None]),
        (pl.Float32, [0.7, 0.07, -0.3, 0.699], [0.7, 0.07, -0.3, 0.69]),
        (pl.Int8, [127, -128, 0, 7], [120, -130, 0, 7]),
        (pl.UInt8, [255], [250]),
        (pl.Int64, [10**18 - 1, 10**18], [9.9e17, 1e18]),
        (pl.Decimal(38, 22), [Decimal("0.07"), Decimal("0.06" + "9" * 20)], [0.07, 0.069]),
        (pl.Decimal(4, 2), [Decimal("0.29"), Decimal("99.99")], [0.29, 99]),
        (pl.Null, [None], [None]),
    ],
)
def test_bins_of_each_dtype(dtype, values, expected):
    assert compute_bins(values, dtype) == expected


@settings(max_examples=40, deadline=None)
@given(st.lists(st.floats(allow_nan=False), min_size=1))
def test_bins_are_idempotent_lower_bounds(values):
    bins = compute_bins(values)
    assert all(edge <= value for edge, value in zip(bins, values, strict=True))
    assert compute_bins(bins) == bins

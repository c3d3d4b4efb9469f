"""Compare results within a tolerance, and extract values from them."""

import math

import numpy as np
from polars.testing import assert_frame_equal


def to_floats(values):
    return [math.nan if value is None else float(value) for value in values]


def assert_close(actual, expected, tolerance=1e-9):
    """Compare two sequences of numbers. None equals NaN."""
    np.testing.assert_allclose(
        to_floats(actual), to_floats(expected), rtol=tolerance, atol=tolerance
    )


def assert_frames_close(left, right, **options):
    assert_frame_equal(
        left.lazy().collect(), right.lazy().collect(), rel_tol=1e-7, abs_tol=1e-7, **options
    )


def get_single_row(table):
    """Return the only row of `table` as a dictionary."""
    (row,) = table.lazy().collect().rows(named=True)
    return row

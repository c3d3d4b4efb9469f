"""Counts and weights are summed without overflow or loss of precision."""

import math
from decimal import Decimal
from fractions import Fraction

import polars as pl
import pytest
from support.assertions import assert_frames_close, get_single_row
from support.registry import LABEL_METRIC_NAMES
from support.summaries import summarize_counts


@pytest.mark.parametrize("dtype", [pl.Int32, pl.UInt32, pl.Float32, pl.Decimal(12, 2)])
def test_products_of_counts_do_not_overflow(dtype):
    assert summarize_counts(90_000, 10_000, 10_000, 90_000, "mcc", dtype)["mcc"] == pytest.approx(
        4 / 5
    )


def test_trillion_row_counts_keep_full_precision():
    tp, fp, fn, tn = 10**12 + 1, 3, 5, 7
    row = summarize_counts(tp, fp, fn, tn, ["tp", "tn", "mcc", "kappa"])
    assert (row["tp"], row["tn"], row["support"]) == (tp, tn, 10**12 + 16)
    agreement = tp * tn - fp * fn
    square = Fraction(agreement**2, (tp + fp) * (tp + fn) * (tn + fp) * (tn + fn))
    kappa = Fraction(2 * agreement, (tp + fp) * (fp + tn) + (tp + fn) * (fn + tn))
    assert (row["mcc"], row["kappa"]) == pytest.approx((math.sqrt(square), kappa), rel=1e-14)


def test_count_sums_exceed_the_input_dtype():
    log = pl.DataFrame({"y": [1] * 3, "n": pl.Series([2**31 - 1] * 3, dtype=pl.Int32)})
    assert get_single_row(log.metrics.summary("y", "y", count="n"))["support"] == 3 * (2**31 - 1)
    log = pl.DataFrame({"y": [1], "n": [Decimal("12.00")]})
    assert get_single_row(log.metrics.summary("y", "y", count="n"))["support"] == 12


def test_small_float32_weights_are_not_dropped():
    weights = pl.Series([2.0**24, *[1.0] * 1000], dtype=pl.Float32)
    log = pl.DataFrame({"y": [1] * 1001, "w": weights})
    assert get_single_row(log.metrics.summary("y", "y", weight="w"))["support"] == 2**24 + 1000


def test_weighted_tn_is_exactly_zero_without_true_negatives():
    log = pl.DataFrame({"y": [1, 1, 0], "p": [1, 0, 1], "w": [0.1, 0.7, 0.2]})
    row = get_single_row(log.metrics.summary("y", "p", metrics=["tn", "specificity"], weight="w"))
    assert (row["tn"], row["specificity"]) == (0, 0)


def test_large_weight_preserves_true_negative_precision():
    log = pl.DataFrame({"y": [1, 0, 0], "p": [1, 0, 1], "w": [1e9, 0.3, 0.1]})
    row = get_single_row(log.metrics.summary("y", "p", metrics="specificity", weight="w"))
    assert row["specificity"] == pytest.approx(3 / 4)


@pytest.mark.parametrize("dtype", [pl.Int8, pl.UInt64])
def test_bit_counting_equals_the_general_path(dtype):
    log = pl.DataFrame({"y": [0, 1, 1, 127, None, 1], "p": [1, 1, None, 0, 1, 2]}).cast(dtype)
    for table in (
        lambda **plain: log.metrics.summary(
            "y", "p", metrics=LABEL_METRIC_NAMES, pos_label=1, **plain
        ),
        lambda **plain: log.metrics.confusion_matrix(pl.col("y") > 0, pl.col("p") > 0, **plain),
    ):
        assert_frames_close(table(), table(count=pl.lit(1)))

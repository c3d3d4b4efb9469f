"""Pointwise metrics without a group-by give the result of the group-by, and of scikit-learn."""

import math

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.metrics import brier_score_loss, log_loss

from polars_f1 import InputError
from polars_f1.aggregation import adaptive, complete_rows, pointwise

METRICS = ["log_loss", "brier"]


@pytest.fixture(autouse=True)
def select_calls(monkeypatch):
    """Lift the minimum row count, and record each call of `sum_complete_rows`."""
    calls = []

    def record_call(*arguments):
        calls.append(arguments)
        return complete_rows.sum_complete_rows(*arguments)

    monkeypatch.setattr(adaptive, "MIN_ROW_COUNT", 1)
    monkeypatch.setattr("polars_f1._polars.MAX_SMALL_FRAME_ROWS", -1)
    monkeypatch.setattr(pointwise, "sum_complete_rows", record_call)
    return calls


def generate_log(last_label=1, last_score=0.0):
    rng = np.random.default_rng(0)
    scores = rng.random(500).tolist()
    labels = [int(rng.random() < score) for score in scores]
    return pl.DataFrame(
        {"y": [*labels, last_label], "p": [*scores, last_score], "q": rng.random(501)}
    )


def assert_equal_to_group_by(log, evaluate):
    """A LazyFrame always takes the group-by."""
    actual, expected = (evaluate(each.metrics).collect() for each in (log, log.lazy()))
    assert_frame_equal(actual, expected, rel_tol=1e-10, abs_tol=1e-13)


@pytest.mark.parametrize(
    ("label_dtype", "score_dtype", "pos_label"),
    [
        (pl.Boolean, pl.Float32, None),
        (pl.Boolean, pl.Float64, False),
        (pl.Int64, pl.Float16, None),
        (pl.UInt8, pl.Float64, 0),
        (pl.Int8, pl.Int8, 1),
    ],
    ids=str,
)
def test_complete_rows_equal_the_group_by(label_dtype, score_dtype, pos_label, select_calls):
    log = generate_log().cast({"y": label_dtype, "p": score_dtype})
    options = {"metrics": METRICS, "pos_label": pos_label}
    assert_equal_to_group_by(log, lambda each: each.summary("y", "p", ci=0.95, **options))
    assert_equal_to_group_by(log, lambda each: each.compare("y", "p", "q", **options))
    assert len(select_calls) == 2


def test_the_values_equal_scikit_learn(select_calls):
    log = generate_log()
    values = log.metrics.summary("y", "p", metrics=METRICS).select(METRICS).collect().row(0)
    expected = log_loss(log["y"], log["p"]), brier_score_loss(log["y"], log["p"])
    assert values == pytest.approx(expected, rel=1e-12)
    assert select_calls


@pytest.mark.parametrize(
    ("label", "score", "options"),
    [
        (None, 0.5, {}),
        (1, None, {}),
        (1, math.nan, {}),
        (2, 0.5, {"pos_label": 1}),
        (1, 0.5, {"weight": "q"}),
        (1, 0.5, {"count": "y"}),
        (1, 0.5, {"by": "y"}),
        (1, 0.5, {"cluster": pl.col("q").round(1)}),
        (1, 0.5, {"metrics": "ece"}),
        (1, 0.5, {"metrics": "d2_brier"}),
    ],
)
def test_other_input_takes_the_group_by(label, score, options, select_calls):
    options = {"metrics": METRICS, "ci": 0.95, **options}
    log = generate_log(label, score)
    assert_equal_to_group_by(log, lambda each: each.summary("y", "p", **options))
    assert not select_calls


@pytest.mark.parametrize(
    ("label", "score", "pos_label", "message"),
    [
        (1, 1.01, None, "outside 0 to 1"),
        (1, -0.01, None, "outside 0 to 1"),
        (1, math.inf, None, "outside 0 to 1"),
        (2, 0.5, None, "positive class is unknown"),
        (-1, 0.5, None, "positive class is unknown"),
        (1, 0.5, 2, "occurs nowhere"),
    ],
)
def test_invalid_rows_raise_at_collect(label, score, pos_label, message):
    log = generate_log(label, score)
    query = log.metrics.summary("y", "p", metrics="brier", pos_label=pos_label)
    with pytest.raises(InputError, match=message):
        query.collect()

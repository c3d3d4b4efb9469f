"""`metric` and `evaluate` give what `summary` gives, and so obey its laws."""

import math
from datetime import date, timedelta

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.assertions import assert_frames_close, get_single_row
from support.logs import generate_logs, generate_random_log
from support.reference_metrics import NAN
from support.registry import LABEL_METRIC_NAMES

from polars_f1 import InputError, evaluate, metric, trailing

NAMES = st.lists(st.sampled_from(LABEL_METRIC_NAMES), min_size=8, max_size=8, unique=True)
OPTIONS = st.fixed_dictionaries(
    {"weight": st.sampled_from([None, "w"]), "zero_division": st.sampled_from([None, 1, NAN])},
    optional={"labels": st.lists(st.integers(0, 5), min_size=1, unique=True), "beta": st.just(2)},
)


def with_positive(log):
    return log.vstack(log[:1].with_columns(y=pl.lit(1, pl.Int64), w=1.0))


@given(generate_logs().map(with_positive), NAMES, OPTIONS)
def test_in_agg_select_and_over(log, names, options):
    options |= {"pos_label": 1}
    log = log.filter(pl.col("w").sum().over("seg") > 0)  # summary has no slice of weight 0.
    expressions = [metric(name, "y", "p", **options) for name in names]
    by_segment = log.metrics.summary("y", "p", metrics=names, by="seg", **options).select(
        "seg", *names
    )
    grouped = log.lazy().group_by("seg").agg(expressions).sort("seg", nulls_last=True)
    assert_frames_close(grouped, by_segment)
    assert_frames_close(
        log.select(expressions),
        log.metrics.summary("y", "p", metrics=names, **options).select(names),
    )
    spread = log.select("seg", expressions[0].over("seg")).unique().sort("seg", nulls_last=True)
    assert_frames_close(spread, by_segment.select("seg", names[0]))


def test_in_time_windows():
    days = pl.Series([date(2027, 1, 1) + timedelta(days=row // 20) for row in range(200)])
    log, f1 = generate_random_log(200).with_columns(day=days), metric("f1_macro", "y", "p")
    for period, table in (
        ("3d", log.rolling("day", period="3d").agg(f1).unique("day", maintain_order=True)),
        ("1d", log.group_by_dynamic("day", every="1d").agg(f1)),
    ):
        expected = log.metrics.summary("y", "p", by=trailing("day", every="1d", period=period))
        assert_frames_close(table, expected.select("day", "f1_macro"))


@pytest.mark.parametrize(
    ("true", "predicted"),
    [
        ([True, False, True], [1.0, -0.0, NAN]),
        ([1, 0, 1], [True, False, None]),
        (pl.Series(["1.0", "0.5", "1.0"], dtype=pl.Enum(["0.5", "1.0"])), ["1.0", "0.5", "1"]),
        (pl.Series(["true", "NaN", "true"], dtype=pl.Categorical), ["true", "NaN", None]),
    ],
)
def test_labels_of_any_type(true, predicted):
    log = pl.DataFrame({"y": true, "p": predicted})
    assert log.select(metric("accuracy", "y", "p")).item() == pytest.approx(2 / 3)
    assert log.clear().select(metric("f1_macro", "y", "p")).item() is None


def test_threshold_matches_summary():
    log = generate_random_log(100).with_columns(pl.format("class {}", "y").alias("y"))
    options = {"threshold": 0.7, "pos_label": "class 1"}
    for name in ("f1", "mcc", "recall_macro"):
        expected = get_single_row(log.metrics.summary("y", "s", metrics=name, **options))[name]
        assert log.select(metric(name, "y", "s", **options)).item() == pytest.approx(expected)
        assert evaluate(name, log["y"], log["s"], **options) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("name", "true", "predicted", "weights", "message"),
    [
        ("accuracy", [0, 1], [0.5, 1.0], None, "fractional"),
        ("accuracy", [0, 1], [math.inf, 1.0], None, "infinite"),
        ("accuracy", [0, 1], ["0", "1"], None, "never equal numbers"),
        ("accuracy", [1, 2], [True, False], None, "other than 1 and 0"),
        ("f1", [1, 2], [1, 2], None, "positive class is unknown"),
        ("accuracy", [0, 1], [0, 1], [1.0, -1.0], "negative"),
        ("accuracy", [0, 1], [0, 1], [1.0, None], "null"),
    ],
)
def test_validation_matches_summary(name, true, predicted, weights, message):
    log = pl.DataFrame({"y": true, "p": predicted, "w": weights})
    with pytest.raises(InputError, match=message):
        log.select(metric(name, "y", "p", weight=weights and "w"))
    with pytest.raises(InputError, match=message):
        evaluate(name, true, predicted, sample_weight=weights)


def test_metric_rejects_stored_counts_without_weight():
    counts = pl.DataFrame({"y": 1, "p": [1] * 99 + [0]}).metrics.counts("y", "p").collect()
    for call in (counts.select, counts.group_by("y").agg):
        with pytest.raises(InputError, match="counts table"):
            call(metric("accuracy", "y", "p"))
    assert counts.select(metric("accuracy", "y", "p", weight="confusion_count")).item() == 0.99

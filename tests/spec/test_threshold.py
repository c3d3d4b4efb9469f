"""`threshold=` binarizes scores in every method that takes predictions."""

import re

import polars as pl
import pytest
from support.assertions import assert_frames_close, get_single_row
from support.logs import generate_random_log

from polars_f1 import html_report, to_label

LOG = generate_random_log(300).with_columns(
    pl.when(pl.col("q") > 0).then("y"), word=pl.format("class {}", "y"), cut=pl.col("p") / 4
)
METHODS = {
    "report": lambda m, *a, **k: m.report(*a, ci=0.9, weight="w", **k),
    "summary": lambda m, *a, **k: m.summary(*a, metrics=["f1", "mcc"], by="seg", ci=0.9, **k),
    "matrix": lambda m, *a, **k: m.confusion_matrix(*a, **k),
    "worst": lambda m, *a, **k: m.worst_slices(*a, among="seg", **k),
    "check": lambda m, *a, **k: m.check(*a, at_least={"recall": 0.01}, **k),
}


@pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)
@pytest.mark.parametrize(("truth", "positive"), [("y", 1), ("word", "class 1")])
@pytest.mark.parametrize("threshold", [0.7, "cut"])
def test_truth_and_prediction_are_binarized(method, truth, positive, threshold):
    is_predicted_positive = pl.col("s") >= (pl.col(threshold) if threshold == "cut" else threshold)
    assert_frames_close(
        method(LOG.metrics, truth, "s", threshold=threshold, pos_label=positive),
        method(LOG.metrics, pl.col(truth) == positive, is_predicted_positive),
    )


def test_other_classes_are_negatives():
    log = pl.DataFrame({"y": [0, 1, 2, 2], "s": 0.9})
    assert (
        get_single_row(log.metrics.summary("y", "s", metrics="fpr", threshold=0.5, pos_label=2))[
            "fpr"
        ]
        == 1
    )


def test_threshold_per_model():
    assert_frames_close(
        LOG.metrics.compare("y", "s", "w", threshold={"w": 2, "s": "cut"}, pos_label=1),
        LOG.metrics.compare(pl.col("y") == 1, to_label("s", "cut"), to_label("w", 2)),
    )


def test_threshold_applies_to_each_label_of_a_set():
    truth = {"a": pl.col("y") == 1, "b": pl.col("y") == 2}
    assert_frames_close(
        LOG.metrics.report(truth, {"a": "s", "b": "w"}, threshold=1),
        LOG.metrics.report(truth, {"a": to_label("s", 1), "b": to_label("w", 1)}),
    )


def test_a_missing_threshold_is_no_prediction():
    log = pl.DataFrame({"y": [1, 1, 1], "s": 0.9, "t": [0.5, None, float("nan")]})
    assert get_single_row(log.metrics.summary("y", "s", threshold="t"))["unpredicted"] == 2


def test_html_report_accepts_threshold():
    page = html_report(LOG, "word", "s", threshold=0.7, pos_label="class 1")
    assert "flagged as class “class 1” from the threshold 0.7 up" in re.sub("<.*?>", "", page)


def test_a_column_of_thresholds_is_compared_in_the_scores_type():
    log = pl.DataFrame({"y": [1], "s": pl.Series([0.7], dtype=pl.Float32), "t": 0.7})
    assert get_single_row(log.metrics.summary("y", "s", threshold="t"))["accuracy"] == 1

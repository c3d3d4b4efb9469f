"""Metrics with a zero denominator, a single class or no labelled rows."""

import math

import polars as pl
import pytest
from support.assertions import get_single_row
from support.registry import LABEL_METRIC_NAMES
from support.summaries import summarize_labels


def test_one_class_only():
    row = summarize_labels([0, 0, 0], [0, 0, 0], ["tp", "fp", "fn", "tn", "f1", "mcc", "kappa"])
    assert list(row.values()) == [0, 0, 0, 3, None, None, None, 3, 0, 0]


@pytest.mark.parametrize("zero_division", [None, 0, 1, math.nan])
def test_f1_is_not_built_from_precision_and_recall(zero_division):
    assert (
        summarize_labels([1, 1, 0, 0], [0, 0, 1, 0], "f1", zero_division=zero_division)["f1"] == 0
    )


def test_an_undefined_error_rate_is_averaged_as_one():
    row = summarize_labels([0, 0], [1, 1], ["recall_macro", "fnr_macro"])
    assert (row["recall_macro"], row["fnr_macro"]) == (0, 1)


@pytest.mark.parametrize("zero_division", [None, 1])
@pytest.mark.parametrize("rows", [[], [(None, 1)]])
def test_without_labelled_rows_every_rate_is_null(rows, zero_division):
    log = pl.DataFrame(rows, {"y": pl.Int64, "p": pl.Int64}, orient="row")
    without_truth = ("tp", "fp", "fn", "tn", "coverage", "selection_rate", "unpredicted_rate")
    metrics = [name for name in LABEL_METRIC_NAMES if not name.startswith(without_truth)]
    row = get_single_row(
        log.metrics.summary("y", "p", metrics=metrics, zero_division=zero_division)
    )
    assert {row[name] for name in metrics} == {None}
    assert (row["support"], row["unlabelled"]) == (0, len(rows))
    report = log.metrics.report("y", "p", metrics=["recall", "npv", "tn"]).collect()
    assert report["kind"].to_list() == ["micro", "macro", "weighted", *["unlabelled"] * len(rows)]

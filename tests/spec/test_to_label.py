"""`to_label` converts scores to labels."""

import math

import polars as pl
from support.assertions import get_single_row

from polars_f1 import to_label


def test_to_label_applies_a_threshold():
    log = pl.DataFrame({"y": [0, 1, 1, 0], "p": [0.2, 0.8, 0.4, 0.6]})
    assert get_single_row(log.metrics.summary("y", to_label("p", 0.5), metrics="f1"))["f1"] == 1 / 2


def test_to_label_propagates_nulls_and_breaks_ties_by_order():
    scores = pl.DataFrame({"a": [0.5, math.nan, None, 0.1], "b": [0.5, 0.2, 0.2, math.inf]})
    assert scores.select(to_label("a", 0.5))["a"].to_list() == [True, None, None, False]
    assert scores.select(to_label({7: "a", 3: "b"})).to_series().to_list() == [7, None, None, 3]


def test_to_label_takes_scores_of_any_type_and_name():
    log = pl.DataFrame({"y": [0, 1], "*": pl.Series([0.9, 0.1], dtype=pl.Float32), "b": [0, 1]})
    assert get_single_row(log.metrics.summary("y", to_label({0: "*", 1: "b"})))["accuracy"] == 1
    assert get_single_row(log.metrics.summary("y", to_label("*")))["accuracy"] == 0

"""The classes that a metric and its averages cover."""

import polars as pl
import pytest
from support.assertions import get_single_row
from support.summaries import summarize_counts, summarize_labels

from polars_f1 import evaluate, metric


def test_binary_precision_recall_and_f1():
    row = summarize_counts(560, 60, 50, 0, ["precision", "recall", "f1"])
    assert [round(row[name], 3) for name in ("precision", "recall", "f1")] == [0.903, 0.918, 0.911]


def test_averages_exclude_classes_of_other_slices():
    log = pl.DataFrame({"seg": list("uuuuv"), "y": list("aabbc"), "p": list("abbbc")})
    for labels, expected in ((None, 11 / 15), (list("abc"), 22 / 45)):
        table = log.metrics.summary("y", "p", by="seg", labels=labels).collect()
        assert table["f1_macro"][0] == pytest.approx(expected)


def test_classes_come_from_both_columns():
    assert summarize_labels(list("abcc"), list("abbb"), "f1_macro")["f1_macro"] == pytest.approx(
        1 / 2
    )
    assert summarize_labels(list("abbb"), list("abcc"), "f1_macro")["f1_macro"] == pytest.approx(
        1 / 2
    )


@pytest.mark.parametrize("negative", [0, -1])
def test_one_is_the_positive_class(negative):
    y, p = [1, 1, *[negative] * 3], [1, *[negative] * 4]
    assert summarize_labels(y, p, "recall")["recall"] == 1 / 2


def test_a_class_named_like_an_average_has_its_own_row():
    log = pl.DataFrame({"y": ["macro avg", "macro avg", "b"], "p": ["macro avg", "b", "b"]})
    row = get_single_row(log.metrics.report("y", "p").filter(label="macro avg"))
    assert (row["kind"], row["recall"]) == ("class", 1 / 2)


def test_macro_labels_true_agrees_with_compare():
    log = pl.DataFrame({"y": [*"aabb"], "p": [*"azbb"]})
    expected = (2 / 3 + 1) / 2
    options = {"macro_labels": "true"}
    values = [
        log.metrics.compare("y", "y", "p", metrics="f1_macro").collect()["candidate"].item(),
        log.metrics.summary("y", "p", **options).collect()["f1_macro"].item(),
        log.metrics.report("y", "p", **options).filter(kind="macro").collect()["f1"].item(),
        log.metrics.check("y", "p", at_least={"f1_macro": 0.7}, **options)["value"].item(),
        log.select(metric("f1_macro", "y", "p", **options)).item(),
        evaluate("f1_macro", log["y"], log["p"], **options),
    ]
    assert values == pytest.approx([expected] * 6)
    assert evaluate("f1_macro", log["y"], log["p"]) == pytest.approx(expected * 2 / 3)

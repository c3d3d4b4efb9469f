"""Column arguments: names, dtypes, expressions and selectors."""

import polars as pl
import pytest
from support.assertions import assert_frames_close, get_single_row
from support.summaries import summarize_labels

from polars_f1 import to_label


def test_floats_equal_integers():
    assert summarize_labels([1, 2, 3], [1.0, 2.0, 2.0], "accuracy")["accuracy"] == pytest.approx(
        2 / 3
    )
    assert summarize_labels([0.0, -0.0], [-0.0, 0.0], "f1_macro")["f1_macro"] == 1


def test_a_column_of_type_null_takes_the_others_type():
    log = pl.DataFrame({"y": ["a", "b"], "p": [None, None]})
    report = log.metrics.report("y", "p", by=pl.col("p").alias("key")).collect()
    assert report["label"].dtype == pl.String
    assert report.filter(kind="unpredicted")["support"].item() == 2
    assert get_single_row(log.metrics.summary("p", "p"))["unlabelled"] == 2


@pytest.mark.parametrize("name", ["*", "^.*$", "a b", "", "n", "w", "key0", "level", "position"])
def test_any_column_name_works(name, two_class_log):
    expected = two_class_log.metrics.report("y", "p")
    assert_frames_close(two_class_log.rename({"y": name}).metrics.report(name, "p"), expected)
    keyed = two_class_log.with_columns(pl.Series(name, [1] * 4))
    assert_frames_close(keyed.metrics.report("y", "p", by=name).collect()[:, 1:], expected)
    stored = keyed.metrics.counts("y", "p", by=name).collect()
    assert_frames_close(stored.metrics.report("y", "p", by=name).collect()[:, 1:], expected)
    gate = keyed.metrics.check("y", "p", by=name, at_least={"accuracy": 0.5})
    assert gate.row(0) == (1, "accuracy", None, 0.75, 0.5, 4, True, "absolute")


def test_expressions_are_evaluated_before_slicing():
    log = pl.DataFrame({"seg": list("uuvv"), "y": [0, 0, 1, 1], "s": [1, 2, 3, 4]})
    table = log.metrics.summary("y", pl.col("s") > pl.col("s").median(), by="seg")
    assert get_single_row(table.filter(seg="u"))["accuracy"] == 1


def test_by_takes_selectors_and_literals_broadcast():
    log = pl.DataFrame({"k1": [1, 2], "k2": [3, 4], "y": [0, 1]})
    table = log.metrics.summary("y", pl.lit(1), by=pl.selectors.starts_with("k")).collect()
    assert table["k1", "k2", "accuracy"].rows() == [(1, 3, 0), (2, 4, 1)]
    assert get_single_row(log.metrics.summary(pl.lit(True), pl.lit(True)))["support"] == 2


def test_namespace_reflects_frame_mutation(two_class_log):
    assert get_single_row(two_class_log.metrics.summary("y", "p"))["support"] == 4
    two_class_log.extend(two_class_log.clone())
    assert get_single_row(two_class_log.metrics.summary("y", "p"))["support"] == 8


def test_elementwise_expressions_work_on_stored_counts():
    log = pl.DataFrame({"y": ["a", "b", "c"], "s": [0.9, 0.2, 0.6]})
    truth = pl.col("y").replace({"c": "a"})
    by = [
        pl.col("y").is_in(pl.Series(["a"]).implode()),
        pl.col("s").round(),
    ]
    predicted = to_label({"a": "s", "b": 1 - pl.col("s")})
    stored = log.metrics.counts("y", "s")
    assert_frames_close(*(frame.metrics.report(truth, predicted, by=by) for frame in (stored, log)))

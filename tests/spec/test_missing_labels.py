"""Labels whose presence depends on the prediction are an error by default."""

import numpy as np
import polars as pl
import pytest
from support.assertions import get_single_row
from support.summaries import summarize_labels

from polars_f1 import InputError, html_report, metric

ALERTS = pl.DataFrame(
    {"y": [1] * 40 + [0] * 60 + [None] * 900, "p": [1] * 100 + [0] * 900, "g": [0, 1] * 500}
).with_columns(s=pl.col("p") * 0.8 + 0.1, large=pl.col("p") * 100 + 300)
CALLS = {
    "report": lambda log, **options: log.metrics.report("y", "p", **options),
    "summary": lambda log, **options: log.metrics.summary("y", "p", by="g", ci=0.9, **options),
    "compare": lambda log, **options: log.metrics.compare("y", "g", ["p"], **options),
    "gaps": lambda log, **options: log.metrics.gaps("y", "p", between="g", **options),
    "check": lambda log, **options: log.metrics.check(
        "y", "p", at_least={"recall": 0.9}, **options
    ),
    "matrix": lambda log, **options: log.metrics.confusion_matrix(
        "y", "p", normalize="true", **options
    ),
    "search": lambda log, **options: log.metrics.worst_slices("y", "p", among="g", **options),
    "auc": lambda log, **options: log.metrics.auc("y", "large", by="g", **options),
    "curve": lambda log, **options: log.metrics.threshold_curve("y", "large", **options),
    "best": lambda log, **options: log.metrics.best_threshold("y", "s", by="g", **options),
    "brier": lambda log, **options: log.metrics.summary("y", "s", metrics="brier", **options),
    "sets": lambda log, **options: log.metrics.report({"a": "y"}, {"a": "p"}, **options),
    "metric": lambda log, **options: log.select(metric("recall", "y", "p", **options)),
    "score metric": lambda log, **options: log.select(metric("roc_auc", "y", "s", **options)),
    "html": lambda log, **options: pl.DataFrame(
        [html_report(log, "y", "s", threshold=0.5, by="g", **options)]
    ),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_reviewed_alerts_need_weight_or_missing_labels(call):
    for log in (ALERTS, ALERTS.lazy()):
        with pytest.raises(InputError, match="depends on its prediction") as raised:
            call(log).lazy().collect()
        assert raised.value.advice.option == "missing_labels"
    call(ALERTS, missing_labels="drop").lazy().collect()
    call(ALERTS.with_columns(w=1.0), weight="w").lazy().collect()


def test_drop_describes_the_labelled_rows():
    table = ALERTS.metrics.summary("y", "p", metrics="precision", missing_labels="drop")
    assert table.collect().row(0) == (0.4, 100, 900, 0)


def test_metrics_without_truth_are_not_checked():
    table = ALERTS.metrics.summary("y", "p", metrics=["selection_rate", "coverage"])
    assert table.collect().row(0)[:2] == (0.1, 0.1)


@pytest.mark.parametrize(("ratio", "is_rejected"), [(2.5, False), (4, True), (0.25, True)])
def test_rejection_depends_on_the_label_rate_ratio(ratio, is_rejected):
    labelled = int(10_000 * ratio)
    counts = [labelled, 100_000 - labelled, 10_000, 90_000]
    log = pl.DataFrame({"y": [1, None, 0, None], "p": [1, 1, 0, 0], "n": counts})
    table = log.metrics.summary("y", "p", count="n")
    if is_rejected:
        with pytest.raises(InputError, match="depends on its prediction"):
            table.collect()
    else:
        assert table.collect()["accuracy"].item() == 1


def test_reviewed_abstentions_are_rejected():
    log = pl.DataFrame({"y": [1, 1, None], "p": [None, 1, 1], "n": [100, 10, 990]})
    with pytest.raises(InputError, match="depends on its prediction"):
        log.metrics.summary("y", "p", count="n").collect()


@pytest.mark.parametrize("label_rate", [0.01, 0.5, 0.99])
def test_labels_that_are_missing_at_random_or_by_slice_pass(label_rate):
    rng = np.random.default_rng(0)
    columns = {"p": rng.zipf(1.3, 200_000) % 1000, "g": rng.integers(1000, size=200_000)}
    is_labelled = pl.Series((rng.random(200_000) < label_rate) & (columns["g"] > 100))
    log = pl.DataFrame(columns).with_columns(y=pl.when(is_labelled).then("p"))
    assert log.metrics.summary("y", "p", by="g").collect()["support"].sum() == is_labelled.sum()


def test_an_unlabelled_row_needs_a_weight_only_for_the_selection_rate():
    log = pl.DataFrame({"y": [1, 1, 0, None], "p": [1, 0, 0, 1], "w": [1.0, 3.0, 1.0, None]})
    table = log.metrics.summary("y", "p", metrics="recall", weight="w", ci=0.9).collect()
    labelled = log[:3].metrics.summary("y", "p", metrics="recall", weight="w", ci=0.9).collect()
    assert table["recall", "unlabelled"].row(0) == (0.25, 1)
    assert table["recall_low"].item() == pytest.approx(labelled["recall_low"].item())
    assert log.select(metric("recall", "y", "p", weight="w")).item() == 0.25
    assert log.metrics.auc("y", "p", weight="w").collect()["roc_auc"][0] == 0.625
    with pytest.raises(InputError, match="weight column 'w'"):
        log.metrics.summary("y", "p", metrics="selection_rate", weight="w").collect()


def test_null_prediction_is_an_error_and_null_truth_is_excluded():
    row = summarize_labels([*"abba", None], ["a", None, "b", "b", "z"], ["accuracy", "coverage"])
    assert list(row.values()) == [1 / 2, 4 / 5, 4, 1, 1]


def test_the_selection_rate_covers_unlabelled_rows():
    log = pl.DataFrame(
        {
            "g": [*"aaabbb"],
            "y": [1, 0, None] * 2,
            "p": [1, 1, 0] * 2,
            "n": [700, 100, 200, 180, 20, 800],
        }
    )
    options = {"missing_labels": "drop", "metrics": "selection_rate", "by": "g", "count": "n"}
    for table in (
        log.metrics.summary("y", "p", **options),
        log.metrics.report("y", "p", **options).filter(label=1),
        log.metrics.threshold_curve("y", "p", **options).filter(threshold=1),
        log.metrics.summary(pl.lit(None), "p", **options),
        log.metrics.report(pl.lit(None), "p", **options).filter(label=1),
    ):
        assert table.collect()["selection_rate"].to_list() == pytest.approx([0.8, 0.2])


def test_unpredicted_rate_is_unweighted_and_covers_all_rows():
    log = pl.DataFrame({"y": [1, 1, 0, None], "p": [None, 1, 0, None], "w": [9, 1, 1, 1]})
    row = get_single_row(log.metrics.summary("y", "p", metrics="unpredicted_rate", weight="w"))
    assert row["unpredicted_rate"] == pytest.approx(1 / 2)


@pytest.mark.parametrize(
    ("missing_set", "dtype"),
    [(None, pl.Int64), ([1, None], pl.Int64), ([float("nan")], pl.Float64)],
    ids=str,
)
def test_each_form_of_a_missing_label_set_is_checked_in_memory(missing_set, dtype):
    log = pl.DataFrame(
        {"y": [[1]] * 40 + [[]] * 60 + [missing_set] * 900, "p": [[1]] * 100 + [[2]] * 900},
        dict.fromkeys("yp", pl.List(dtype)),
    )
    with pytest.raises(InputError, match="depends on its prediction"):
        log.metrics.report("y", "p").collect()

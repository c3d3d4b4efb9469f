"""`missing_labels="reweight"` and `label_strata` estimate metrics on all rows of a log."""

import numpy as np
import polars as pl
import pytest
from sklearn import metrics as sk
from support.assertions import assert_frames_close

import polars_f1
from polars_f1 import InputError, QualityError

REWEIGHT = {"missing_labels": "reweight"}
NAMES = ["f1", "precision", "specificity_macro", "mcc", "accuracy", "selection_rate", "recall_each"]


def generate_log(row_count=20_000, seed=0, label_rate=0.05):
    """Every alert of the model `p` is labelled, and 5% of the other rows."""
    rng = np.random.default_rng(seed)
    truth = rng.random(row_count) < 0.1
    p, q, judge = (truth ^ (rng.random(row_count) < rate) for rate in (0.08, 0.05, 0.02))
    is_labelled = p | (rng.random(row_count) < label_rate)
    log = pl.DataFrame({"truth": truth, "p": p, "q": q, "judge": judge})
    return log.with_columns(
        y=pl.when(pl.lit(is_labelled)).then("truth"), site=pl.int_range(row_count) % 2
    )


def get_row(log, *columns, **options):
    return log.metrics.summary(*(columns or ("y", "p")), **options).collect().row(0, named=True)


def test_values_equal_scikit_learn_with_inverse_sampling_weights():
    log = generate_log()
    factor = pl.len() / pl.col("y").count()
    labelled = log.with_columns(w=factor.over("p", "judge")).drop_nulls("y")
    y, p, w = labelled["y"], labelled["p"], labelled["w"]
    row = get_row(log, metrics=["f1", "mcc", "coverage", "selection_rate"], label_strata="judge")
    assert row["f1"] == pytest.approx(sk.f1_score(y, p, sample_weight=w))
    assert row["mcc"] == pytest.approx(sk.matthews_corrcoef(y, p, sample_weight=w))
    assert row["coverage"] == pytest.approx(len(labelled) / len(log))
    assert row["selection_rate"] == pytest.approx(log["p"].mean())
    assert (row["support"], row["unlabelled"]) == (pytest.approx(len(log)), log["y"].null_count())


@pytest.mark.parametrize("options", [REWEIGHT, {"label_strata": "judge"}])
@pytest.mark.parametrize(
    "query",
    [
        lambda m, **o: m.summary("truth", "p", metrics=NAMES[:-1], ci=0.95, by="site", **o),
        lambda m, **o: m.report("truth", "p", ci=0.95, by=polars_f1.rollup("site"), **o),
        lambda m, **o: m.compare("truth", "p", "q", metrics=NAMES, **o),
        lambda m, **o: m.gaps("truth", "p", between="site", metrics=NAMES, **o),
        lambda m, **o: m.confusion_matrix("truth", "p", normalize="true", **o),
        lambda m, **o: m.explain_change("truth", "p", between="site", reference=0, top=0, **o),
    ],
)
def test_a_fully_labelled_log_gives_the_plain_result(query, options):
    metrics = generate_log(2_000).metrics
    expected = query(metrics).collect()
    assert_frames_close(query(metrics, **options).collect().cast(expected.schema), expected)


def test_intervals_hold_the_true_values_and_a_judge_narrows_them():
    log = generate_log(200_000, label_rate=0.005)
    true_value = sk.f1_score(log["truth"], log["p"])
    plain, with_judge = (
        get_row(log, metrics="f1", ci=0.95, **options)
        for options in (REWEIGHT, {"label_strata": "judge"})
    )
    for row in (plain, with_judge):
        assert row["f1_low"] < true_value < row["f1_high"]
    assert with_judge["f1_high"] - with_judge["f1_low"] < 0.85 * (
        plain["f1_high"] - plain["f1_low"]
    )
    assert get_row(log, metrics="f1", missing_labels="drop")["f1"] > plain["f1_high"]


def test_stored_counts_give_the_same_result():
    log, options = generate_log(), {"metrics": "f1_macro", "ci": 0.95, "label_strata": "judge"}
    counts = log.metrics.counts("y", "p", by=["judge", "site"]).collect()
    assert get_row(counts, **options) == pytest.approx(get_row(log, **options))


def test_comparisons_estimate_the_true_difference():
    log = generate_log()
    expected = sk.f1_score(log["truth"], log["q"]) - sk.f1_score(log["truth"], log["p"])
    for candidate in ("q", ["q"]):
        table = log.metrics.compare("y", "p", candidate, metrics="f1", **REWEIGHT).collect()
        assert 0 < table["low"].item() < expected < table["high"].item()
    options = {"between": "site", "reference": 0, **REWEIGHT}
    gap = log.metrics.gaps("y", "p", metrics="f1", label_strata="q", **options).collect()
    effects = log.metrics.explain_change("y", "p", metric="f1", among="q", **options).collect()
    assert gap["low"].item() < 0 < gap["high"].item()
    assert effects["effect"][0] == pytest.approx(gap["difference"].item())


def test_values_that_depend_on_an_unlabelled_stratum_are_null():
    log = generate_log().with_columns(pl.when("p").then("y"))
    row = get_row(log, metrics=["precision", "recall", "f1_macro", "fn"], ci=0.95, **REWEIGHT)
    assert row["precision"] == pytest.approx(sk.precision_score(log["truth"], log["p"]))
    assert {row[name] for name in ("recall", "recall_low", "f1_macro", "fn")} == {None}
    with pytest.raises(QualityError, match="recall of class True is undefined"):
        log.metrics.check("y", "p", at_least={"recall": 0.5}, **REWEIGHT)
    with pytest.raises(InputError, match="sizeable stratum"):
        log.metrics.worst_slices("y", "p", among="site", **REWEIGHT).collect()


def test_a_rare_alert_class_without_labels_has_no_value():
    counts = pl.DataFrame({"y": [0, 1, None, None], "p": [0, 0, 0, 1], "n": [99, 1, 9_900, 20]})
    row = get_row(counts, metrics=["recall", "accuracy"], count="n", **REWEIGHT)
    assert (row["recall"], row["accuracy"]) == (None, pytest.approx(0.99))


def test_slice_search_and_html_report_use_the_weights():
    log = generate_log()
    estimate = get_row(log, metrics="accuracy", **REWEIGHT)["accuracy"]
    page = polars_f1.html_report(log, "y", "p", by="site", **REWEIGHT)
    assert f"{estimate:.3f}" in page
    assert "weighted to stand for them" in page
    table = log.metrics.worst_slices("y", "p", among="p", **REWEIGHT).collect()
    assert table.select("p", "support").row(0) == (True, pytest.approx(log["p"].sum()))


@pytest.mark.parametrize(
    ("query", "message"),
    [
        (lambda m: m.summary("y", "p", metrics="brier", **REWEIGHT), "not to metrics or curves"),
        (lambda m: m.auc("y", "site", **REWEIGHT), "not to metrics or curves"),
        (lambda m: m.summary({1: "y"}, {1: "p"}, **REWEIGHT), "one label a row"),
        (lambda m: m.summary("y", "p", label_strata="q", missing_labels="drop"), "is 'drop'"),
        (lambda m: polars_f1.metric("f1", "y", "p", **REWEIGHT), "Use summary"),
    ],
)
def test_input_that_cannot_be_reweighted_is_rejected(query, message):
    with pytest.raises(InputError, match=message):
        query(generate_log(100).metrics)


def test_a_key_that_is_labelled_less_often_is_no_change_and_no_weak_slice():
    outcomes = [("a", 1, 900), ("a", 0, 100), ("b", 1, 600), ("b", 0, 400)]
    rows = [(0, key, 1, p, count) for key, p, count in outcomes]
    for key, p, count in outcomes:
        rows += [(1, key, 1, p, count // 2), (1, key, 1 if key == "a" else None, p, count // 2)]
    counts = pl.DataFrame(rows, ["week", "key", "y", "p", "confusion_count"], orient="row")
    table = counts.metrics.explain_change(
        "y", "p", between="week", reference=0, among="key", metric="accuracy", top=0, **REWEIGHT
    )
    assert table.collect()["effect"].to_list() == [0, 0, 0, 0]
    slices = counts.metrics.worst_slices("y", "p", among="key", **REWEIGHT).collect()
    assert slices.select("key", "accuracy", "support").row(0) == pytest.approx(("b", 0.6, 2_000))


def test_an_undefined_total_has_no_segments():
    log = generate_log().with_columns(pl.when("p").then("y"))
    table = log.metrics.explain_change("y", "p", between="site", reference=0, among="q", **REWEIGHT)
    assert table.collect()["effect"].to_list() == [None] * 4


@pytest.mark.parametrize("empty_day_count", [1, 30])
def test_report_tolerates_only_a_few_strata_without_labels(empty_day_count):
    """Each day has 20 labelled alerts, and 60 other rows, of which 6 have a label."""
    index, row = pl.int_range(8_000), pl.int_range(8_000) % 80
    is_labelled = (row < 20) | ((row < 26) & (index // 80 >= empty_day_count))
    log = pl.select(day=index // 80, y=pl.when(is_labelled).then(row <= 20), p=row < 20)
    if empty_day_count == 30:
        with pytest.raises(polars_f1.InputError, match="cannot stand for all rows"):
            polars_f1.html_report(log, "y", "p", by="day", **REWEIGHT)
    else:
        page = polars_f1.html_report(log, "y", "p", by="day", **REWEIGHT)
        assert page.findings[0]["data"]["value"] == pytest.approx(70 / 80)

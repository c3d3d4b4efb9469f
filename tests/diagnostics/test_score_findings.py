"""The section on scores."""

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import (
    f1_score,
    fbeta_score,
    precision_recall_curve,
    recall_score,
    roc_auc_score,
)
from support.pages import extract_text, generate_spam_log, get_finding, list_kinds

from benchmarks.simulations.report_scenarios import generate_reviewed_alerts, generate_score_log
from polars_f1 import class_scores, html_report
from polars_f1.diagnostics import score_counts


@pytest.mark.parametrize("max_exact_rows", [100_000, 0])
def test_advised_threshold_gives_the_promised_values(max_exact_rows, monkeypatch):
    monkeypatch.setattr(score_counts, "MAX_EXACT_ROWS", max_exact_rows)
    log = generate_spam_log(20_000)
    page = html_report(log, "y", "s", threshold=0.5, pos_label="spam")
    advice, is_spam = get_finding(page, "better_threshold")["data"], log["y"] == "spam"
    is_flagged = log["s"] >= advice["threshold"]
    assert advice["f1"] == pytest.approx(f1_score(is_spam, is_flagged))
    assert advice["recall"] == pytest.approx(recall_score(is_spam, is_flagged))
    precision, recall, _ = precision_recall_curve(is_spam, log["s"])
    best = np.nanmax(2 * precision * recall / (precision + recall))
    assert advice["f1"] == pytest.approx(best, abs=0.001)
    text = extract_text(page, "scores")
    assert f"ROC AUC {roc_auc_score(is_spam, log['s']):.3f}" in text
    assert "Switch to" in text
    assert "Calibration" in text
    assert "True" not in extract_text(page)


def test_threshold_that_is_not_surely_worse_is_kept():
    page = html_report(generate_score_log(np.random.default_rng(0), 3_000), "y", "p", threshold=0.3)
    text = extract_text(page, "scores")
    assert list_kinds(page) == ["headline"]
    assert "Keep the threshold" in text
    assert "Find 80%" in text
    assert "Highest F1" not in text


def test_reviewed_alerts_get_no_operating_points():
    log = generate_reviewed_alerts(np.random.default_rng(0))
    pages = [
        html_report(log, "y", "p", threshold=0.5, missing_labels="drop"),
        html_report(log.filter(pl.col("p") >= 0.5), "y", "p", threshold=0.5),
    ]
    for page in pages:
        assert "better_threshold" not in list_kinds(page)
        assert "No threshold can be recommended" in extract_text(page, "scores")
        assert "Find 80%" not in page
    assert [list_kinds(page)[0] for page in pages] == ["biased_labels", "single_prediction"]


def test_advice_is_for_the_lead_metric():
    log = generate_score_log(np.random.default_rng(0))
    page = html_report(log, "y", "p", threshold=0.35, metric="fbeta", beta=4)
    advice = get_finding(page, "better_threshold")["data"]
    expected = fbeta_score(log["y"], log["p"] >= advice["threshold"], beta=4)
    assert (advice["threshold"] < 0.1, advice["value"]) == (True, pytest.approx(expected))
    page = html_report(log, "y", "p", threshold=0.05, metric="recall")
    assert list_kinds(page) == ["headline"]


def test_reversed_scores_get_no_threshold():
    page = html_report(generate_spam_log(2_000), "y", "s", threshold=0.5, pos_label="ham")
    assert "worse than guessing" in get_finding(page, "uninformative_scores")["text"]
    assert "better_threshold" not in list_kinds(page)
    assert "Keep the threshold" not in page


@pytest.mark.parametrize(
    ("dtype", "expected"),
    [(pl.Decimal(4, 2), 0.3), (pl.Float32, 0.3), (pl.Boolean, 1), (pl.Int8, 3)],
)
def test_scores_of_any_type(dtype, expected):
    scores = [0, 8, 0, 3] if dtype == pl.Int8 else [0.0, 0.8, 0.0, 0.3]
    log = pl.DataFrame({"y": [0, 1, 0, 1], "s": pl.Series(scores).cast(dtype), "n": 100})
    page = html_report(log, "y", "s", threshold=5, count="n")
    assert get_finding(page, "better_threshold")["data"]["threshold"] == expected


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize("form", ["mapping", "array", "logits"])
def test_scores_for_several_classes(form, weight):
    rng = np.random.default_rng(0)
    truth, weights = rng.integers(3, size=1_000), rng.random(1_000)
    logits = rng.normal(size=(1_000, 3)) + np.eye(3)[truth]
    probabilities = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    scores = np.log(probabilities) if form == "logits" else probabilities
    log = pl.DataFrame({"y": truth, "s": scores, "w": weights})
    mapping = {index: pl.col("s").arr.get(index) for index in range(3)}
    page = html_report(log, "y", mapping if form == "mapping" else class_scores("s"), weight=weight)
    sample_weight = weights if weight else None
    area = roc_auc_score(truth, probabilities, multi_class="ovr", sample_weight=sample_weight)
    accuracy = np.average(truth == logits.argmax(axis=1), weights=sample_weight)
    assert page.findings[0]["data"]["value"] == pytest.approx(accuracy)
    assert f"ROC AUC {area:.3f}" in extract_text(page, "scores")
    assert ("Calibration" in extract_text(page, "scores")) == (form != "logits")

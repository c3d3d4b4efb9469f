"""What scores say beyond the predicted labels: their ranking and their calibration."""

import polars as pl

from polars_f1.aggregation.weights import build_row_weights
from polars_f1.diagnostics.findings import Analysis, Finding, Row
from polars_f1.diagnostics.log_counts import TRUTH, LogCounts, read_estimate
from polars_f1.diagnostics.missing_values import find_label_bias
from polars_f1.diagnostics.score_counts import (
    HIGHEST_SCORE,
    SCORE,
    build_cluster_column,
    count_scores,
    get_approximation,
)
from polars_f1.diagnostics.thresholds import analyze_thresholds
from polars_f1.errors import InputError
from polars_f1.namespace import Metrics
from polars_f1.spec.frame import STORED_COLUMNS, Column, Target

# Scores whose ROC AUC is surely below this are reported as uninformative.
MIN_USEFUL_AREA = 0.6
BIN_COUNT, MAX_CLASSES = 10, 50
AREAS = ["roc_auc", "average_precision"]
support = pl.col("support")


def analyze_score(counts: LogCounts, scores: Column) -> Analysis:
    """For one score, which a threshold turns into the prediction."""
    score_counts = count_scores(counts, scores)
    table = score_counts.table
    if table[SCORE].count() == 0 or table[TRUTH].n_unique() < 2:
        return Analysis({"areas": None, "problem": None}, is_tested=False)
    metrics = Metrics(table)
    row = metrics.auc(
        TRUTH, SCORE, ci=counts.ci, cluster=counts.cluster, approximate=score_counts.approximate
    )
    data: Row = _describe_areas(row.collect().row(0, named=True)) | {
        "calibration": None,
        "classes": [],
    }
    if table.select((pl.min(SCORE) >= 0) & (pl.max(HIGHEST_SCORE) <= 1)).item():
        bins = metrics.calibration(
            TRUTH, SCORE, bins=BIN_COUNT, ci=counts.ci, cluster=counts.cluster
        )
        data["calibration"] = _describe_calibration(bins.collect())
    # A curve of the labelled rows says nothing of the rows that were not reviewed.
    data["has_biased_labels"] = find_label_bias(counts) is not None
    data["thresholds"], findings = None, _find_uninformative_scores(data)
    if not data["has_biased_labels"]:
        thresholds = analyze_thresholds(counts, table)
        data["thresholds"] = thresholds.data
        if not findings and (data["areas"]["roc_auc"]["low"] or 0) > 0.5:
            findings += thresholds.findings
    return Analysis(data, findings, is_tested=not data["has_biased_labels"])


def analyze_class_scores(counts: LogCounts, y_true: Target, y_score: Target) -> Analysis:
    """For a score for each class. The calibration pools the scores of all classes."""
    source = counts.source
    frame = source.frame
    if source.is_weighted or source.count:
        weights = zip(STORED_COLUMNS, build_row_weights(source).values(), strict=False)
        frame = frame.with_columns(**dict(weights))
    metrics = Metrics(frame)
    try:
        areas = metrics.auc(
            y_true,
            y_score,
            ci=counts.ci,
            cluster=build_cluster_column(counts),
            approximate=get_approximation(counts),
            missing_labels="drop",
        ).collect()
    except InputError as error:  # The predicted labels are valid, so the other sections stand.
        return Analysis({"areas": None, "problem": error.problem}, is_tested=False)
    classes = areas.filter(kind="class").sort("roc_auc", nulls_last=True, maintain_order=True)
    if counts.labels is not None:
        classes = classes.filter(pl.col("label").is_in(counts.labels.implode()))
    data = _describe_areas(areas.filter(kind="macro").row(0, named=True))
    data["classes"] = [
        {"label": row["label"], "support": row["support"], **_describe_areas(row)}
        for row in classes.head(MAX_CLASSES).rows(named=True)
    ]
    data |= {"class_count": len(classes), "thresholds": None, "calibration": None}
    data["has_biased_labels"] = find_label_bias(counts) is not None
    try:
        bins = metrics.calibration(y_true, y_score, bins=BIN_COUNT).collect()
    except InputError:  # The scores are not probabilities.
        pass
    else:
        data["calibration"] = _describe_calibration(_pool_classes(bins))
    return Analysis(data, _find_uninformative_scores(data))


def _describe_areas(row: Row) -> Row:
    return {
        "areas": {name: read_estimate(row, name) for name in AREAS},
        "area_error": max(row.get(f"{name}_error") or 0 for name in AREAS),
    }


def _pool_classes(bins: pl.DataFrame) -> pl.DataFrame:
    means = (pl.col("mean_score", "observed") * support).sum() / support.sum()
    return bins.group_by("bin_low").agg(means, support.sum()).sort("bin_low")


def _describe_calibration(bins: pl.DataFrame) -> Row | None:
    """The bins, and the one whose rows are furthest in all from their scores."""
    rows = [
        {"score": row["mean_score"], "support": row["support"], **read_estimate(row, "observed")}
        for row in bins.rows(named=True)
    ]
    if not rows:
        return None
    # Rounded, since the bins of two complementary scores tie.
    worst = max(rows, key=lambda row: round(abs(row["value"] - row["score"]) * row["support"], 6))
    return {"bins": rows, "worst_bin": worst}


def _find_uninformative_scores(data: Row) -> list[Finding]:
    area = data["areas"]["roc_auc"]
    is_uninformative = area["high"] is not None and area["high"] < MIN_USEFUL_AREA
    if not is_uninformative or data["has_biased_labels"]:
        return []
    return [Finding("uninformative_scores", {"metric": "roc_auc", **area})]

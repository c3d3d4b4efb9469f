"""The model against a baseline on the same rows: overall, by segment and by class."""

from collections.abc import Sequence

import polars as pl

from polars_f1.diagnostics.changes import Timeline
from polars_f1.diagnostics.findings import Analysis, Finding, Row
from polars_f1.diagnostics.log_counts import LogCounts, group_by_labels
from polars_f1.diagnostics.report_metrics import ReportMetric
from polars_f1.diagnostics.segments import SEGMENT, SegmentCounts
from polars_f1.diagnostics.significance import is_notable, is_significant
from polars_f1.diagnostics.time_analysis import describe_period
from polars_f1.namespace import Metrics

MAX_REGRESSED_SEGMENTS = 20
COMPARISON_COLUMNS = ["baseline", "candidate", "difference", "low", "high", "support"]


def analyze_baseline(
    counts: LogCounts, segments: SegmentCounts | None, timeline: Timeline | None
) -> Analysis:
    """After a lasting change, the comparison on the rows since then comes first."""
    baseline_summary = Metrics(counts.totals).summary(
        counts.truth, counts.baseline, metrics="accuracy", missing_labels="drop"
    )
    unpredicted_count = baseline_summary.collect()["unpredicted"].item()
    overall = _compare_overall(counts, counts.totals)
    comparisons: list[Row] = [{"period": None, "rows": overall}]
    if timeline and timeline.lasting_changes:
        rows = counts.sum_steps(timeline.current_steps)
        period = describe_period(timeline, timeline.current_steps)
        comparisons.insert(0, {"period": period, "rows": _compare_overall(counts, rows)})
    findings = [
        Finding(
            "baseline_difference",
            {**row, "period": comparison["period"], "baseline_unpredicted": unpredicted_count},
        )
        for comparison in comparisons
        for row in _select_differences(comparison["rows"])
    ]
    if segments is not None:
        findings += _find_segment_regressions(counts, segments, overall[0])
    if not counts.has_one_class and (classes := _find_class_regressions(counts)):
        findings.append(Finding("class_regression", {"classes": classes}))
    is_tested = any(row["low"] is not None for row in overall)
    data = {"comparisons": comparisons, "unpredicted": unpredicted_count}
    return Analysis(data, findings, is_tested)


def _compare_overall(counts: LogCounts, table: pl.DataFrame) -> list[Row]:
    results = {
        row["metric"]: row
        for group in group_by_labels(counts.metrics)
        for row in _compare_models(counts, table, group)
    }
    return [
        {
            "metric": metric.public_name,
            "title": metric.title,
            "is_worse": _is_worse(metric, results[metric.name]),
            "is_significant": is_significant(results[metric.name]["p_value"], len(results)),
            **_select_values(results[metric.name]),
        }
        for metric in counts.metrics
    ]


def _select_differences(rows: Sequence[Row]) -> list[Row]:
    """The first significant loss and gain: the model may be better in only some metrics."""
    significant = [row for row in rows if row["is_significant"]]
    losses = [row for row in significant if row["is_worse"]]
    gains = [row for row in significant if not row["is_worse"]]
    return losses[:1] + gains[:1]


def _compare_models(
    counts: LogCounts, table: pl.DataFrame, metrics: Sequence[ReportMetric], by: str | None = None
) -> list[Row]:
    comparison = Metrics(table).compare(
        counts.truth,
        counts.baseline,
        counts.prediction,
        metrics=[metric.name for metric in metrics],
        by=by,
        **counts.build_options(metrics[0].labels),
    )
    return comparison.collect().rows(named=True)


def _select_values(row: Row) -> Row:
    return {name: row[name] for name in COMPARISON_COLUMNS}


def _is_worse(metric: ReportMetric, row: Row) -> bool:
    difference = row["difference"] or 0
    return bool(difference < 0 if metric.is_higher_better else difference > 0)


def _select_regressions(metric: ReportMetric, rows: Sequence[Row]) -> list[Row]:
    """The rows that are notably worse under Holm's correction, largest loss first."""
    tested = sorted((row for row in rows if row["p_value"] is not None), key=lambda x: x["p_value"])
    regressions = []
    for index, row in enumerate(tested):
        # Only a loss is a finding, so the two-sided p-value is halved.
        if not is_significant(row["p_value"] / 2, len(tested) - index):
            break
        if _is_worse(metric, row):
            error_rates = map(metric.compute_error_rate, (row["baseline"], row["candidate"]))
            regressions += [row] if is_notable(*error_rates) else []
    return sorted(regressions, key=lambda row: -abs(row["difference"]) * row["support"])


def _find_segment_regressions(
    counts: LogCounts, segments: SegmentCounts, overall: Row
) -> list[Finding]:
    """If the model is worse overall, a segment must be worse by clearly more than that."""
    lead = counts.lead
    overall_loss = abs(overall["difference"]) if _is_worse(lead, overall) else 0
    findings = []
    for row in _select_regressions(lead, _compare_models(counts, segments.table, [lead], SEGMENT)):
        margin = row["high"] - row["low"]
        if not overall_loss or abs(row["difference"]) - margin > overall_loss:
            data = {"segment": [segments.conditions[row[SEGMENT]]], "metric": lead.public_name}
            findings.append(Finding("segment_regression", data | _select_values(row)))
    return findings[:MAX_REGRESSED_SEGMENTS]


def _find_class_regressions(counts: LogCounts) -> list[Row]:
    metric = ReportMetric("f1_each", counts.labels)
    return [
        {"label": counts.get_class_value(row["label"]), **_select_values(row)}
        for row in _select_regressions(metric, _compare_models(counts, counts.totals, [metric]))
    ]

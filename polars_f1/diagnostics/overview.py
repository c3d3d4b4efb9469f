"""The overall values, and the headline."""

import polars as pl

from polars_f1.diagnostics.changes import Timeline
from polars_f1.diagnostics.findings import Analysis, Finding, Row
from polars_f1.diagnostics.log_counts import LogCounts
from polars_f1.diagnostics.time_analysis import describe_period
from polars_f1.namespace import Metrics


def analyze_overall_quality(counts: LogCounts, timeline: Timeline | None) -> Analysis:
    """If the lead metric has changed, the headline is about the level that still holds."""
    overall = counts.estimate(counts.totals, counts.metrics)
    table, current, period = counts.totals, None, None
    if timeline and timeline.current_steps:
        table = counts.sum_steps(timeline.current_steps)
        current = counts.estimate(table, counts.metrics)
        period = describe_period(timeline, timeline.current_steps)
        period["shape"] = timeline.lasting_changes[-1].shape if timeline.lasting_changes else None
    headline = {
        "metric": counts.lead.public_name,
        **(current or overall)[0],
        "overall": overall[0]["value"],
        "period": period,
        "outcomes": None,
        "majority": None,
    }
    if counts.lead.name == "accuracy" and not counts.label_spec.is_multilabel:
        headline["majority"] = _find_better_majority_class(counts, table, headline["value"])
    if counts.focus is not None or counts.label_spec.is_multilabel:
        headline["outcomes"] = _count_outcomes(counts, table)
    data = {"overall": overall, "current": current, "period": period}
    return Analysis(data, [Finding("headline", headline)])


def _find_better_majority_class(
    counts: LogCounts, table: pl.DataFrame, accuracy: float
) -> Row | None:
    """The most frequent class, if always predicting it would be at least as accurate."""
    sizes = table.drop_nulls(counts.truth).group_by(counts.truth).agg(size=counts.weight.sum())
    label, size = sizes.sort("size", counts.truth).row(-1)
    proportion = size / sizes["size"].sum()
    if len(sizes) < 2 or proportion < accuracy:
        return None
    return {"label": counts.get_class_value(label), "proportion": proportion}


def _count_outcomes(counts: LogCounts, table: pl.DataFrame) -> Row:
    names = ["tp", "fp", "fn"]
    report = Metrics(table).report(
        counts.truth, counts.prediction, metrics=names, labels=counts.focus, missing_labels="drop"
    )
    return report.filter(kind="micro").select(names).collect().row(0, named=True)

"""Run every analysis that the input allows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import polars as pl

from polars_f1.diagnostics.baseline import analyze_baseline
from polars_f1.diagnostics.changes import Timeline, build_timeline, has_change_outside
from polars_f1.diagnostics.classes import analyze_classes
from polars_f1.diagnostics.error_tables import build_error_tables
from polars_f1.diagnostics.findings import Analysis, Finding, sort_findings
from polars_f1.diagnostics.keys import build_segment_mask
from polars_f1.diagnostics.log_counts import LogCounts
from polars_f1.diagnostics.missing_values import analyze_missing_values
from polars_f1.diagnostics.overview import analyze_overall_quality
from polars_f1.diagnostics.segment_drops import find_segment_drops
from polars_f1.diagnostics.segments import analyze_segments, stack_segments
from polars_f1.diagnostics.time_analysis import analyze_time
from polars_f1.namespace import Metrics

type ScoreAnalyzer = Callable[[LogCounts], Analysis]


@dataclass(frozen=True, eq=False)
class Diagnosis:
    counts: LogCounts
    sections: dict[str, Analysis]

    @property
    def findings(self) -> list[Finding]:
        return sort_findings([each for part in self.sections.values() for each in part.findings])


def diagnose_log(counts: LogCounts, analyze_scores: ScoreAnalyzer | None) -> Diagnosis:
    summary = Metrics(counts.totals).summary(
        counts.truth, counts.prediction, metrics="accuracy", missing_labels="drop"
    )
    overall = summary.collect().row(0, named=True)
    if overall["unlabelled"] == counts.row_count:
        quality = Analysis({}, [Finding("no_data", {"row_count": counts.row_count})], False)
        missing = analyze_missing_values(counts, None, overall)
        return Diagnosis(counts, {"quality": quality, "missing": Analysis(missing.data)})

    timeline = build_timeline(counts, counts.time_axis) if counts.time_axis else None
    segments = stack_segments(counts) if counts.keys else None
    error_tables = []
    if counts.keys and not counts.label_spec.is_multilabel:
        error_tables = build_error_tables(counts, timeline)
    segment_drops: list[Finding] = []
    if timeline:
        segment_drops, error_tables = find_segment_drops(counts, timeline.axis, error_tables)
        timeline = _remove_false_trend(counts, timeline, segment_drops)
    sections = {"quality": analyze_overall_quality(counts, timeline)}
    if timeline:
        sections["time"] = analyze_time(counts, timeline, segment_drops)
    if counts.baseline is not None:
        sections["baseline"] = analyze_baseline(counts, segments, timeline)
    if segments:
        value = sections["quality"].data["overall"][0]["value"]
        earlier_findings = Diagnosis(counts, sections).findings
        sections["segments"] = analyze_segments(
            counts, segments, error_tables, value, earlier_findings
        )
    sections["classes"] = analyze_classes(counts)
    if analyze_scores:
        sections["scores"] = analyze_scores(counts)
    sections["missing"] = analyze_missing_values(counts, timeline, overall)
    return Diagnosis(counts, sections)


def _remove_false_trend(
    counts: LogCounts, timeline: Timeline, segment_drops: Sequence[Finding]
) -> Timeline:
    """A sudden drop in a small segment is a faint shift overall, which noise may make a trend."""
    masks = [
        build_segment_mask(drop.data["segment"])
        for drop in segment_drops
        if not drop.data["is_gradual"]
    ]
    trends = [change for change in timeline.lasting_changes if change.shape == "trend"]
    if masks and trends and not has_change_outside(counts, trends[0], pl.any_horizontal(masks)):
        return build_timeline(counts, timeline.axis, allows_trend=False)
    return timeline

"""The findings about time, and the table of steps."""

from collections.abc import Sequence

from polars_f1.diagnostics.causes import find_cause
from polars_f1.diagnostics.changes import Change, Timeline
from polars_f1.diagnostics.findings import Analysis, Finding, Row
from polars_f1.diagnostics.keys import STEP
from polars_f1.diagnostics.log_counts import LogCounts, read_estimate

MAX_EXPLAINED_CHANGES = 4


def analyze_time(
    counts: LogCounts, timeline: Timeline, segment_drops: Sequence[Finding]
) -> Analysis:
    """The change that still holds comes first, then earlier ones, then the worst temporary ones."""
    axis, lead = timeline.axis, counts.lead
    temporary_changes = sorted(
        timeline.temporary_changes,
        key=lambda change: -abs(change.after - change.before) * len(change.after_steps),
    )
    findings = []
    for index, change in enumerate([*reversed(timeline.lasting_changes), *temporary_changes]):
        data = _describe_change(counts, timeline, change)
        is_explained = index < MAX_EXPLAINED_CHANGES and not counts.label_spec.is_multilabel
        data["cause"] = find_cause(counts, change) if is_explained else None
        kind = "earlier_change" if index else "current_change"
        findings.append(Finding("temporary_change" if change in temporary_changes else kind, data))
    steps = [
        {"time": axis.get_time(row[STEP]), "support": row["support"]}
        | read_estimate(row, lead.name)
        for row in timeline.steps.rows(named=True)
    ]
    data = {"steps": steps, "has_untimed_rows": counts.table[STEP].has_nulls()}
    return Analysis(data, [*findings, *segment_drops], timeline.is_tested or bool(findings))


def describe_period(timeline: Timeline, steps: Sequence[int]) -> Row:
    axis = timeline.axis
    return {"start": axis.get_time(steps[0]), "end": axis.get_time(steps[-1])}


def _describe_change(counts: LogCounts, timeline: Timeline, change: Change) -> Row:
    times = map(timeline.axis.get_time, change.after_steps if change.shape == "weekly" else [])
    return {
        "weekdays": sorted({time.isoweekday() for time in times}),
        "metric": counts.lead.public_name,
        "shape": change.shape,
        "is_worse": (change.after < change.before) == counts.lead.is_higher_better,
        **describe_period(timeline, [change.first_step, change.last_step]),
        "before": {"value": change.before, **describe_period(timeline, change.before_steps)},
        "after": {"value": change.after, **describe_period(timeline, change.after_steps)},
    }

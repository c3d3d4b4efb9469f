"""The results for each value of each key, and the findings about weak segments."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from polars_f1.diagnostics.error_tables import ErrorTable
from polars_f1.diagnostics.findings import Analysis, Finding, Row
from polars_f1.diagnostics.keys import Condition, list_key_subsets
from polars_f1.diagnostics.log_counts import (
    LogCounts,
    group_by_labels,
    read_estimate,
)
from polars_f1.diagnostics.significance import is_below_overall
from polars_f1.diagnostics.weak_segments import MAX_WEAK_SEGMENTS, MIN_SUPPORT, search_weak_segments
from polars_f1.spec.frame import STORED_COUNT

SEGMENT = "segment"
MAX_SHOWN_SEGMENTS, MAX_TESTED_SEGMENTS = 50, 1_000


@dataclass(frozen=True, eq=False)
class SegmentCounts:
    """The counts of each key's largest segments, stacked. `SEGMENT` indexes `conditions`."""

    table: pl.DataFrame
    conditions: list[Condition]
    segment_counts: dict[str, int]


def stack_segments(counts: LogCounts) -> SegmentCounts:
    # The search of single labels sees every segment by itself, so those need only what is shown.
    is_tested = counts.label_spec.is_multilabel or counts.baseline is not None
    limit = MAX_TESTED_SEGMENTS if is_tested else MAX_SHOWN_SEGMENTS
    parts, segment_counts = [], {}
    conditions: list[Condition] = []
    for key in counts.keys:
        table = counts.sum_by(key.column)
        sizes = table.group_by(key.column).agg(pl.sum(STORED_COUNT))
        largest = sizes.sort(STORED_COUNT, key.column, descending=[True, False]).head(limit)
        indexes = largest.select(key.column).with_row_index(SEGMENT, len(conditions))
        parts.append(table.join(indexes, on=key.column, nulls_equal=True).drop(key.column))
        conditions += [Condition(key, value) for value in largest[key.column]]
        segment_counts[key.column] = len(sizes)
    return SegmentCounts(pl.concat(parts), conditions, segment_counts)


def analyze_segments(
    counts: LogCounts,
    segments: SegmentCounts,
    error_tables: Sequence[ErrorTable],
    overall: float | None,
    earlier_findings: Sequence[Finding],
) -> Analysis:
    """`overall` is the lead metric's value. A segment in `earlier_findings` is not repeated."""
    lead = counts.lead
    metrics = next(group for group in group_by_labels(counts.metrics) if lead in group)
    metrics = metrics[: 3 if lead.is_of_one_class else 2]
    quality, size = lead.to_quality(pl.col(lead.name)), lead.compute_effective_size(counts.ci)
    overall_quality = None if overall is None else 1 - lead.compute_error_rate(overall)
    best_bound = pl.col(lead.name + ("_high" if lead.is_higher_better else "_low"))
    summary = (
        counts.summarize(segments.table, metrics, by=SEGMENT)
        .with_columns(is_weak=is_below_overall(quality, size, overall_quality))
        .sort(lead.to_quality(best_bound), quality, SEGMENT, nulls_last=True)
    )
    rows = [
        {
            "segment": [segments.conditions[row[SEGMENT]]],
            "estimates": [read_estimate(row, metric.name) for metric in metrics],
            "support": row["support"],
            "is_weak": row["is_weak"],
        }
        for row in summary.rows(named=True)
    ]
    if counts.label_spec.is_multilabel:
        weak_segments = [
            _describe_low_value(counts, row, overall) for row in rows if row["is_weak"]
        ]
        is_tested = summary.select(best_bound.count()).item() > 1
    else:
        weak_segments, is_tested = search_weak_segments(counts, error_tables)
    reported = [set(each.data["segment"]) for each in earlier_findings if "segment" in each.data]
    findings = [
        Finding("weak_segment", weak)
        for weak in weak_segments[:MAX_WEAK_SEGMENTS]
        if set(weak["segment"]) not in reported
    ]
    tables = [
        {
            "name": key.name,
            "rows": [row for row in rows if row["segment"][0].key == key][:MAX_SHOWN_SEGMENTS],
            "segment_count": segments.segment_counts[key.column],
        }
        for key in counts.keys
    ]
    paired_keys = {
        key for each in list_key_subsets(counts.keys, len(counts.table)) for key in each[1:]
    }
    data = {
        "metrics": metrics,
        "tables": tables,
        "paired_key_count": len(paired_keys) + 1,
        "min_support": MIN_SUPPORT,
        "has_weak_segments": bool(weak_segments or reported),
    }
    return Analysis(data, findings, is_tested)


def _describe_low_value(counts: LogCounts, row: Row, overall: float | None) -> Row:
    return {
        "segment": row["segment"],
        "metric": counts.lead.public_name,
        "value": row["estimates"][0]["value"],
        "overall": overall,
        "support": row["support"],
    }

"""The search for segments with more errors than comparable rows, for one label a row."""

from collections.abc import Sequence

import polars as pl

from polars_f1.diagnostics.error_tables import (
    IS_BASELINE_ERROR,
    IS_ERROR,
    STRATUM,
    ErrorTable,
    compute_error_rate,
)
from polars_f1.diagnostics.findings import Row
from polars_f1.diagnostics.keys import Condition, Segment, build_segment_mask, list_key_subsets
from polars_f1.diagnostics.log_counts import PREDICTION, TRUTH, LogCounts
from polars_f1.diagnostics.segment_history import find_recovery
from polars_f1.diagnostics.significance import MIN_ERROR_RATIO, is_significant
from polars_f1.methods.worst_slices import search_slices
from polars_f1.spec.frame import STORED_COUNT, InputFrame
from polars_f1.spec.labels import LabelSpec
from polars_f1.spec.slices import SliceSpec

MAX_WEAK_SEGMENTS, MIN_SUPPORT = 10, 5
# A very weak segment raises the expected error rate, and so hides others. Each further round
# searches the rows outside the segments found so far.
MAX_ROUNDS = 3


def search_weak_segments(
    counts: LogCounts, error_tables: Sequence[ErrorTable]
) -> tuple[list[Row], bool]:
    """The weak segments, most excess errors first, and whether any segment could be tested."""
    weak_segments, is_tested = [], False
    for error_table in error_tables:
        segments: list[Segment] = []
        remaining = error_table.table
        for _ in range(MAX_ROUNDS):
            if not _has_testable_segment(counts, remaining):
                break
            rows = _run_worst_slices(counts, remaining)
            is_tested |= all(row["p_value"] is not None for row in rows)
            found = [_read_segment(counts, row) for row in rows if _is_weak(row, len(error_tables))]
            if not found:
                break
            for segment in found:
                if not any(_is_edge_of(segment, other) for other in segments):
                    segments.append(segment)
            remaining = remaining.filter(~pl.any_horizontal(map(build_segment_mask, found)))
        weak_segments += [
            _describe_segment(counts, error_table, segment, remaining)
            for segment in segments[:MAX_WEAK_SEGMENTS]
        ]
    return sorted(weak_segments, key=lambda weak: -weak["excess_errors"]), is_tested


def _has_testable_segment(counts: LogCounts, table: pl.DataFrame) -> bool:
    sizes = (table.group_by(key.column).agg(pl.sum(STORED_COUNT)) for key in counts.keys)
    return any(len(each) > 1 and (each[STORED_COUNT] >= MIN_SUPPORT).any() for each in sizes)


def _run_worst_slices(counts: LogCounts, table: pl.DataFrame) -> list[Row]:
    source = InputFrame(table, cluster=counts.cluster, missing_labels="drop")
    label_spec = LabelSpec(source, {TRUTH: TRUTH, PREDICTION: PREDICTION})
    slices = SliceSpec(source, [key.search_key for key in counts.keys], "among", allows_ranges=True)
    names = dict(zip(counts.keys, slices.keys, strict=True))
    subsets = [
        tuple(names[key] for key in subset)
        for subset in list_key_subsets(counts.keys, len(counts.table))
    ]
    result = search_slices(
        source, label_spec, slices, subsets, "accuracy", 2, MIN_SUPPORT, MAX_WEAK_SEGMENTS
    )
    return result.collect().rows(named=True)


def _is_weak(row: Row, search_count: int) -> bool:
    has_more_errors = 1 - row["accuracy"] >= MIN_ERROR_RATIO * (1 - row["expected"])
    return has_more_errors and is_significant(row["p_value"], search_count)


def _read_segment(counts: LogCounts, row: Row) -> Segment:
    columns = row["sliced_by"].split(",")
    keys = [key for key in counts.keys if key.search_column in columns]
    return [Condition(key, row[key.search_column]) for key in keys]


def _is_edge_of(segment: Segment, other: Segment) -> bool:
    """Whether they differ only in ranges that touch. A search cannot find a range's exact edge."""
    return len(segment) == len(other) and all(
        first == second or first.touches(second)
        for first, second in zip(segment, other, strict=True)
    )


def _describe_segment(
    counts: LogCounts, error_table: ErrorTable, segment: Segment, other_rows: pl.DataFrame
) -> Row:
    rows = error_table.table.filter(build_segment_mask(segment))
    if other_rows.is_empty():
        other_rows = error_table.table
    weight = counts.weight
    rates = other_rows.group_by(STRATUM).agg(rate=(weight * pl.col(IS_ERROR)).sum() / weight.sum())
    rate = pl.col("rate").fill_null(compute_error_rate(counts, other_rows))
    expected_errors, support = (
        rows.join(rates, on=STRATUM, how="left")
        .select(e=(rate * weight).sum(), s=weight.sum())
        .row(0)
    )
    error_rate, expected_rate = compute_error_rate(counts, rows), expected_errors / support
    has_baseline, axis = counts.baseline is not None, counts.time_axis
    return {
        "segment": segment,
        "error_kind": error_table.kind,
        "error_rate": error_rate,
        "expected_error_rate": expected_rate,
        "excess_errors": error_rate * support - expected_errors,
        "baseline_error_rate": (
            compute_error_rate(counts, rows, IS_BASELINE_ERROR) if has_baseline else None
        ),
        "recovery": find_recovery(counts, axis, rows, expected_rate) if axis else None,
        "support": support,
    }

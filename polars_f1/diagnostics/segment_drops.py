"""The search for segments whose errors rose at some step, by more than those of other rows."""

from collections.abc import Sequence

import polars as pl

from polars_f1.diagnostics.changes import IS_AFTER
from polars_f1.diagnostics.error_tables import (
    IS_ERROR,
    STRATUM,
    ErrorTable,
    compute_design_effect,
    compute_error_rate,
)
from polars_f1.diagnostics.findings import Finding, Row
from polars_f1.diagnostics.keys import (
    STEP,
    Condition,
    Segment,
    SegmentKey,
    TimeAxis,
    build_segment_mask,
    list_key_subsets,
)
from polars_f1.diagnostics.log_counts import PREDICTION, TRUTH, LogCounts
from polars_f1.diagnostics.segment_history import is_gradual
from polars_f1.diagnostics.significance import (
    MIN_ERROR_RATIO,
    compute_critical_deviance,
    is_significant,
)
from polars_f1.inference.deviance import compute_deviance
from polars_f1.namespace import Metrics
from polars_f1.spec.frame import STORED_COUNT, STORED_WEIGHT_SQ

MAX_DROPS = 3
# The effective sample size that a segment needs on each side of a step.
MIN_SIZE = 10
SUMS = ["weight", "weight_sq", "errors", "expected"]


def find_segment_drops(
    counts: LogCounts, axis: TimeAxis, error_tables: Sequence[ErrorTable]
) -> tuple[list[Finding], list[ErrorTable]]:
    """The drops, and `error_tables` without their rows, which other searches must not repeat."""
    findings, remaining_tables = [], []
    for error_table in error_tables:
        table, remaining = error_table.table.drop_nulls(STEP), error_table.table
        for _ in range(MAX_DROPS):
            drop = _find_strongest_drop(counts, table, len(error_tables))
            if drop is None:
                break
            step = drop.pop(STEP)
            mask = build_segment_mask(drop["segment"])
            is_dropped = (mask & (pl.col(STEP) >= step)).fill_null(False)
            drop |= {
                "start": axis.get_time(step),
                "is_gradual": is_gradual(counts, table.filter(mask)),
                "error_kind": error_table.kind,
                "unpredicted_rate_before": _compute_unpredicted_rate(counts, mask & ~is_dropped),
                "unpredicted_rate": _compute_unpredicted_rate(counts, is_dropped),
            }
            findings.append(Finding("segment_drop", drop))
            table, remaining = table.filter(~mask), remaining.filter(~is_dropped)
        remaining_tables.append(ErrorTable(error_table.kind, remaining))
    return findings, remaining_tables


def _compute_unpredicted_rate(counts: LogCounts, mask: pl.Expr) -> float:
    rows = counts.table.filter(mask).drop_nulls(TRUTH)
    return compute_error_rate(counts, rows.with_columns(pl.col(PREDICTION).is_null()), PREDICTION)


def _extend_ranges(
    counts: LogCounts, later_rows: pl.DataFrame, segment: Segment, min_error_rate: float
) -> Segment:
    """Add each adjacent range in which `later_rows` have at least `min_error_rate`."""
    for index, condition in enumerate(segment):
        if condition.bounds is None:
            continue
        values = later_rows[condition.key.column].drop_nulls().unique().sort()
        for value in values:
            neighbor = Condition(condition.key, value)
            if not condition.is_adjacent_to(neighbor):
                continue
            before, after = segment[:index], segment[index + 1 :]
            rows = later_rows.filter(build_segment_mask([*before, neighbor, *after]))
            merged = condition.merge_range(neighbor)
            has_dropped = len(rows) and compute_error_rate(counts, rows) >= min_error_rate
            if has_dropped and merged.value is not None:
                return _extend_ranges(counts, later_rows, [*before, merged, *after], min_error_rate)
    return segment


def _find_strongest_drop(counts: LogCounts, table: pl.DataFrame, search_count: int) -> Row | None:
    weight, errors = counts.weight, counts.weight * pl.col(IS_ERROR)
    cells = table.with_columns(
        weight=weight.cast(pl.Float64),
        weight_sq=pl.col(STORED_WEIGHT_SQ if counts.source.is_weighted else STORED_COUNT),
        errors=errors,
        expected=weight * (errors.sum() / weight.sum()).over(STRATUM),
    )
    subsets = list_key_subsets(counts.keys, len(table))
    design_effect = compute_design_effect(counts, table)
    results = pl.collect_all([_scan_steps(cells.lazy(), each, design_effect) for each in subsets])
    candidates = [
        (result.row(0, named=True), subset)
        for result, subset in zip(results, subsets, strict=True)
        if not result.is_empty()
    ]
    if not candidates:
        return None
    test_count = search_count * sum(row["test_count"] for row, _ in candidates)
    # Of two segments with the same rows, the first has fewer keys.
    best, subset = max(candidates, key=lambda each: round(each[0]["deviance"], 6))
    if best["deviance"] < compute_critical_deviance(test_count):
        return None
    segment = _extend_ranges(
        counts,
        table.filter(pl.col(STEP) >= best[STEP]),
        [Condition(key, best[key.column]) for key in subset],
        min_error_rate=best["reference"] + (best["rate"] - best["reference"]) / 3,
    )
    rows = table.filter(build_segment_mask(segment))
    rows = rows.with_columns((pl.col(STEP) >= best[STEP]).alias(IS_AFTER))
    gaps = Metrics(rows).gaps(
        TRUTH,
        PREDICTION,
        between=IS_AFTER,
        reference=False,
        metrics="accuracy",
        cluster=counts.cluster,
    )
    gap = gaps.collect().row(0, named=True)
    if not is_significant(gap["p_value"], test_count):
        return None
    return {
        "segment": segment,
        STEP: best[STEP],
        "error_rate_before": 1 - gap["reference"],
        "error_rate": 1 - gap["value"],
        "support": gap["support"],
    }


def _scan_steps(
    cells: pl.LazyFrame, keys: Sequence[SegmentKey], design_effect: float
) -> pl.LazyFrame:
    """The segment of `keys` and the first step with the greatest deviance, and the test count."""
    columns = [key.column for key in keys]
    sums = pl.col(SUMS).cast(pl.Float64)
    steps = (
        cells.group_by(*columns, STEP)
        .agg(sums.sum())
        .sort(STEP)
        .with_columns(
            (sums.cum_sum() - sums).over(columns).name.suffix("_before"),
            sums.cum_sum(reverse=True).over(columns).name.suffix("_after"),
        )
    )
    size, rate, expected = {}, {}, {}
    for side in ("before", "after"):
        weight = pl.col(f"weight_{side}")
        own_size = (weight**2 / pl.col(f"weight_sq_{side}")).fill_nan(0)
        size[side] = pl.min_horizontal(own_size, weight / design_effect)
        rate[side] = (pl.col(f"errors_{side}") / weight).clip(0, 1)
        expected[side] = pl.col(f"expected_{side}") / weight
    # The rate after the step if the segment had only followed the other rows, by factor or by sum.
    reference = pl.max_horizontal(
        rate["before"],
        (rate["before"] * expected["after"] / expected["before"]).fill_nan(0),
        rate["before"] + expected["after"] - expected["before"],
    ).clip(0, 1)
    steps = steps.filter(size["before"] >= MIN_SIZE, size["after"] >= MIN_SIZE).select(
        *columns,
        STEP,
        size_before=size["before"],
        size=size["after"],
        reference=reference,
        rate=rate["after"],
        test_count=pl.len(),
    )
    size_before, size_after, reference, rate_after = map(
        pl.col, ("size_before", "size", "reference", "rate")
    )
    pooled = (size_before * reference + size_after * rate_after) / (size_before + size_after)
    deviance = compute_deviance(reference, size_before, pooled) + compute_deviance(
        rate_after, size_after, pooled
    )
    is_worse = rate_after > MIN_ERROR_RATIO * reference
    return steps.with_columns(
        deviance=pl.when(is_worse).then(deviance.fill_nan(0)).otherwise(0)
    ).top_k(1, by=["deviance", STEP, *columns])

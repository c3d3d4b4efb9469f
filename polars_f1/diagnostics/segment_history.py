"""The error rate of one segment over time."""

from itertools import pairwise

import polars as pl

from polars_f1.diagnostics.change_points import Point, TimeSeries, find_level_edges
from polars_f1.diagnostics.error_tables import IS_ERROR, compute_design_effect
from polars_f1.diagnostics.findings import Row
from polars_f1.diagnostics.keys import STEP, TimeAxis
from polars_f1.diagnostics.log_counts import LogCounts
from polars_f1.diagnostics.trends import fit_trend


def is_gradual(counts: LogCounts, rows: pl.DataFrame) -> bool:
    """Whether the errors in `rows` of an `ErrorTable` follow a trend, and not a shift."""
    series = _build_series(counts, rows)
    return fit_trend(series, find_level_edges(series)) is not None


def find_recovery(
    counts: LogCounts, axis: TimeAxis, rows: pl.DataFrame, expected_error_rate: float
) -> Row | None:
    """The worst period of `rows`, if their latest error rate is back near the expected one."""
    series = _build_series(counts, rows)
    if len(series) < 2:
        return None
    levels = list(pairwise(find_level_edges(series)))
    start, stop = max(levels, key=lambda level: series.compute_error_rate(*level))
    worst_rate, latest_rate = (
        series.compute_error_rate(*each) for each in ((start, stop), levels[-1])
    )
    if (
        latest_rate - expected_error_rate > (worst_rate - expected_error_rate) / 4
        or len(levels) < 2
    ):
        return None
    return {
        "start": axis.get_time(series.points[start].step),
        "end": axis.get_time(series.points[stop - 1].step),
        "error_rate": worst_rate,
        "latest_error_rate": latest_rate,
    }


def _build_series(counts: LogCounts, rows: pl.DataFrame) -> TimeSeries:
    weight, step = counts.weight.sum(), pl.col(STEP)
    steps = (
        rows.drop_nulls(STEP)
        .group_by(STEP)
        .agg(
            value=1 - (counts.weight * pl.col(IS_ERROR)).sum() / weight,
            size=weight / compute_design_effect(counts, rows),
        )
    )
    points = steps.sort(STEP).select(step, (step / (step.max() + 1)).alias("time"), "value", "size")
    return TimeSeries([Point(*row) for row in points.iter_rows()])

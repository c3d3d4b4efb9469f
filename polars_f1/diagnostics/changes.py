"""The lead metric over time, and its changes."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import polars as pl

from polars_f1.diagnostics.change_points import (
    Point,
    correct_for_dispersion,
    count_boundary_tests,
    count_excursion_tests,
    separate_excursions,
)
from polars_f1.diagnostics.findings import Row
from polars_f1.diagnostics.keys import STEP, TimeAxis
from polars_f1.diagnostics.log_counts import LogCounts
from polars_f1.diagnostics.significance import is_notable, is_significant
from polars_f1.diagnostics.trends import Ramp, fit_trend
from polars_f1.diagnostics.weekly_patterns import find_weekly_points
from polars_f1.namespace import Metrics
from polars_f1.spec.frame import STORED_COUNT

IS_AFTER, PERIOD = "is_after", "period"
# A trend is described by its first and last steps: the smallest of these parts that confirms it.
TREND_END_PROPORTIONS = (0.1, 0.2, 0.34)
TREND_PERIOD_COUNT = 10
step = pl.col(STEP)


@dataclass(frozen=True, eq=False)
class Change:
    """The lead metric is `before` in the steps `before_steps`, and `after` in `after_steps`.

    `shape` is "shift", "trend", "temporary" or "weekly". It spans `first_step` to `last_step`.
    """

    shape: str
    first_step: int
    last_step: int
    before_steps: list[int]
    after_steps: list[int]
    before: float
    after: float


@dataclass(frozen=True, eq=False)
class Timeline:
    """`steps` is the table of `summary` by `STEP`. The changes are ordered by time."""

    axis: TimeAxis
    steps: pl.DataFrame
    lasting_changes: list[Change]
    temporary_changes: list[Change]
    # The steps at the level that still holds, if there is any change.
    current_steps: list[int]
    is_tested: bool

    def build_period_index(self) -> pl.Expr:
        """An index that is constant over the steps in which the lead metric is."""
        edges: set[int] = set()
        for change in (*self.lasting_changes, *self.temporary_changes):
            edges |= {change.first_step, change.last_step + 1}
            if change.shape == "trend":
                stride = math.ceil((change.last_step - change.first_step) / TREND_PERIOD_COUNT)
                edges.update(range(change.first_step, change.last_step, stride))
        return pl.lit(pl.Series(sorted(edges), dtype=pl.Int32)).search_sorted(step, side="right")


def select_periods(
    table: pl.DataFrame, before: Sequence[int], after: Sequence[int]
) -> pl.DataFrame:
    """The rows of `table` in either list of steps, with `IS_AFTER`."""
    selected = table.filter(step.is_in([*before, *after]))
    return selected.with_columns(step.is_in(list(after)).alias(IS_AFTER))


def has_change_outside(counts: LogCounts, change: Change, mask: pl.Expr) -> bool:
    """Whether `change` is also significant among the rows outside `mask`."""
    periods = select_periods(counts.table.filter(~mask), change.before_steps, change.after_steps)
    has_both_periods = periods[IS_AFTER].n_unique() == 2
    return has_both_periods and is_significant(_compare_periods(counts, periods)["p_value"])


def _compare_periods(counts: LogCounts, periods: pl.DataFrame) -> Row:
    gaps = Metrics(counts.sum_by(IS_AFTER, table=periods)).gaps(
        counts.truth,
        counts.prediction,
        between=IS_AFTER,
        reference=False,
        metrics=counts.lead.name,
        **counts.build_options(counts.lead.labels),
    )
    return gaps.collect().row(0, named=True)


def build_timeline(counts: LogCounts, axis: TimeAxis, allows_trend: bool = True) -> Timeline:
    table = counts.sum_by(STEP).drop_nulls(STEP)
    steps = counts.summarize(table, [counts.lead], by=STEP)
    points = _list_points(counts, axis, table, steps)
    if len(points) < 2:
        return Timeline(axis, steps, [], [], [], is_tested=False)
    tester = _ChangeTester(counts, table, len(points))
    weekly_points = find_weekly_points(axis, points)
    usual_points = sorted(set(points) - set(weekly_points))
    excursions, series, edges = separate_excursions(correct_for_dispersion(usual_points))
    if weekly_points:
        excursions += separate_excursions(correct_for_dispersion(weekly_points))[0]
    temporary_changes = [
        change
        for inner, neighbors in sorted(excursions)
        if (change := tester.confirm("temporary", neighbors, inner))
    ]
    excluded_steps = {index for change in temporary_changes for index in change.after_steps}
    steady_steps = [point.step for point in points if point.step not in excluded_steps]
    if weekly_points and (change := tester.confirm("weekly", series.points, weekly_points)):
        temporary_changes.append(change)
    if allows_trend and (ramp := fit_trend(series, edges)):
        candidates = tester.iter_trend_candidates(series.points, ramp)
        lasting_changes = [trend] if (trend := next(filter(None, candidates), None)) else []
    else:
        levels = [series.points[start:stop] for start, stop in pairwise(edges)]
        shifts = [tester.confirm("shift", before, after) for before, after in pairwise(levels)]
        lasting_changes = [shift for shift in shifts if shift]
    current_steps = steady_steps if excluded_steps else []
    if lasting_changes:
        first_step = lasting_changes[-1].after_steps[0]
        current_steps = [index for index in steady_steps if index >= first_step]
    half = len(points) // 2
    is_tested = tester.compare(points[:half], points[half:])["p_value"] is not None
    return Timeline(axis, steps, lasting_changes, temporary_changes, current_steps, is_tested)


def _list_points(
    counts: LogCounts, axis: TimeAxis, table: pl.DataFrame, steps: pl.DataFrame
) -> list[Point]:
    lead, clock = counts.lead, axis.times.to_physical()
    times = (clock - clock[0]) / max(clock[-1] - clock[0], 1)
    row_counts = table.group_by(STEP).agg(pl.sum(STORED_COUNT))
    # A step with too few clusters has no interval. Its rows overstate its size, and gaps decides.
    size = lead.compute_effective_size(counts.ci).fill_null(
        pl.col(STORED_COUNT) - pl.col("unlabelled")
    )
    points = (
        steps.join(row_counts, on=STEP, maintain_order="left")
        .filter(pl.col(lead.name).is_not_nan())
        .select(
            step,
            time=pl.lit(times).gather(step),
            value=lead.to_quality(pl.col(lead.name)),
            size=size,
        )
        .filter(pl.col("size") > 0)
    )
    return [Point(*row) for row in points.iter_rows()]


@dataclass(frozen=True, eq=False)
class _ChangeTester:
    """Tests candidates with `gaps`, corrected for all that the search could have chosen."""

    counts: LogCounts
    table: pl.DataFrame
    step_count: int

    def compare(self, before: Sequence[Point], after: Sequence[Point]) -> Row:
        periods = select_periods(self.table, _list_steps(before), _list_steps(after))
        return _compare_periods(self.counts, periods)

    def confirm(
        self,
        shape: str,
        before: Sequence[Point],
        after: Sequence[Point],
        span: Sequence[Point] | None = None,
    ) -> Change | None:
        gap, span = self.compare(before, after), span or after
        count_tests = count_boundary_tests if shape in ("shift", "trend") else count_excursion_tests
        if not is_significant(gap["p_value"], count_tests(self.step_count)):
            return None
        values = gap["reference"], gap["value"]
        if not is_notable(*map(self.counts.lead.compute_error_rate, values)):
            return None
        steps = _list_steps(before), _list_steps(after)
        return Change(shape, span[0].step, span[-1].step, *steps, *values)

    def iter_trend_candidates(self, points: list[Point], ramp: Ramp) -> Iterator[Change | None]:
        span = points[ramp.first : ramp.last + 1]
        for proportion in TREND_END_PROPORTIONS:
            length = max(round(proportion * len(span)), 1)
            before, after = points[: ramp.first + length], points[ramp.last + 1 - length :]
            yield self.confirm("trend", before, after, span)
        yield self.confirm("trend", points[: len(points) // 2], points[len(points) // 2 :], span)


def _list_steps(points: Sequence[Point]) -> list[int]:
    return [point.step for point in points]

"""Find the days of the week on which a daily series is regularly worse."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import median

from polars_f1.diagnostics.change_points import Point, TimeSeries, count_excursion_tests
from polars_f1.diagnostics.keys import TimeAxis
from polars_f1.diagnostics.significance import compute_critical_deviance, is_notable

MIN_WEEKS, MAX_WEEKDAYS = 4, 3
# The proportion of the weeks in which those days must be worse than the others.
MIN_REGULARITY = 0.85


def find_weekly_points(axis: TimeAxis, points: Sequence[Point]) -> list[Point]:
    if axis.unit != "day":
        return []
    by_weekday: dict[int, list[Point]] = defaultdict(list)
    weeks: dict[tuple[int, int], list[Point]] = defaultdict(list)
    for point in points:
        year, week, weekday = axis.get_time(point.step).isocalendar()
        by_weekday[weekday].append(point)
        weeks[year, week].append(point)
    # Medians, so that one outage does not make its day of the week the worst.
    ranked = sorted(by_weekday.values(), key=lambda days: median(each.value for each in days))
    candidates = [
        {point for days in ranked[:weekday_count] for point in days}
        for weekday_count in range(1, MAX_WEEKDAYS + 1)
    ]
    gains = [_measure_pattern(list(weeks.values()), candidate) for candidate in candidates]
    if max(gains) < compute_critical_deviance(count_excursion_tests(len(points))):
        return []
    return sorted(candidates[gains.index(max(gains))])


def _measure_pattern(weeks: Sequence[Sequence[Point]], selected: set[Point]) -> float:
    """The deviance that `selected` explains within the weeks, at that of the median week."""
    gains = []
    for week in weeks:
        inside = [point for point in week if point in selected]
        series = TimeSeries([*inside, *(point for point in week if point not in selected)])
        if 0 < len(inside) < len(week):
            rates = (
                series.compute_error_rate(0, len(inside)),
                series.compute_error_rate(len(inside), len(week)),
            )
            is_worse = rates[0] > rates[1] and is_notable(*rates)
            gains.append(series.compute_gain(0, 0, len(inside), len(week)) if is_worse else 0)
    worse_count = sum(gain > 0 for gain in gains)
    if len(gains) < MIN_WEEKS or worse_count < MIN_REGULARITY * len(gains):
        return 0
    # A week's deviance is 1 on average without any pattern.
    return (median(gains) - 1) * len(gains)

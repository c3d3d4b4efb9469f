"""Decide whether a time series is a gradual trend, or a sequence of constant levels."""

from itertools import accumulate, combinations, pairwise
from typing import NamedTuple

from polars_f1.diagnostics.change_points import TimeSeries, compute_log_likelihood

# A ramp with fewer steps, or a smaller proportion of them, is hard to tell from a shift.
MIN_TREND_STEPS, MIN_TREND_PROPORTION = 5, 0.15
MAX_CANDIDATE_ENDS = 40
# The deviance that a model must explain for each fitted level, and for each fitted time.
LEVEL_PENALTY, TIME_PENALTY = 2, 7


class Ramp(NamedTuple):
    """Constant up to the point `first`, linear up to the point `last`, and constant after it."""

    first: int
    last: int
    start_value: float
    end_value: float


def fit_trend(series: TimeSeries, edges: list[int]) -> Ramp | None:
    """The best ramp, if it fits better than the levels between `edges`."""
    if len(edges) < 3 or len(series) < MIN_TREND_STEPS:
        return None
    boundary_count = len(edges) - 2
    level_cost = -2 * sum(
        compute_log_likelihood(*series.sum_range(*part)) for part in pairwise(edges)
    )
    level_cost += boundary_count * (LEVEL_PENALTY + TIME_PENALTY)
    ramp = _fit_ramp(series)
    ramp_cost = -2 * sum(
        compute_log_likelihood(
            point.value * point.size, point.size, _predict_value(series, ramp, index)
        )
        for index, point in enumerate(series.points)
    )
    ramp_cost += LEVEL_PENALTY + _compute_time_penalty(series, ramp)
    return ramp if ramp_cost < level_cost else None


def _compute_time_penalty(series: TimeSeries, ramp: Ramp) -> int:
    return TIME_PENALTY * ((ramp.first > 0) + (ramp.last < len(series) - 1))


def _predict_value(series: TimeSeries, ramp: Ramp, index: int) -> float:
    start, end = series.points[ramp.first].time, series.points[ramp.last].time
    position = min(max((series.points[index].time - start) / (end - start), 0), 1)
    return ramp.start_value + position * (ramp.end_value - ramp.start_value)


def _fit_ramp(series: TimeSeries) -> Ramp:
    """Weighted least squares on the position within the ramp, for a grid of its two ends."""
    points, point_count = series.points, len(series)
    time_sums = [0.0, *accumulate(each.size * each.time for each in points)]
    square_sums = [0.0, *accumulate(each.size * each.time**2 for each in points)]
    product_sums = [0.0, *accumulate(each.size * each.time * each.value for each in points)]
    total_successes, total_size = series.sum_range(0, point_count)
    mean = total_successes / total_size

    def fit_between(first: int, last: int) -> tuple[float, Ramp]:
        start, span = points[first].time, points[last].time - points[first].time
        successes, size = series.sum_range(first, last)
        later_successes, later_size = series.sum_range(last, point_count)
        times = time_sums[last] - time_sums[first]
        squares = square_sums[last] - square_sums[first]
        products = product_sums[last] - product_sums[first]
        positions = (times - start * size) / span + later_size
        squared_positions = (squares - 2 * start * times + start**2 * size) / span**2 + later_size
        covariance = (products - start * successes) / span + later_successes - positions * mean
        variance = max(squared_positions - positions**2 / total_size, 1e-12 * total_size)
        slope = covariance / variance
        intercept = mean - slope * positions / total_size
        ramp = Ramp(first, last, intercept, intercept + slope)
        gain = slope * covariance / (mean * (1 - mean))
        return gain - _compute_time_penalty(series, ramp), ramp

    stride = point_count // MAX_CANDIDATE_ENDS + 1
    ends = sorted({*range(0, point_count, stride), point_count - 1})
    fits = (
        fit_between(first, last)
        for first, last in combinations(ends, 2)
        if last - first + 1 >= max(MIN_TREND_STEPS, MIN_TREND_PROPORTION * point_count)
    )
    return max(fits)[1]

"""Fit levels, temporary excursions and a trend to a time series of proportions.

The result is a list of candidates, which `changes.py` confirms on the counts.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from statistics import median
from typing import NamedTuple

from polars_f1.diagnostics.significance import compute_critical_deviance, is_notable

MAX_BOUNDARIES, MAX_EXCURSION_PASSES = 40, 3
# An excursion is short if it has at most this proportion of the steps, or at most this many.
SHORT_PROPORTION, SHORT_STEP_COUNT = 0.1, 1
# Steps may differ by more than their sample sizes explain. Below this factor, that is noise.
MIN_DISPERSION, MIN_DISPERSION_STEPS, CHI_SQUARED_MEDIAN = 1.5, 10, 0.455


class Point(NamedTuple):
    """`value` is from 0, the worst, to 1. `size` is its effective sample size."""

    step: int
    time: float
    value: float
    size: float


class Excursion(NamedTuple):
    """Steps at another level, and those of the levels on each side."""

    points: list[Point]
    neighbors: list[Point]


class TimeSeries:
    def __init__(self, points: Sequence[Point]) -> None:
        self.points = list(points)
        self._sizes = [0.0, *accumulate(point.size for point in points)]
        self._successes = [0.0, *accumulate(point.size * point.value for point in points)]

    def __len__(self) -> int:
        return len(self.points)

    def sum_range(self, start: int, stop: int) -> tuple[float, float]:
        """The successes and the size of the points from `start` to before `stop`."""
        return (
            self._successes[stop] - self._successes[start],
            self._sizes[stop] - self._sizes[start],
        )

    def compute_error_rate(self, start: int, stop: int) -> float:
        successes, size = self.sum_range(start, stop)
        return 1 - successes / size

    def compute_gain(self, start: int, first: int, last: int, stop: int) -> float:
        """The deviance that a separate level from `first` to before `last` explains in a range."""
        successes, size = self.sum_range(start, stop)
        inner_successes, inner_size = self.sum_range(first, last)
        return 2 * (
            compute_log_likelihood(inner_successes, inner_size)
            + compute_log_likelihood(successes - inner_successes, size - inner_size)
            - compute_log_likelihood(successes, size)
        )


def compute_log_likelihood(successes: float, size: float, rate: float | None = None) -> float:
    """The binomial log likelihood at `rate`, by default the best one, up to a constant."""
    if size <= 0:
        return 0.0
    rate = min(max(successes / size if rate is None else rate, 1e-15), 1 - 1e-15)
    return successes * math.log(rate) + (size - successes) * math.log1p(-rate)


def count_boundary_tests(step_count: int) -> int:
    """Half of the false alarm rate goes to boundaries, and half to the many more excursions."""
    return 2 * step_count


def count_excursion_tests(step_count: int) -> int:
    return step_count**2


def correct_for_dispersion(points: Sequence[Point]) -> list[Point]:
    """Shrink the sizes if adjacent steps typically differ by more than sampling explains."""
    squared_differences = []
    for first, second in pairwise(points):
        rate = (first.value * first.size + second.value * second.size) / (first.size + second.size)
        variance = rate * (1 - rate) * (1 / first.size + 1 / second.size)
        squared_differences.append((first.value - second.value) ** 2 / max(variance, 1e-30))
    if len(points) < MIN_DISPERSION_STEPS:
        return list(points)
    dispersion = median(squared_differences) / CHI_SQUARED_MEDIAN
    if dispersion < MIN_DISPERSION:
        return list(points)
    return [point._replace(size=point.size / dispersion) for point in points]


def separate_excursions(points: Sequence[Point]) -> tuple[list[Excursion], TimeSeries, list[int]]:
    """The excursions, the series without them, and the edges of its levels, both ends included."""
    excursions: list[Excursion] = []
    series = TimeSeries(points)
    edges = find_level_edges(series)
    for _ in range(MAX_EXCURSION_PASSES):
        found = list(_iter_excursions(series, edges))
        if not found:
            break
        excursions += found
        removed = {point for excursion in found for point in excursion.points}
        series = TimeSeries([point for point in series.points if point not in removed])
        edges = find_level_edges(series)
    removed = {point for excursion in excursions for point in excursion.points}
    excursions = [
        Excursion(inner, [point for point in neighbors if point not in removed] or series.points)
        for inner, neighbors in excursions
    ]
    return excursions, series, edges


def find_level_edges(series: TimeSeries) -> list[int]:
    """Circular binary segmentation, best split first, and then backward elimination."""
    splits = {(0, len(series)): _find_best_split(series, 0, len(series))}
    while len(splits) <= MAX_BOUNDARIES:
        (start, stop), (margin, boundaries) = max(splits.items(), key=lambda item: item[1])
        if margin <= 0:
            break
        del splits[start, stop]
        for part in pairwise([start, *boundaries, stop]):
            splits[part] = _find_best_split(series, *part)
    return _prune_edges(series, [0, *sorted(stop for _, stop in splits)])


def _find_best_split(series: TimeSeries, start: int, stop: int) -> tuple[float, list[int]]:
    """The one or two best boundaries in a range, and their gain less its critical value."""
    if stop - start < 2:
        return 0.0, []
    boundary = _find_best_boundary(series, start, stop)
    critical_value = compute_critical_deviance(count_boundary_tests(len(series)))
    best = series.compute_gain(start, boundary, stop, stop) - critical_value, [boundary]
    if stop - start < 3:
        return best

    def compute_gain(first: int, last: int) -> float:
        return series.compute_gain(start, first, last, stop)

    first, last = max(_iter_inner_ranges(start, stop), key=lambda each: compute_gain(*each))
    first = max(range(start + 1, last), key=lambda index: compute_gain(index, last))
    last = max(range(first + 1, stop), key=lambda index: compute_gain(first, index))
    critical_value = compute_critical_deviance(count_excursion_tests(len(series)))
    return max(best, (compute_gain(first, last) - critical_value, [first, last]))


def _find_best_boundary(series: TimeSeries, start: int, stop: int) -> int:
    candidates = range(start + 1, stop)
    return max(candidates, key=lambda index: series.compute_gain(start, index, stop, stop))


def _iter_inner_ranges(start: int, stop: int) -> Iterator[tuple[int, int]]:
    """Overlapping ranges of every scale, whose number is linear in the number of steps."""
    length = 1
    while length <= stop - start - 2:
        for first in range(start + 1, stop - length, max(length // 3, 1)):
            yield first, first + length
        length = math.ceil(length * 1.5)


def _prune_edges(series: TimeSeries, edges: list[int]) -> list[int]:
    critical_value = compute_critical_deviance(count_boundary_tests(len(series)))
    while True:
        weak_edges = []
        for index in range(1, len(edges) - 1):
            start, stop = edges[index - 1], edges[index + 1]
            edges[index] = edge = _find_best_boundary(series, start, stop)
            gain = series.compute_gain(start, edge, stop, stop)
            rates = series.compute_error_rate(start, edge), series.compute_error_rate(edge, stop)
            if gain < critical_value or not is_notable(*rates):
                weak_edges.append((gain, index))
        if not weak_edges:
            return edges
        del edges[min(weak_edges)[1]]


def _iter_excursions(series: TimeSeries, edges: list[int]) -> Iterator[Excursion]:
    """The levels that are worse than both sides and either short or followed by a full recovery.

    A level that is better than both sides must be both, or its end is a lasting fall.
    """
    short_length = max(SHORT_PROPORTION * len(series), SHORT_STEP_COUNT)
    critical_value = compute_critical_deviance(count_boundary_tests(len(series)))
    for start, first, last, stop in zip(edges, edges[1:], edges[2:], edges[3:], strict=False):
        before, inner, after = (
            series.compute_error_rate(*part) for part in pairwise([start, first, last, stop])
        )
        neighbors = series.points[start:first] + series.points[last:stop]
        gain = TimeSeries(neighbors).compute_gain(0, 0, first - start, len(neighbors))
        has_returned = gain < critical_value or not is_notable(before, after)
        is_short = last - first <= short_length
        is_dip = inner > max(before, after) and (is_short or has_returned)
        is_spike = inner < min(before, after) and is_short and has_returned
        if is_dip or is_spike:
            yield Excursion(series.points[first:last], neighbors)

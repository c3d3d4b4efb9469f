"""The geometry of the charts. Coordinates are proportions of the width and of the height.

The templates draw them as percentages, so text keeps its size on any screen.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import date

from polars_f1.diagnostics.findings import Finding, Row
from polars_f1.render.html.filters import format_time

type Point = tuple[float, float]
MAX_DOTS, MAX_Y_TICKS = 120, 5
UNIT_TICKS = [(x, f"{x:g}") for x in (0, 0.25, 0.5, 0.75, 1)]


@dataclass
class Chart:
    """`x` is from 0 to 1, and `y` from `lowest` to `highest`. A style is a CSS class."""

    x_ticks: Sequence[tuple[float, str]]
    lowest: float = 0.0
    highest: float = 1.0
    tick_step: float = 0.25
    lines: list[tuple[str, list[Point]]] = field(default_factory=list)
    dots: list[tuple[str, Point]] = field(default_factory=list)

    @property
    def y_ticks(self) -> list[tuple[float, str]]:
        tick_count = round((self.highest - self.lowest) / self.tick_step) + 1
        values = [self.lowest + index * self.tick_step for index in range(tick_count)]
        return [(self._project((0, value))[1], f"{round(value, 12):.6g}") for value in values]

    def add_line(self, style: str, points: Iterable[Point]) -> None:
        self.lines.append((style, [self._project(point) for point in points]))

    def add_dot(self, style: str, point: Point) -> None:
        self.dots.append((style, self._project(point)))

    def _project(self, point: Point) -> Point:
        x, y = point
        return x, (self.highest - y) / (self.highest - self.lowest)


def build_time_chart(steps: Sequence[Row], findings: Sequence[Finding]) -> Chart | None:
    """The value of each step, its interval, and the levels on each side of each change."""
    defined = [step for step in steps if step["value"] is not None]
    if len(defined) < 2:
        return None
    first, last = steps[0]["time"], steps[-1]["time"]

    def get_position(time: date) -> float:
        return float((time - first) / (last - first))

    def list_points(name: str) -> list[Point]:
        points = []
        for step in defined:
            is_finite = step[name] is not None and math.isfinite(step[name])
            points.append((get_position(step["time"]), step[name if is_finite else "value"]))
        return points

    values, lows, highs = map(list_points, ("value", "low", "high"))
    ticks = [(0.0, format_time(first)), (1.0, format_time(last))]
    chart = Chart(ticks, *_choose_y_axis([y for _, y in (*lows, *highs)]))
    chart.add_line("band", [*lows, *reversed(highs)])
    chart.add_line("line", values)
    for point in values if len(values) <= MAX_DOTS else []:
        chart.add_dot("dot", point)
    for change in (finding.data for finding in findings if "shape" in finding.data):
        if change["shape"] == "weekly":
            continue
        before, after = change["before"], change["after"]
        levels = [after] if change["shape"] == "temporary" else [before, after]
        points = [
            (get_position(level[end]), level["value"])
            for level in levels
            for end in ("start", "end")
        ]
        chart.add_line("level", points)
    return chart


def build_precision_recall_chart(thresholds: Row) -> Chart:
    chart = Chart(UNIT_TICKS)
    chart.add_line("line", thresholds["curve"])
    for point in thresholds["points"]:
        chart.add_dot("ring", (point["recall"], point["precision"]))
    if (current := thresholds["current"])["precision"] is not None:
        chart.add_dot("current", (current["recall"], current["precision"]))
    return chart


def build_calibration_chart(bins: Sequence[Row]) -> Chart:
    chart = Chart(UNIT_TICKS)
    chart.add_line("level", [(0, 0), (1, 1)])
    for row in bins:
        if row["low"] is not None:
            chart.add_line("line", [(row["score"], row["low"]), (row["score"], row["high"])])
        chart.add_dot("marker", (row["score"], row["value"]))
    return chart


def _choose_y_axis(values: Sequence[float]) -> tuple[float, float, float]:
    """Round limits that contain `values`, and the step between ticks."""
    span = max(max(values) - min(values), 1e-4)
    magnitude = 10 ** math.floor(math.log10(span / (MAX_Y_TICKS - 1)))
    steps = [magnitude * factor for factor in (1, 2, 5, 10)]
    step = next(each for each in steps if span / each <= MAX_Y_TICKS)
    highest = math.ceil(round(max(values) / step, 6)) * step or step
    lowest = min(math.floor(round(min(values) / step, 6)) * step, highest - step)
    return lowest, highest, step

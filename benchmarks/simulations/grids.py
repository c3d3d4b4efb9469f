"""Run a simulation at each point of a parameter grid, and summarize the results in Markdown."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import polars as pl

from benchmarks.markdown import format_markdown_table


@dataclass(frozen=True)
class Column:
    """The result field `field`, multiplied by `scale` and shown with `decimals` decimals."""

    field: str
    header: str
    scale: float = 100
    decimals: int = 1


COVERAGE = Column("coverage", "Coverage, %")
WIDTH = Column("width", "Relative width", scale=1, decimals=2)
WITH_INTERVAL = Column("given", "With an interval, %", decimals=0)
REJECTED = Column("rejected", "Rejected, %")
FALSE_ALARMS = Column("alarm", "False alarms, %")
# The text of a Boolean axis in `Grid.design`, for False and for True.
BOOLEAN_TEXTS = {"weighted": ("unweighted", "weighted"), "uneven": ("equal sizes", "uneven sizes")}


class Grid:
    """Call `simulate(**point, runs=runs)` for each point in the Cartesian product of `axes`.

    `simulate` returns data for `pl.DataFrame`, or a float for the table's first column. `design` is
    a format string over the axes and the result's fields. Results with equal text share a row.
    """

    def __init__(self, design: str, simulate: Callable, runs: int, /, **axes):
        self.design, self.simulate, self.runs = design, simulate, runs
        self.points = [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]


@dataclass(frozen=True)
class Table:
    title: str
    columns: list[Column]
    grids: list[Grid]


def run_grid(grid, runs, default_field):
    """Return the result rows of `grid` for each design text."""
    results = defaultdict(list)
    for point in grid.points:
        result = grid.simulate(**point, runs=runs)
        frame = pl.DataFrame({default_field: result} if isinstance(result, float) else result)
        texts = {name: pair[point[name]] for name, pair in BOOLEAN_TEXTS.items() if name in point}
        for row in (frame.sort("metric") if "metric" in frame else frame).to_dicts():
            results[grid.design.format_map(point | row | texts)].append(row)
    return results


def format_range(column, rows):
    """Format the minimum and maximum of the non-null values of `column`, or "-" if it has none."""
    values = [row[column.field] for row in rows if row.get(column.field) is not None]
    if not values:
        return "-"
    low, high = (f"{end * column.scale:.{column.decimals}f}" for end in (min(values), max(values)))
    return low if low == high else f"{low} to {high}"


def build_table(table, runs=None):
    """Run the grids of `table` and return its Markdown. `runs` overrides their run counts."""
    rows = []
    for grid in table.grids:
        run_count = runs or grid.runs
        for design, results in run_grid(grid, run_count, table.columns[0].field).items():
            ranges = [format_range(column, results) for column in table.columns]
            rows.append([design, f"{run_count:,}", *ranges])
    header = [table.title, "Runs", *(column.header for column in table.columns)]
    return format_markdown_table(header, rows)

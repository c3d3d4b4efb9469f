"""The keys of a report: its time axis, and the keys whose values or ranges are segments."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import combinations
from math import comb

import polars as pl

from polars_f1.methods.worst_slices import MAX_INTEGER_VALUES
from polars_f1.spec.dtypes import is_text
from polars_f1.spec.durations import parse_duration
from polars_f1.spec.frame import STORED_COUNT, Column
from polars_f1.spec.numeric_ranges import (
    NumericRanges,
    bin_column,
    format_range,
    merge_bins,
    parse_range,
)
from polars_f1.spec.slices import truncate_to_step

# The index of a row's time on the `TimeAxis`. It is null if the time is.
STEP = "step"
MAX_STEPS = 10_000
# Beyond this many steps, times with fewer rows a step than this are timestamps, and are grouped.
MAX_SPARSE_STEPS, MIN_ROWS_PER_STEP = 120, 5
TIME_UNITS = {"1h": "hour", "1d": "day", "1w": "week", "1mo": "month", "1y": "year"}
UNIT_LENGTHS = {"hour": timedelta(hours=1), "day": timedelta(days=1), "week": timedelta(weeks=1)}
# A float with few values, such as a version, is a category and not a quantity.
MAX_FLOAT_CATEGORIES = 20
RANGE_COUNT = 10
# Each pair of keys takes a pass over the counts, so the pairs share this many cells.
PAIR_CELL_BUDGET, MIN_PAIRS, MAX_PAIRS = 10_000_000, 3, 45


@dataclass(frozen=True, eq=False)
class TimeAxis:
    """`times` ascend. `unit` is the length of a step, or None if the times show none."""

    name: str
    times: pl.Series
    unit: str | None
    is_grouped: bool

    def get_time(self, step: int) -> date:
        time: date = self.times[step]
        return time

    def count_steps(self, start: date, end: date) -> int:
        """The length of a period with both its ends. Days and hours without rows count too."""
        if self.unit in UNIT_LENGTHS:
            return round((end - start) / UNIT_LENGTHS[self.unit]) + 1
        return sum(start <= time <= end for time in self.times)


@dataclass(frozen=True)
class SegmentKey:
    """`column` holds the segments. For a number it holds ranges, and `bin_column` finer bins."""

    name: str
    column: str
    bin_column: str | None = None

    @property
    def search_key(self) -> str | NumericRanges:
        return NumericRanges(self.bin_column) if self.bin_column else self.column

    @property
    def search_column(self) -> str:
        return self.bin_column or self.column


@dataclass(frozen=True)
class Condition:
    """The rows whose key equals `value`, or for a number lies in the range that it spells."""

    key: SegmentKey
    value: str | int | bool | None

    @property
    def bounds(self) -> tuple[float | None, float | None] | None:
        is_range = self.key.bin_column is not None and self.value is not None
        return parse_range(str(self.value)) if is_range else None

    def is_adjacent_to(self, other: Condition) -> bool:
        """Whether both are ranges of one key, and one ends where the other starts."""
        if self.key != other.key or self.bounds is None or other.bounds is None:
            return False
        pairs = (self.bounds[0], other.bounds[1]), (self.bounds[1], other.bounds[0])
        return any(first is not None and first == second for first, second in pairs)

    def touches(self, other: Condition) -> bool:
        """Whether both are ranges of one key that overlap or are adjacent."""
        if self.key != other.key or self.bounds is None or other.bounds is None:
            return False
        pairs = (self.bounds[0], other.bounds[1]), (other.bounds[0], self.bounds[1])
        return all(lower is None or upper is None or lower <= upper for lower, upper in pairs)

    def merge_range(self, other: Condition) -> Condition:
        """The union with an adjacent range."""
        assert self.bounds is not None
        assert other.bounds is not None
        is_below = self.bounds[1] is not None and self.bounds[1] == other.bounds[0]
        bounds = (
            (self.bounds[0], other.bounds[1]) if is_below else (other.bounds[0], self.bounds[1])
        )
        lower, upper = (pl.lit(bound, pl.Float64) for bound in bounds)
        return Condition(self.key, pl.select(format_range(lower, upper)).item())

    def to_mask(self) -> pl.Expr:
        column = pl.col(self.key.search_column)
        if self.bounds is None:
            return column.is_null() if self.value is None else column.eq_missing(pl.lit(self.value))
        lower, upper = self.bounds
        is_above = column.is_not_null() if lower is None else column >= lower
        return (is_above if upper is None else is_above & (column < upper)).fill_null(False)


type Segment = Sequence[Condition]


def build_segment_mask(segment: Segment) -> pl.Expr:
    return pl.all_horizontal(condition.to_mask() for condition in segment)


def list_key_subsets(keys: Sequence[SegmentKey], cell_count: int) -> list[tuple[SegmentKey, ...]]:
    """Each key, and the pairs among as many of the first keys as the budget allows."""
    pair_count = min(MAX_PAIRS, max(MIN_PAIRS, PAIR_CELL_BUDGET // max(cell_count, 1)))
    paired_count = max(size for size in range(len(keys) + 1) if comb(size, 2) <= pair_count)
    return [*combinations(keys, 1), *combinations(keys[:paired_count], 2)]


def find_time_key(columns: Iterable[Column]) -> Column | None:
    return next((column for column in columns if column.dtype in (pl.Date, pl.Datetime)), None)


def index_time_steps(counts: pl.DataFrame, column: str, name: str) -> tuple[pl.DataFrame, TimeAxis]:
    """Replace `column` by `STEP`."""
    times, row_count, grouped_unit = counts[column], counts[STORED_COUNT].sum(), None
    for every, unit in TIME_UNITS.items():
        step_count = times.n_unique()
        is_sparse = step_count > MAX_SPARSE_STEPS and row_count < MIN_ROWS_PER_STEP * step_count
        if step_count <= MAX_STEPS and not (is_sparse and unit in ("hour", "day")):
            break
        truncated = truncate_to_step(pl.first(), times.dtype, parse_duration(every, "every"))
        times, grouped_unit = times.to_frame().select(truncated).to_series(), unit
    distinct_times = times.drop_nulls().unique().sort()
    axis = TimeAxis(name, distinct_times, _infer_time_unit(distinct_times), bool(grouped_unit))
    steps = (times.rank("dense").cast(pl.Int32) - 1).alias(STEP)
    return counts.drop(column).with_columns(steps), axis


def _infer_time_unit(times: pl.Series) -> str | None:
    if times.dtype == pl.Datetime and (times.dt.time() != times.dt.time().min()).any():
        return "hour" if (times.dt.minute() + times.dt.second() == 0).all() else None
    if len(times) < 2:
        return "day"
    if (times.dt.ordinal_day() == 1).all():
        return "year"
    if (times.dt.day() == 1).all():
        return "month"
    return "week" if (times.dt.weekday() == 1).all() else "day"


def prepare_segment_key(
    counts: pl.DataFrame, column: str, name: str
) -> tuple[pl.DataFrame, SegmentKey]:
    """Convert `column` to ranges if it is a quantity, and to text unless it is a plain value."""
    values = counts[column]
    dtype = values.dtype
    max_categories = MAX_INTEGER_VALUES if dtype.is_integer() else MAX_FLOAT_CATEGORIES
    if dtype.is_numeric() and values.n_unique() > max_categories:
        key = SegmentKey(name, column, f"{column}_bin")
        return _add_ranges(counts, key), key
    if dtype.is_nested() or dtype in (pl.Binary, pl.Duration):
        texts = [None if value is None else str(value) for value in values.to_list()]
        counts = counts.with_columns(pl.Series(column, texts, pl.String))
    elif dtype.is_integer():  # Narrow keys are grouped faster.
        counts = counts.with_columns(values.shrink_dtype())
    elif not (is_text(dtype) or dtype == pl.Boolean):
        counts = counts.with_columns(values.cast(pl.String))
    return counts, SegmentKey(name, column)


def _add_ranges(counts: pl.DataFrame, key: SegmentKey) -> pl.DataFrame:
    bins = pl.col(key.search_column)
    source = Column(key.search_column, pl.col(key.column), counts[key.column].dtype)
    counts = counts.with_columns(bin_column(source).expr).drop(key.column)
    sizes = counts.lazy().group_by(bins).agg(pl.sum(STORED_COUNT), slice=0).drop_nulls()
    merged = merge_bins(sizes, key.search_column, pl.col(STORED_COUNT), ["slice"], RANGE_COUNT)
    edges = merged.select(edge=bins.unique().sort()).collect()
    edge = pl.col("edge")
    lower = pl.when((edge > edge.min()) | (pl.len() == 1)).then(edge)
    ranges = edges.select(format_range(lower, edge.shift(-1))).to_series()
    index = pl.lit(edges["edge"]).search_sorted(bins, side="right").cast(pl.Int64) - 1
    text = pl.lit(ranges).gather(pl.when(bins.is_not_null()).then(index))
    return counts.with_columns(text.alias(key.column))

"""Dividing a join into key ranges, so that a task reads only the files that overlap its range.

The ranges are disjoint and cover all values of one key. Each source file lies in one range. A
joined file is read for every range that it overlaps, with a filter, so each of its rows is read
by exactly one task.
"""

from bisect import bisect_right
from collections.abc import Mapping
from typing import Any, NamedTuple

import polars as pl

from polars_f1._polars import collect_frame
from polars_f1.io.discovery import InputFile
from polars_f1.io.join.sides import JoinSide
from polars_f1.io.splits import InputSplit
from polars_f1.spec.frame import select_column

# A range grows until it has one source row for this many rows of the joined files that it reads.
# That keeps the total number of rows read linear in the input.
MAX_READ_AMPLIFICATION = 4


class KeyProfile(NamedTuple):
    """The rows of `bounds` are the minimum and the maximum of each key's physical values."""

    row_count: int
    bounds: pl.DataFrame
    keys_with_nulls: list[str]


class JoinSplit(NamedTuple):
    """The rows with `lower <= key < upper`. A bound of None is open."""

    left_files: list[InputFile]
    right_files: list[InputFile]
    # The number of rows in `right_files`, including those outside the range.
    right_row_count: int
    key: str | None = None
    lower: Any = None
    upper: Any = None
    # The files in `right_files` whose rows with a null key belong to this split.
    null_key_files: tuple[InputFile, ...] = ()

    @property
    def files(self) -> list[InputFile]:
        return [*self.left_files, *self.right_files]

    def filter_right_rows(self, rows: pl.LazyFrame, file: InputFile) -> pl.LazyFrame:
        if self.key is None or (self.lower is None and self.upper is None):
            return rows
        value = select_column(self.key)
        if rows.collect_schema()[self.key] != pl.String:  # A plain column allows pushdown.
            value = value.to_physical()
        conditions = []
        if self.lower is not None:
            conditions.append(value >= pl.lit(self.lower))
        if self.upper is not None:
            conditions.append(value < pl.lit(self.upper))
        is_in_range = pl.all_horizontal(conditions)
        return rows.filter(
            is_in_range | value.is_null() if file in self.null_key_files else is_in_range
        )


def profile_keys(side: JoinSide, split: InputSplit) -> KeyProfile:
    keys = [select_column(name).to_physical() for name in side.key_names]
    statistics = {
        "minimum": pl.struct(key.min() for key in keys),
        "maximum": pl.struct(key.max() for key in keys),
        "null_count": pl.struct(key.null_count() for key in keys),
    }
    with side.scan_file(split.files[0]) as rows:
        result = collect_frame(rows.select(row_count=pl.len(), **statistics))
    return KeyProfile(
        result["row_count"].item(),
        pl.concat([result["minimum"], result["maximum"]]).struct.unnest(),
        [name for name, null_count in result["null_count"].item().items() if null_count],
    )


def plan_key_ranges(
    keys: list[str], left: Mapping[InputFile, KeyProfile], right: Mapping[InputFile, KeyProfile]
) -> list[JoinSplit]:
    """Divide by the key that gives the most ranges."""
    return max((_plan_ranges_of_key(key, left, right) for key in keys), key=len)


def _plan_ranges_of_key(
    key: str, left: Mapping[InputFile, KeyProfile], right: Mapping[InputFile, KeyProfile]
) -> list[JoinSplit]:
    left_bounds = {file: profile.bounds[key].to_list() for file, profile in left.items()}
    right_bounds = {file: profile.bounds[key].to_list() for file, profile in right.items()}
    starts = _find_range_starts(left_bounds, right_bounds, left, right)

    def find_range(value: Any) -> int:
        return 0 if value is None else bisect_right(starts, value)

    left_files: list[list[InputFile]] = [[] for _ in range(len(starts) + 1)]
    right_files: list[list[InputFile]] = [[] for _ in left_files]
    null_key_files: list[list[InputFile]] = [[] for _ in left_files]
    for file, (minimum, _) in left_bounds.items():
        left_files[find_range(minimum)].append(file)
    for file, (minimum, maximum) in right_bounds.items():
        for index in range(find_range(minimum), find_range(maximum) + 1):
            right_files[index].append(file)
        if key in right[file].keys_with_nulls:
            null_key_files[find_range(minimum)].append(file)
    bounds = [None, *starts, None]
    return [
        JoinSplit(
            left_files[index],
            right_files[index],
            sum(right[file].row_count for file in right_files[index]),
            key,
            bounds[index],
            bounds[index + 1],
            tuple(null_key_files[index]),
        )
        for index in range(len(left_files))
    ]


def _find_range_starts(
    left_bounds: Mapping[InputFile, list[Any]],
    right_bounds: Mapping[InputFile, list[Any]],
    left: Mapping[InputFile, KeyProfile],
    right: Mapping[InputFile, KeyProfile],
) -> list[Any]:
    """The lower bounds of all ranges but the first, in one sweep over the source files."""
    intervals = sorted(
        (minimum, maximum, left[file].row_count)
        for file, (minimum, maximum) in left_bounds.items()
        if minimum is not None
    )
    counted = [(bounds, right[file].row_count) for file, bounds in right_bounds.items()]
    counted = [(bounds, row_count) for bounds, row_count in counted if bounds[0] is not None]
    # Both are stacks, with the smallest value last.
    openings = sorted(((bounds[0], row_count) for bounds, row_count in counted), reverse=True)
    closings = sorted(((bounds[1], row_count) for bounds, row_count in counted), reverse=True)
    starts = []
    highest_key = None
    left_row_count = spanning_row_count = 0
    for minimum, maximum, row_count in intervals:
        while openings and openings[-1][0] < minimum:
            spanning_row_count += openings.pop()[1]
        while closings and closings[-1][0] < minimum:
            spanning_row_count -= closings.pop()[1]
        # The joined files that span a boundary are read once more because of it.
        is_large_enough = left_row_count * MAX_READ_AMPLIFICATION >= spanning_row_count
        if highest_key is not None and minimum > highest_key and is_large_enough:
            starts.append(minimum)
            left_row_count = 0
        highest_key = maximum if highest_key is None else max(highest_key, maximum)
        left_row_count += row_count
    return starts

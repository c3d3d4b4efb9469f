"""The slices that `by` specifies, and their key columns in a result."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from itertools import combinations, product
from math import prod
from typing import NamedTuple

import polars as pl

from polars_f1.errors import ErrorHint, InputError
from polars_f1.spec.durations import NANOSECONDS_PER_DAY, NANOSECONDS_PER_UNIT, Duration
from polars_f1.spec.frame import Column, InputFrame, to_list, validate_unique_names
from polars_f1.spec.numeric_ranges import NumericRanges, bin_column
from polars_f1.spec.slice_keys import GroupingSets, TrailingWindow

MAX_EXPANSION_FACTOR = 1_000
# The key that holds the index of the grouping set.
LEVEL = "level"
# The key whose values are compared with one another.
GROUP = "group"


class GroupComparison(NamedTuple):
    """`reference` has length 1, or is None to compare each group with all the others."""

    reference: pl.Series | None
    # With several keys, the key `GROUP` is a struct of them.
    columns: list[Column]


class SliceSpec:
    """Inside a plan the keys are `key0`, `key1`, ..., to avoid collisions with user columns."""

    def __init__(
        self,
        source: InputFrame,
        by: object,
        role: str = "by",
        *,
        allows_ranges: bool = False,
        bins_floats: bool = False,
    ) -> None:
        self.role = role
        self.columns: dict[str, Column] = {}
        self.windows: dict[str, TrailingWindow] = {}
        # The keys that hold the bins of `numeric_ranges`, with their columns before binning.
        self.ranges: dict[str, Column] = {}
        clauses: list[tuple[list[str], bool]] = []  # (keys, is_cube) for each rollup or cube.
        for item in to_list(by):
            if isinstance(item, GroupingSets):
                keys = [key for argument in item.keys for key in to_list(argument)]
                columns = [column for key in keys for column in source.columns(key, role)]
                if not columns:
                    raise InputError("rollup and cube need at least one key.")
                clauses.append((self._add_keys(columns), item.is_cube))
            elif isinstance(item, TrailingWindow):
                time = source.column(item.time, "trailing")
                (key,) = self._add_keys([_build_time_step_column(time, item)])
                self.windows[key] = item
            elif isinstance(item, NumericRanges):
                if not allows_ranges:
                    raise InputError(
                        f"{role} takes no numeric_ranges here. It applies to among of worst_slices "
                        "and explain_change, and to by of counts and count_files.",
                        ErrorHint("For fixed bins, pass pl.col(...).cut([...])."),
                    )
                self._add_range_key(source.column(item.column, role))
            else:
                for column in source.columns(item, role):
                    if bins_floats and column.dtype.is_float():
                        self._add_range_key(column)
                    else:
                        self._add_keys([column])
        self._validate_expansion_factor(clauses)
        # For each grouping set, the keys that it aggregates over.
        self.levels = _list_rolled_up_keys(clauses) if clauses else []
        self.base_keys = list(self.columns)
        self.keys = [*self.base_keys, LEVEL] if clauses else self.base_keys
        self.needs_expansion = bool(clauses or self.windows)
        self.comparison: GroupComparison | None = None
        # The keys, excluding any cluster key.
        self.slice_keys = self.keys

    def with_comparison_groups(
        self, source: InputFrame, groups: object, reference: object
    ) -> SliceSpec:
        """These slices, each split into the groups that are to be compared."""
        columns = [each for spec in to_list(groups) for each in source.columns(spec, "between")]
        if not columns:
            raise InputError("between must name at least one key.")
        validate_unique_names(columns, [], "between")
        values = to_list(reference)
        if reference is not None and len(values) != len(columns):
            raise InputError(
                f"reference needs one value for each of the {len(columns)} keys of between, "
                f"not {reference!r}."
            )
        reference_fields = [_cast_reference(*pair) for pair in zip(values, columns, strict=False)]
        column, value = columns[0], reference_fields[0] if reference_fields else None
        if len(columns) > 1:
            fields = [each.expr.alias(each.name) for each in columns]
            dtype = pl.Struct({each.name: each.dtype for each in columns})
            name = ", ".join(each.name for each in columns)
            column = Column(name, pl.struct(fields), dtype, is_computed=True)
            value = pl.DataFrame(reference_fields).to_struct() if reference_fields else None
        result = self.with_key(GROUP, column)
        result.comparison = GroupComparison(value, columns)
        result.needs_expansion = True
        result.slice_keys = result.keys
        return result

    def with_key(self, key: str, column: Column | None) -> SliceSpec:
        """A copy with `key`, read from `column` or, if that is None, added during expansion."""
        result = copy(self)
        result.keys = [*self.keys, key]
        if column is None:
            result.slice_keys = [*self.slice_keys, key]
        else:
            result.columns, result.base_keys = {**self.columns, key: column}, [*self.base_keys, key]
        return result

    def sort_and_name(
        self, table: pl.LazyFrame, columns: Sequence[pl.Expr], order: Sequence[str] = ()
    ) -> pl.LazyFrame:
        """Sort `table` by slice and then by `order`, and apply `name_columns`."""
        if self.keys or order:
            table = table.sort(*self.sort_keys, *order, nulls_last=True)
        return self.name_columns(table, columns)

    @property
    def sort_keys(self) -> list[pl.Expr]:
        """The keys, with a struct split into its fields, since Polars sorts null fields first."""
        is_struct = self.comparison is not None and len(self.comparison.columns) > 1
        return [
            pl.col(key).struct.unnest() if key == GROUP and is_struct else pl.col(key)
            for key in self.keys
        ]

    def name_columns(self, table: pl.LazyFrame, columns: Sequence[pl.Expr]) -> pl.LazyFrame:
        """Select the keys under their original names, followed by `columns`."""
        if self.levels:
            columns = [self.build_sliced_by(self.levels), *columns]
        result_names = [column.meta.output_name() for column in columns]
        key_columns: list[Column] = []
        keys: list[pl.Expr] = []
        for key, column in self.columns.items():
            if key == GROUP and self.comparison and len(self.comparison.columns) > 1:
                key_columns += self.comparison.columns
                keys.append(pl.col(key).struct.unnest())
            else:
                key_columns.append(column)
                keys.append(pl.col(key).alias(column.name))
        validate_unique_names(key_columns, result_names, self.role)
        return table.select(*keys, *columns)

    def build_sliced_by(self, levels: Sequence[set[str]]) -> pl.Expr:
        key_names = {key: column.name for key, column in self.columns.items() if key != GROUP}
        names = [
            ",".join(name for key, name in key_names.items() if key not in rolled_up_keys)
            for rolled_up_keys in levels
        ]
        text = pl.col(LEVEL).replace_strict(
            range(len(names)), names, default=None, return_dtype=pl.String
        )
        return text.alias("sliced_by")

    def validate_plain_keys(self, why: str) -> None:
        if self.needs_expansion:
            raise InputError(f"{self.role} takes no rollup, cube or trailing here: {why}")

    def _add_keys(self, columns: Sequence[Column]) -> list[str]:
        keys = [f"key{len(self.columns) + index}" for index in range(len(columns))]
        self.columns.update(zip(keys, columns, strict=True))
        return keys

    def _add_range_key(self, number: Column) -> None:
        (key,) = self._add_keys([bin_column(number)])
        self.ranges[key] = number

    def _validate_expansion_factor(self, clauses: list[tuple[list[str], bool]]) -> None:
        set_count = prod(2 ** len(keys) if is_cube else len(keys) + 1 for keys, is_cube in clauses)
        step_count = prod(window.steps for window in self.windows.values())
        if (factor := set_count * step_count) > MAX_EXPANSION_FACTOR:
            raise InputError(
                f"by would count each row {factor:,} times ({set_count:,} grouping sets x "
                f"{step_count:,} window steps), and the limit is {MAX_EXPANSION_FACTOR:,}. "
                "Use fewer keys in the cube, a rollup, or a longer `every`."
            )


def _cast_reference(reference: object, column: Column) -> pl.Series:
    """`reference` as a series of one value, with the name and type of `column`."""
    try:
        value = pl.Series(column.name, [reference]).cast(column.dtype)
    except pl.exceptions.PolarsError, TypeError:
        value = pl.Series([None])
    if value[0] != reference:
        raise InputError(
            f"The reference {reference!r} occurs nowhere in {column.name!r}, "
            f"which is {column.dtype}. Pass a value of that type."
        )
    return value


def validate_time_column(time: Column) -> None:
    if time.dtype not in (pl.Date, pl.Datetime):
        raise InputError(
            f"column {time.name!r} is {time.dtype}, but time steps need a Date or a Datetime.",
            ErrorHint("Convert it, for instance with .str.to_datetime() or pl.from_epoch(...)."),
        )


def _build_time_step_column(time: Column, window: TrailingWindow) -> Column:
    validate_time_column(time)
    resolution = NANOSECONDS_PER_DAY
    if isinstance(time.dtype, pl.Datetime):
        resolution = NANOSECONDS_PER_UNIT[time.dtype.time_unit]
    if window.every.longest % resolution:
        raise InputError(
            f"trailing: column {time.name!r} is {time.dtype}, "
            f"which is too coarse for steps of {window.every.text!r}."
        )
    return replace(
        time, expr=truncate_to_step(time.expr, time.dtype, window.every), is_computed=True
    )


def truncate_to_step(time: pl.Expr, dtype: pl.DataType, every: Duration) -> pl.Expr:
    start = time.dt.truncate(every.text)
    time_zone = dtype.time_zone if isinstance(dtype, pl.Datetime) else None
    if time_zone in (None, "UTC") or every.longest % NANOSECONDS_PER_DAY:
        return start
    # A daylight saving transition can make midnight ambiguous. Use the earlier instant.
    return start.dt.replace_time_zone(time_zone, ambiguous="earliest")


def _list_rolled_up_keys(clauses: list[tuple[list[str], bool]]) -> list[set[str]]:
    def list_subsets(keys: list[str], is_cube: bool) -> list[Sequence[str]]:
        sizes = range(len(keys) + 1)
        if is_cube:
            return [subset for size in sizes for subset in combinations(keys[::-1], size)]
        return [keys[len(keys) - size :] for size in sizes]

    subsets_by_clause = [list_subsets(keys, is_cube) for keys, is_cube in clauses]
    return [set().union(*subsets) for subsets in product(*subsets_by_clause)]

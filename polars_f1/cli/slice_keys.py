"""The options that slice: plain keys, numeric ranges, grouping sets and time intervals."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from typing import NamedTuple

from polars_f1.cli.commands import CommandSpec
from polars_f1.cli.options import Arguments, list_column_names, select_by_role
from polars_f1.cli.parsers import split_commas
from polars_f1.errors import InputError
from polars_f1.io.discovery import InputFile, find_files
from polars_f1.io.read_spec import ReadSpec, TextOptions
from polars_f1.io.scanning import FILE_ERRORS, scan_split
from polars_f1.io.splits import InputSplit
from polars_f1.spec.durations import NANOSECONDS_PER_DAY, Duration, parse_duration
from polars_f1.spec.frame import IntoColumn, select_column
from polars_f1.spec.numeric_ranges import NumericRanges
from polars_f1.spec.slice_keys import cube, rollup, trailing


class SlicePlan(NamedTuple):
    # The keys to read, by their names in the table that is read.
    keys: Mapping[str, IntoColumn | NumericRanges]
    arguments: Arguments
    # Maps the name of the truncated time column to the name that the result shows.
    original_names: Mapping[str, str]


def split_key_lists(
    values: Arguments, files: Sequence[InputFile], text: TextOptions, computed: Collection[str]
) -> dict[str, list[str]]:
    """Split each key option at its commas, unless the whole text is the name of a column."""

    def split_keys(name: str) -> list[str]:
        if "," not in name or name in computed:
            return [name]
        first_files, file_name = [files[0]], name
        if values["join"]:
            first_files.append(find_files(values["join"])[0])
            file_name = name.removesuffix("_left").removesuffix("_right")
        candidates = {name, file_name}
        is_column = any(_has_column(f, each, text) for f in first_files for each in candidates)
        return [name] if is_column else split_commas([name])

    return {
        parameter: list(dict.fromkeys(key for name in names for key in split_keys(name)))
        for parameter, names in select_by_role(values, "key").items()
    }


def _has_column(file: InputFile, name: str, text: TextOptions) -> bool:
    spec = ReadSpec([file.path], [name, *split_commas([name])], text=text)
    try:
        with ExitStack() as copies:
            return name in scan_split(InputSplit([file]), spec, copies).frame.collect_schema()
    except FILE_ERRORS:
        return False  # The read itself reports a missing column or an unreadable file.


def plan_slices(command: CommandSpec, values: Arguments) -> SlicePlan:
    ranges = {name: NumericRanges(name) for name in values.get("ranges", ())}
    plan = _plan_exact_keys(command, {**values, "ranges": ()})
    if not (ranges and command.ranges_parameter):
        return plan
    parameter = command.ranges_parameter
    other_keys = plan.arguments.get(parameter, values[parameter])
    arguments = {**plan.arguments, parameter: [*other_keys, *ranges.values()]}
    return SlicePlan({**plan.keys, **ranges}, arguments, plan.original_names)


def validate_range_columns(values: Arguments, other_columns: Collection[str]) -> None:
    """A column of --ranges is replaced by its bins, so no other argument may need its values."""
    exact_arguments = [
        select_by_role({**values, "ranges": ()}, "key"),
        *(values.get(parameter) for parameter in ("time", "weight", "count")),
    ]
    exact_columns = {*other_columns, *list_column_names(exact_arguments)}
    for name in values.get("ranges", ()):
        if name in exact_columns:
            raise InputError(
                f"--ranges bins {name!r}, but another argument needs its exact values. Name it "
                "only in --ranges, or pass a copy from --column NAME=SQL."
            )


def _plan_exact_keys(command: CommandSpec, values: Arguments) -> SlicePlan:
    time, every, period = values["time"], values["every"], values.get("period")
    key_options = select_by_role(values, "key")
    is_time_compared = time in key_options.get("between", ())
    if is_time_compared:
        key_options["between"] = [name for name in key_options["between"] if name != time]
    keys: dict[str, IntoColumn] = {name: name for name in list_column_names(key_options)}
    by = list(values[command.slice_parameter])
    if values.get("rollup"):
        by.append(rollup(*values["rollup"]))
    if values.get("cube"):
        by.append(cube(*values["cube"]))
    if time is None:
        if every or period:
            raise InputError("--every and --period need --time, the column to truncate.")
        return SlicePlan(keys, {command.slice_parameter: by}, {})

    if time in keys:
        raise InputError(f"{time!r} is sliced by --time already. Name it only there.")
    every = every or "1d"
    window = trailing(time, every=every, period=period or every)
    _validate_stored_interval(time, window.every)
    # Stored counts keep the interval in this name, so that a later read can validate --every.
    name = f"{time}_{every}"
    keys = {name: select_column(time).dt.truncate(every).alias(name), **keys}
    if period:
        by.insert(0, window)
    elif not is_time_compared:
        by.insert(0, time)
    return SlicePlan(keys, {command.slice_parameter: by}, {name: time})


def _validate_stored_interval(time: str, requested: Duration) -> None:
    """Each `requested` interval must be a union of the intervals that the name `time` records."""
    try:
        stored = parse_duration(time.rpartition("_")[2], "stored")
    except InputError:
        return
    needs_whole_days = requested.is_in_months and not stored.is_in_months
    length = NANOSECONDS_PER_DAY if needs_whole_days else requested.length
    # Weeks begin on a Monday, and intervals of 7 days on a Thursday.
    has_other_origin = ("w" in stored.text) != ("w" in requested.text)
    is_misaligned = has_other_origin and NANOSECONDS_PER_DAY % stored.length
    if length % stored.length or stored.is_in_months > requested.is_in_months or is_misaligned:
        raise InputError(
            f"{time!r} holds intervals of {stored.text}, which do not make up "
            f"--every {requested.text}."
        )

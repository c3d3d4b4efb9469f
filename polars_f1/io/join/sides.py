"""Reading one side of a join: its columns under their joined names, parsed, with cast keys."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

import polars as pl

from polars_f1.errors import InputError, format_values
from polars_f1.io.discovery import InputFile
from polars_f1.io.formats.delimited import ROW_NUMBER
from polars_f1.io.join.keys import JoinKey, cast_key
from polars_f1.io.read_spec import ReadSpec
from polars_f1.io.scanning import attribute_errors_to
from polars_f1.io.splits import InputSplit
from polars_f1.io.tasks import read_split
from polars_f1.spec.frame import select_column

LEFT_SUFFIX, RIGHT_SUFFIX = "_left", "_right"
# The joined name of the column that `keep_last` names.
ORDER_COLUMN = "polars_f1 order"
PAIRING_KEY = JoinKey(ROW_NUMBER, pl.UInt64())


@dataclass(frozen=True)
class JoinSide:
    """How the files of one side are read.

    Attributes
    ----------
    columns
        Maps each joined name to the name in this side's files.
    parsers
        By joined name.
    empty_frame
        The columns of this side, for a key range in which it has no rows.
    """

    spec: ReadSpec
    columns: dict[str, str]
    parsers: dict[str, pl.Expr]
    keys: Sequence[JoinKey]
    empty_frame: pl.DataFrame

    @property
    def key_names(self) -> list[str]:
        return [key.name for key in self.keys]

    @contextmanager
    def scan_file(self, file: InputFile) -> Iterator[pl.LazyFrame]:
        """An error that is raised in the `with` block names `file`."""
        with ExitStack() as copies, attribute_errors_to(file, self.spec.text):
            rows = read_split(InputSplit([file]), self.spec, copies, keeps_row_numbers=True)
            names = [name for name in rows.frame.collect_schema() if name != ROW_NUMBER]
            for name in self.columns.values():
                # Spark omits a JSON field that is null in the whole file.
                is_required = name in self.spec.required_columns and (
                    file.format != "jsonl" or name in self.key_names
                )
                if is_required and name not in names:
                    raise InputError(
                        f"there is no column {name!r}. The columns are {format_values(names)}."
                    )
            frame = self.select_columns(rows.frame, rows.untyped)
            for key in self.keys:
                frame = cast_key(frame, key)
            yield frame

    def select_columns(self, frame: pl.LazyFrame, untyped: Sequence[str]) -> pl.LazyFrame:
        """Rename and parse the columns of one file, of which those in `untyped` are text."""
        if ROW_NUMBER in self.columns:
            frame = add_row_numbers(frame)
        schema = frame.collect_schema()
        frame = frame.with_columns(
            (select_column(source) if source in schema else pl.lit(None)).alias(name)
            for name, source in self.columns.items()
        )
        parsers = [self.parsers[name] for name, source in self.columns.items() if source in untyped]
        return frame.with_columns(parsers).select(map(select_column, self.columns))


def add_row_numbers(frame: pl.LazyFrame) -> pl.LazyFrame:
    """A text file has its own, in which a blank line counts, so that later lines stay paired."""
    return frame if ROW_NUMBER in frame.collect_schema() else frame.with_row_index(ROW_NUMBER)


def build_side_spec(spec: ReadSpec, suffix: str, extra_columns: Sequence[str]) -> ReadSpec:
    """The spec for reading one side, in whose files the names do not have `suffix`."""

    def add_unsuffixed(names: Sequence[str]) -> list[str]:
        return list(dict.fromkeys([*names, *(name.removesuffix(suffix) for name in names)]))

    return replace(
        spec,
        scores=add_unsuffixed(spec.scores),
        times=add_unsuffixed(spec.times),
        entities=add_unsuffixed(spec.entities),
        extra_columns=[*add_unsuffixed(spec.required_columns), *extra_columns],
    )


def assign_columns(
    spec: ReadSpec, keys: Sequence[str], left_names: Sequence[str], right_names: Sequence[str]
) -> tuple[dict[str, str], dict[str, str]]:
    """For each side, a mapping from the joined names that `spec` reads to the names in files."""
    for side, names in (("source", left_names), ("joined", right_names)):
        for key in keys:
            if key not in names:
                raise InputError(
                    f"The {side} files have no key {key!r} to join on. "
                    f"Their columns are {format_values(names)}."
                )
    shared = [name for name in left_names if name in right_names and name not in keys]
    joined_names = list(spec.required_columns)
    if spec.pretyped_columns is None:
        joined_names += [name for name in (*left_names, *right_names) if name not in shared]
        joined_names += [name + suffix for name in shared for suffix in (LEFT_SUFFIX, RIGHT_SUFFIX)]
    left = {key: key for key in keys}
    right = dict(left)
    for name in joined_names:
        if name in shared:
            raise InputError(
                f"Both sides of the join have a column {name!r}. "
                f"Use {name + LEFT_SUFFIX!r} or {name + RIGHT_SUFFIX!r}."
            )
        if name in left_names:
            left[name] = name
        elif name in right_names:
            right[name] = name
        elif name.removesuffix(LEFT_SUFFIX) in left_names:
            left[name] = name.removesuffix(LEFT_SUFFIX)
        elif name.removesuffix(RIGHT_SUFFIX) in right_names:
            right[name] = name.removesuffix(RIGHT_SUFFIX)
        elif spec.pretyped_columns is not None:
            raise InputError(
                f"Neither side of the join has a column {name!r}. The columns are "
                f"{format_values(left_names)} and {format_values(right_names)}."
            )
    return left, right

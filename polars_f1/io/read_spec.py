"""The arguments of a read: sources, columns, transforms, join, text options, cache and executor."""

import codecs
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import polars as pl

from polars_f1.aggregation.score_sums import ScoreSumSpec
from polars_f1.errors import InputError, build_option_hint, format_values
from polars_f1.spec.binning import STORED_SCORE_BITS, quantize_stored_score
from polars_f1.spec.frame import IntoColumn, select_column
from polars_f1.spec.numeric_ranges import NumericRanges
from polars_f1.spec.slice_keys import GroupingSets, TrailingWindow

type Location = str | os.PathLike[str]
type Progress = Callable[[int, int], object]
type JoinType = Literal["left", "full"]
type Prepare = Callable[[pl.LazyFrame], pl.LazyFrame]
type Case = Literal["fold", "keep"] | None
type Decimal = Literal[".", ","] | None
type Quoting = Literal["standard", "spark", "none"] | None
CHOICES = {
    "case": ("fold", "keep"),
    "decimal": (".", ","),
    "quoting": ("standard", "spark", "none"),
}


@dataclass(frozen=True)
class TextOptions:
    separator: str | None = None
    encoding: str = "utf-8"
    has_header: bool = True
    quoting: Quoting = None
    null_values: tuple[str, ...] = ()
    case: Case = None
    decimal: Decimal = None
    date_format: str | None = None

    def __post_init__(self) -> None:
        if self.separator is not None and len(self.separator.encode()) != 1:
            raise InputError(f"separator must be one ASCII character, not {self.separator!r}.")
        for name, choices in CHOICES.items():
            if (value := getattr(self, name)) not in (None, *choices):
                raise InputError(f"{name} must be one of {format_values(choices)}, not {value!r}.")
        try:
            "text".encode(self.encoding)
        except LookupError:
            raise InputError(f"encoding {self.encoding!r} is unknown. Try 'cp1252'.") from None

    @property
    def is_utf8(self) -> bool:
        return codecs.lookup(self.encoding).name in ("utf-8", "utf-8-sig")


@dataclass(frozen=True)
class JoinSpec:
    """Other files to take columns from, by the keys `on` or, without any, line by line."""

    sources: Sequence[Location]
    on: Sequence[str] = ()
    join_type: JoinType = "left"
    keep_last: str | None = None

    def __post_init__(self) -> None:
        if self.join_type not in ("left", "full"):
            raise InputError(f"join_type must be 'left' or 'full', not {self.join_type!r}.")
        if not all(isinstance(name, str) for name in self.on) or not isinstance(
            self.keep_last, str | None
        ):
            raise InputError("on and keep_last take column names.")
        if self.keep_last and not self.on:
            raise InputError(
                "keep_last chooses among rows with equal keys.",
                build_option_hint("on", "Name the key with {}."),
            )


def list_locations(source: Location | Iterable[Location]) -> list[Location]:
    return [source] if isinstance(source, str | os.PathLike) else list(source)


def list_root_names(columns: Iterable[IntoColumn]) -> list[str]:
    """The distinct names of the columns that `columns` read, in order."""
    names: list[str] = []
    for column in columns:
        names += [column] if isinstance(column, str) else column.meta.root_names()
    return list(dict.fromkeys(names))


def build_join_spec(
    sources: Location | Iterable[Location] | None,
    on: str | Sequence[str] | None,
    join_type: JoinType | None,
    keep_last: str | None,
) -> JoinSpec | None:
    locations = [] if sources is None else list_locations(sources)
    keys = [on] if isinstance(on, str) else list(dict.fromkeys(on or ()))
    if locations:
        return JoinSpec(locations, keys, join_type or "left", keep_last)
    given = {"on": keys, "join_type": join_type not in (None, "left"), "keep_last": keep_last}
    for name, value in given.items():
        if value:
            hint = build_option_hint("join", "Name the files with {}.")
            raise InputError(f"{name} applies only to a join.", hint)
    return None


@dataclass(frozen=True, eq=False)
class ReadSpec:
    """What to read and to count. The rows are joined, computed on, filtered, then prepared.

    Attributes
    ----------
    input_format
        The format of `sources`, if their suffixes do not give it.
    computed_columns
        Each may read the ones before it, and `where` may read them all.
    prepare_reads
        The columns that `prepare` reads. With None, it may read any.
    score_bits
        The significant bits to which the floats among `binned_columns` are rounded, last of all.
    score_sums
        The scores to sum in each cell, instead of counting each distinct value.
    labels, scores, times, entities
        The names of the columns that must hold those. With `labels`, the first is the truth.
    extra_columns
        Further file columns to read and to parse, which are not counted.
    retyped_columns
        Text columns to parse even in a format that has types, as `times` are.
    """

    sources: Sequence[Location]
    columns: Sequence[IntoColumn]
    by: Sequence[IntoColumn | NumericRanges] = ()
    weight: IntoColumn | None = None
    count: IntoColumn | None = None
    text: TextOptions = field(default_factory=TextOptions)
    input_format: str | None = None
    join: JoinSpec | None = None
    computed_columns: Mapping[str, pl.Expr] = field(default_factory=dict)
    where: Sequence[pl.Expr] = ()
    prepare: Prepare | None = None
    prepare_reads: Sequence[str] | None = None
    score_bits: int | None = None
    score_sums: ScoreSumSpec | None = None
    labels: Sequence[str] = ()
    scores: Sequence[str] = ()
    times: Sequence[str] = ()
    entities: Sequence[str] = ()
    extra_columns: Sequence[str] = ()
    retyped_columns: Sequence[str] = ()
    cache: Location | None = None
    executor: Executor | None = None
    progress: Progress | None = None

    def __post_init__(self) -> None:
        if not self.columns:
            raise InputError("count_files needs the columns to count, such as 'y' and 'y_hat'.")
        for column in self.counted_columns:
            if isinstance(column, GroupingSets | TrailingWindow):
                raise InputError("Count by plain keys, and ask for totals and windows afterwards.")
            if not isinstance(column, str | pl.Expr):
                raise InputError(f"{column!r} is not a column name or an expression.")

    def for_worker(self) -> ReadSpec:
        """Without the fields that cannot be pickled, and that a task does not read."""
        return replace(self, executor=None, progress=None, sources=())

    @property
    def weight_columns(self) -> list[IntoColumn]:
        return [column for column in (self.weight, self.count) if column is not None]

    @property
    def key_columns(self) -> list[IntoColumn]:
        """The column that each key of `by` reads."""
        return [key.column if isinstance(key, NumericRanges) else key for key in self.by]

    @property
    def range_columns(self) -> list[IntoColumn]:
        return [key.column for key in self.by if isinstance(key, NumericRanges)]

    @property
    def counted_columns(self) -> list[IntoColumn]:
        return [*self.key_columns, *self.columns, *self.weight_columns]

    @property
    def has_transform(self) -> bool:
        return bool(self.computed_columns or self.where or self.prepare or self.score_bits)

    def transform_rows(self, rows: pl.LazyFrame) -> pl.LazyFrame:
        for name, value in self.computed_columns.items():
            rows = rows.with_columns(value.alias(name))
        if self.where:
            rows = rows.filter(self.where)
        if self.prepare:
            rows = self.prepare(rows)
        return rows if self.score_bits is None else self._bin_scores(rows, self.score_bits)

    @cached_property
    def binned_columns(self) -> list[str]:
        """The columns that `score_bits` applies to. Keys, weights and expressions stay exact."""
        if self.score_bits is None:
            return []
        expressions = [column for column in self.columns if not isinstance(column, str)]
        exact_names = list_root_names(
            [*self.key_columns, *self.weight_columns, *self.labels, *expressions]
        )
        names = self.scores or [column for column in self.columns if isinstance(column, str)]
        return [name for name in dict.fromkeys(names) if name not in exact_names]

    def _bin_scores(self, rows: pl.LazyFrame, bits: int) -> pl.LazyFrame:
        schema = rows.collect_schema()
        if STORED_SCORE_BITS in schema:  # Stored counts keep their bins.
            return rows
        # Float16 has few values already, and log loss needs its dtype.
        names = [
            name for name in self.binned_columns if schema.get(name) in (pl.Float32, pl.Float64)
        ]
        return rows.with_columns(
            *(quantize_stored_score(select_column(name), bits).alias(name) for name in names),
            pl.lit(bits, pl.Int64).alias(STORED_SCORE_BITS),
        )

    @cached_property
    def transform_inputs(self) -> list[str]:
        """The file columns that `transform_rows` is known to read."""
        names: list[str] = []
        computed: set[str] = set()
        for name, value in self.computed_columns.items():
            names += [root for root in value.meta.root_names() if root not in computed]
            computed.add(name)
        names += self._list_file_columns([*self.where, *(self.prepare_reads or ())])
        names += self._list_file_columns(self.binned_columns)
        return list(dict.fromkeys(names))

    @cached_property
    def numeric_columns(self) -> list[str]:
        """The file columns that must hold numbers."""
        columns = [*self.scores, *self.weight_columns, *self.range_columns]
        return self._list_file_columns([column for column in columns if isinstance(column, str)])

    @cached_property
    def label_columns(self) -> list[str]:
        """The file columns that are counted unchanged, and may be compared as labels."""
        names = self._list_file_columns(
            [column for column in self.columns if isinstance(column, str)]
        )
        return [name for name in names if name not in self.numeric_columns]

    @cached_property
    def required_columns(self) -> list[str]:
        """All the file columns that the spec names."""
        counted = self._list_file_columns(self.counted_columns)
        keys = self.join.on if self.join else ()
        return list(dict.fromkeys([*counted, *self.transform_inputs, *keys, *self.extra_columns]))

    @property
    def parsed_columns(self) -> list[str]:
        """The text columns that are parsed in every format."""
        return list(dict.fromkeys([*self.times, *self.retyped_columns]))

    @cached_property
    def pretyped_columns(self) -> list[str] | None:
        """The columns that need their types before they are counted, or None if any may."""
        expressions = [column for column in self.counted_columns if not isinstance(column, str)]
        is_opaque = self.prepare is not None and self.prepare_reads is None
        transforms = [*self.computed_columns.values(), *self.where]
        if is_opaque or any(
            each.meta.has_multiple_outputs() for each in (*expressions, *transforms)
        ):
            return None
        names = [
            *self._list_file_columns([*expressions, *self.weight_columns, *self.range_columns]),
            *self.transform_inputs,
            *self._list_file_columns(self.score_sums.score_names if self.score_sums else ()),
        ]
        if set(names) & set(self.label_columns):  # Labels are typed together.
            names += self.label_columns
        return list(dict.fromkeys(names))

    def accepts_date_format(self, name: str) -> bool:
        """A format such as %s matches any number, so labels, scores and weights are excluded."""
        if self.join and name in (*self.join.on, self.join.keep_last):
            return True
        return (
            name in self.times
            if self.times
            else name not in (*self.label_columns, *self.numeric_columns)
        )

    def is_key(self, name: str) -> bool:
        keys = [column for column in self.by if isinstance(column, str)]
        return name in keys or (self.join is not None and name in self.join.on)

    def _list_file_columns(self, columns: Sequence[IntoColumn]) -> list[str]:
        return [name for name in list_root_names(columns) if name not in self.computed_columns]

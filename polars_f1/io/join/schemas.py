"""Inferring the columns, parsers and key dtypes of both sides of a join from their files."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import polars as pl

from polars_f1.errors import InputError, build_option_hint, format_values
from polars_f1.io.discovery import InputFile
from polars_f1.io.fingerprints import compute_digest
from polars_f1.io.formats.delimited import ROW_NUMBER
from polars_f1.io.job import Job
from polars_f1.io.join.keys import JoinKey, resolve_key
from polars_f1.io.join.sides import (
    LEFT_SUFFIX,
    ORDER_COLUMN,
    PAIRING_KEY,
    RIGHT_SUFFIX,
    JoinSide,
    assign_columns,
    build_side_spec,
)
from polars_f1.io.read_spec import JoinSpec, ReadSpec
from polars_f1.io.schema_inference import InferredSchema, infer_split_schemas
from polars_f1.io.splits import InputSplit
from polars_f1.io.text_types.parsers import build_parsers
from polars_f1.io.text_types.patterns import ValuePatterns, clean_text, merge_value_patterns
from polars_f1.spec.dtypes import is_text
from polars_f1.spec.frame import STORED_COLUMNS, STORED_COUNT


@dataclass(frozen=True)
class SideSchemas:
    """The inferred schemas of the files of one side, without the empty files that Spark writes."""

    spec: ReadSpec
    inferred_schemas: dict[InputFile, InferredSchema]

    @property
    def files(self) -> list[InputFile]:
        return list(self.inferred_schemas)

    @property
    def names(self) -> list[str]:
        names = (
            name
            for inferred in self.inferred_schemas.values()
            for name in inferred.schema_frame.columns
        )
        return list(dict.fromkeys(names))

    @property
    def distinct_schemas(self) -> list[InferredSchema]:
        """One schema for each combination of dtypes and a set of untyped columns."""
        inferred_schemas = self.inferred_schemas.values()
        distinct = {
            repr((each.schema_frame.schema, list(each.patterns))): each for each in inferred_schemas
        }
        return list(distinct.values())

    def get_patterns(self, columns: dict[str, str]) -> dict[str, ValuePatterns]:
        """The patterns of the untyped `columns`, by joined name."""
        patterns = merge_value_patterns(
            inferred.patterns for inferred in self.inferred_schemas.values()
        )
        return {name: patterns[source] for name, source in columns.items() if source in patterns}

    def has_typed_text(self, name: str) -> list[bool]:
        """For each distinct schema with the column, whether it is text that is not parsed."""
        return [
            is_text(inferred.schema_frame.schema[name]) and name not in inferred.patterns
            for inferred in self.distinct_schemas
            if name in inferred.schema_frame
        ]


def infer_join_schemas(
    job: Job, join: JoinSpec, left_files: list[InputFile], right_files: list[InputFile]
) -> tuple[SideSchemas, SideSchemas]:
    order_columns = [join.keep_last] if join.keep_last else []
    left_spec = build_side_spec(job.spec, LEFT_SUFFIX, [])
    right_spec = build_side_spec(job.spec, RIGHT_SUFFIX, order_columns)
    right_spec = replace(right_spec, retyped_columns=order_columns)
    left = _infer_side_schemas(job, "left", left_spec, left_files, {})
    right = _infer_side_schemas(job, "right", right_spec, right_files, {})
    # Typed text is compared as it is only with other typed text. Otherwise it is parsed.
    retyped_keys = [
        key for key in join.on if len({*left.has_typed_text(key), *right.has_typed_text(key)}) > 1
    ]
    if not retyped_keys:
        return left, right
    left_spec = replace(left_spec, retyped_columns=retyped_keys)
    right_spec = replace(right_spec, retyped_columns=[*retyped_keys, *order_columns])
    return (
        _infer_side_schemas(job, "left keys", left_spec, left.files, _get_csv_schemas(left)),
        _infer_side_schemas(job, "right keys", right_spec, right.files, _get_csv_schemas(right)),
    )


def build_sides(
    spec: ReadSpec, join: JoinSpec, left: SideSchemas, right: SideSchemas
) -> tuple[JoinSide, JoinSide]:
    left_columns, right_columns = assign_columns(spec, join.on, left.names, right.names)
    left_columns |= {name: name for name in left.names if name in STORED_COLUMNS}
    if STORED_COUNT in left.names and (not join.on or join.join_type == "full"):
        raise InputError("Stored counts have no single rows, so they need a left join by keys.")
    if not join.on:
        left_columns[ROW_NUMBER] = right_columns[ROW_NUMBER] = ROW_NUMBER
    left_patterns, right_patterns = (
        left.get_patterns(left_columns),
        right.get_patterns(right_columns),
    )
    patterns = merge_value_patterns([left_patterns, right_patterns])
    inferred_schemas = [*left.inferred_schemas.values(), *right.inferred_schemas.values()]
    has_semicolons = any(inferred.has_semicolons for inferred in inferred_schemas)
    has_typed_text_labels = any(
        name in spec.label_columns and any(side.has_typed_text(source))
        for side, columns in ((left, left_columns), (right, right_columns))
        for name, source in columns.items()
    )
    is_stored = STORED_COUNT in left.names
    parsers = build_parsers(patterns, spec, has_semicolons, is_stored, has_typed_text_labels)
    if join.keep_last:
        if join.keep_last not in right.names:
            raise InputError(
                f"The joined files have no column {join.keep_last!r} for keep_last. "
                f"Their columns are {format_values(right.names)}."
            )
        right_columns[ORDER_COLUMN] = join.keep_last
        parsers |= _build_order_parser(right, join.keep_last, has_semicolons)

    sides = [
        JoinSide(left.spec, left_columns, parsers, (), pl.DataFrame()),
        JoinSide(right.spec, right_columns, parsers, (), pl.DataFrame()),
    ]
    left_frames, right_frames = (
        [
            side.select_columns(inferred.schema_frame.lazy(), list(inferred.patterns))
            for inferred in each.distinct_schemas
        ]
        for side, each in zip(sides, (left, right), strict=True)
    )
    schemas = [frame.collect_schema() for frame in (*left_frames, *right_frames)]
    keys = []
    for name in join.on:
        text_example = patterns.get(name, {}).get("text")
        dtypes = [schema[name] for schema in schemas]
        key = resolve_key(name, dtypes, text_example, spec.text.case == "fold")
        if key.dtype == pl.String and not spec.text.null_values:
            _reject_ambiguous_key(name, left_patterns.get(name, {}), right_patterns.get(name, {}))
        has_only_numbers = [
            "text" not in side_patterns.get(name, {})
            and not any(side.has_typed_text(name))
            and all(
                each.schema_frame.schema.get(name) != pl.Binary for each in side.distinct_schemas
            )
            for side, side_patterns in ((left, left_patterns), (right, right_patterns))
        ]
        keys.append(key._replace(strips_zeros=key.dtype == pl.String and any(has_only_numbers)))
    keys = keys or [PAIRING_KEY]
    return (
        replace(sides[0], keys=keys, empty_frame=_build_empty_frame(left_frames, keys)),
        replace(sides[1], keys=keys, empty_frame=_build_empty_frame(right_frames, keys)),
    )


def _infer_side_schemas(
    job: Job,
    stage: str,
    spec: ReadSpec,
    files: list[InputFile],
    known: dict[InputFile, InferredSchema],
) -> SideSchemas:
    """Infer each file's schema separately. `known` files are not read again."""
    cache = job.open_cache(InferredSchema, stage, lambda _: compute_digest(spec.retyped_columns))
    splits = [InputSplit([file]) for file in files if file not in known]
    results = job.runner.run_on_splits(partial(_infer_file_schema, spec), splits, cache)
    inferred_schemas = known | {split.files[0]: inferred for split, inferred in results}
    inferred_schemas = {
        file: inferred_schemas[file] for file in files if inferred_schemas[file].schema_frame.width
    }
    if not inferred_schemas:
        raise InputError(f"{files[0].path}: the file is empty.")
    return SideSchemas(spec, inferred_schemas)


def _infer_file_schema(spec: ReadSpec, split: InputSplit) -> InferredSchema:
    names = None if spec.pretyped_columns is None else spec.required_columns
    inferred_schemas = infer_split_schemas(split, spec, names)
    return inferred_schemas[0] if inferred_schemas else InferredSchema(pl.DataFrame(), {}, False)


def _get_csv_schemas(side: SideSchemas) -> dict[InputFile, InferredSchema]:
    return {
        file: inferred for file, inferred in side.inferred_schemas.items() if file.format == "csv"
    }


def _build_order_parser(right: SideSchemas, name: str, has_semicolons: bool) -> dict[str, pl.Expr]:
    patterns = right.get_patterns({name: name})
    if not patterns:
        return {}
    if patterns[name].get("text", "").isdecimal():  # Zero-padded, or nanoseconds since the epoch.
        return {ORDER_COLUMN: clean_text(name).cast(pl.Int128).alias(ORDER_COLUMN)}
    parser = build_parsers(patterns, right.spec, has_semicolons, False)[name]
    if pl.LazyFrame(schema={name: pl.String}).select(parser).collect_schema()[name] == pl.String:
        raise InputError(
            f"keep_last needs numbers or times, but column {name!r} holds "
            f"{format_values(sorted(set(patterns[name].values())))}.",
            build_option_hint("date_format", "If these are times, give their format with {}."),
        )
    return {ORDER_COLUMN: parser.alias(ORDER_COLUMN)}


def _reject_ambiguous_key(name: str, left: ValuePatterns, right: ValuePatterns) -> None:
    if "marker" in left and "marker" in right:
        raise InputError(
            f"The join key {name!r} holds {right['marker']!r} on both sides, which may be a key or "
            "a missing value.",
            build_option_hint("null_values", "Name it with {} if it is missing, or pass ''."),
        )


def _build_empty_frame(frames: Sequence[pl.LazyFrame], keys: Sequence[JoinKey]) -> pl.DataFrame:
    """Each column has its first dtype in `frames` that is not Null."""
    schema: dict[str, pl.DataType] = {}
    for frame in frames:
        for name, dtype in frame.collect_schema().items():
            if schema.get(name, pl.Null) == pl.Null:
                schema[name] = dtype
    return pl.DataFrame(schema=schema | {key.name: key.dtype for key in keys})

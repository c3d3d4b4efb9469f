"""JSON Lines, or one JSON array of objects. Values keep the types that the file gives them."""

import json
import math
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from glob import escape
from typing import Any

import polars as pl

from polars_f1.errors import InputError
from polars_f1.io.discovery import InputFile
from polars_f1.io.formats.dialect import match_name_case
from polars_f1.io.formats.text_source import (
    LINE,
    EmptyFile,
    TextSource,
    create_temporary_file,
    rewind_file,
    scan_lines,
)
from polars_f1.io.read_spec import ReadSpec
from polars_f1.spec.frame import STORED_COLUMNS, select_column

# Python writes NaN and Infinity, which are not JSON and which Polars cannot parse. An infinity is
# rewritten as this finite sentinel, and restored after the scan.
INFINITY_SENTINEL = math.nextafter(sys.float_info.max, 0)
CONSTANTS = {"NaN": None, "Infinity": INFINITY_SENTINEL, "-Infinity": -INFINITY_SENTINEL}
DECODER = json.JSONDecoder(parse_constant=CONSTANTS.get)


def scan_json_lines(
    source: TextSource, file: InputFile, spec: ReadSpec, copies: ExitStack
) -> pl.LazyFrame:
    # scan_ndjson treats every path as a glob.
    rows = pl.scan_ndjson(
        escape(source) if isinstance(source, str) else source, infer_schema_length=None
    )
    if not _has_schema(rows):  # The file is an array, or has NaN, Infinity or mixed types.
        copy = create_temporary_file(copies)
        copy.writelines(
            f"{json.dumps(row)}\n".encode() for row in _read_required_fields(source, spec)
        )
        if not copy.tell():
            raise EmptyFile
        rows = pl.scan_ndjson(rewind_file(copy), infer_schema_length=None)
        rows = rows.with_columns(
            _restore_infinity(select_column(name), dtype).alias(name)
            for name, dtype in rows.collect_schema().items()
        )
    names = rows.collect_schema().names()
    rows = rows.rename(dict(zip(names, match_name_case(names, spec.required_columns), strict=True)))
    _validate_row_orientation(rows, file, spec)
    return rows


def _restore_infinity(value: pl.Expr, dtype: object) -> pl.Expr:
    if dtype == pl.Float64:
        return pl.when(value.abs() == INFINITY_SENTINEL).then(value * math.inf).otherwise(value)
    if isinstance(dtype, pl.List):
        return value.list.eval(_restore_infinity(pl.element(), dtype.inner))
    if isinstance(dtype, pl.Struct) and dtype.fields:
        fields = [
            _restore_infinity(value.struct[index], field.dtype).alias(field.name)
            for index, field in enumerate(dtype.fields)
        ]
        return pl.when(value.is_not_null()).then(pl.struct(fields))
    return value


def _has_schema(rows: pl.LazyFrame) -> bool:
    try:
        return bool(rows.collect_schema())
    except pl.exceptions.PolarsError:
        return False


def _read_required_fields(source: TextSource, spec: ReadSpec) -> Iterator[dict[str, Any]]:
    """Yield the objects without their unused fields, which may have mixed types."""
    requested = {name.casefold() for name in (*spec.required_columns, *STORED_COLUMNS)}
    for row in _read_objects(source):
        fields = {
            k: v
            for k, v in row.items()
            if spec.pretyped_columns is None or k.casefold() in requested
        }
        yield fields or dict.fromkeys(row)


def _read_objects(source: TextSource) -> Iterator[dict[str, Any]]:
    lines = (line for batch in scan_lines(source).collect_batches() for line in batch[LINE])
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        # An array, or an object that spans lines, extends to the end of the file.
        is_multiline = line.lstrip().startswith("[") or line.strip() == "{"
        try:
            value = DECODER.decode("\n".join([line, *lines]) if is_multiline else line)
        except json.JSONDecodeError:
            value = None
        rows = value if isinstance(value, list) else [value]
        if not all(isinstance(row, dict) for row in rows):
            raise InputError(
                f"line {number}, {line.strip()[:60]!r}, begins no whole JSON object or array of "
                "them: the file is cut short, or is not JSON Lines."
            )
        yield from rows


def _validate_row_orientation(rows: pl.LazyFrame, file: InputFile, spec: ReadSpec) -> None:
    schema = rows.collect_schema()
    names = [name for name in spec.required_columns if name in schema]
    is_line_delimited = file.is_from_spark or ".jsonl" in file.path or ".ndjson" in file.path
    if is_line_delimited or not names or any(not schema[name].is_nested() for name in names):
        return
    if any(schema[name] != pl.List for name in names):
        if set(names) <= set(spec.label_columns):
            raise InputError(
                "it holds an object for each column. Save one for each row, "
                "as pandas does with orient='records'."
            )
        return
    lengths = rows.head(2).select(pl.selectors.by_name(names).as_expr().list.len()).collect()
    if len(lengths) == 1 and len(set(lengths.row(0))) == 1:
        raise InputError(
            "it holds just one object of equally long lists, which may be columns or one row's "
            "sets of labels. Save one object for each row; if it is one row, name it .jsonl."
        )

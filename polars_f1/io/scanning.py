"""Scanning an input split in any format, and attributing errors to its file."""

import re
from collections.abc import Iterator, Sequence
from compression.zstd import ZstdError
from contextlib import ExitStack, contextmanager
from typing import NamedTuple
from zlib import error as GzipError

import polars as pl

from polars_f1.errors import (
    ErrorHint,
    InputError,
    build_option_hint,
    format_values,
    get_error_summary,
    to_input_error,
)
from polars_f1.io.discovery import InputFile
from polars_f1.io.formats import conll, delimited, json_lines
from polars_f1.io.formats.columnar import POLARS_ERRORS, scan_columnar
from polars_f1.io.formats.delimited import ROW_NUMBER
from polars_f1.io.formats.dialect import detect_dialect
from polars_f1.io.formats.footers import validate_no_total_row
from polars_f1.io.formats.quoting import normalize_csv
from polars_f1.io.formats.tables import PACKAGES_BY_TABLE_FORMAT, scan_table
from polars_f1.io.formats.text_source import EmptyFile, open_text_source
from polars_f1.io.partitions import add_partition_columns
from polars_f1.io.read_spec import ReadSpec, TextOptions
from polars_f1.io.splits import InputSplit
from polars_f1.io.text_types.stored_counts import parse_stored_counts
from polars_f1.spec.dtypes import is_text
from polars_f1.spec.frame import STORED_COLUMNS, select_column

FILE_ERRORS = (InputError, OSError, EOFError, UnicodeError, GzipError, ZstdError, *POLARS_ERRORS)


class ScannedRows(NamedTuple):
    """`frame` has `ROW_NUMBER` too, where the rows are from one CSV or CoNLL file."""

    frame: pl.LazyFrame
    # The columns that are text only because the file gives them no type.
    untyped: tuple[str, ...] = ()
    # With the separator ";", a point may be a thousands separator.
    has_semicolons: bool = False
    header: tuple[str, ...] = ()
    # The columns that the options for text apply to.
    text_columns: tuple[str, ...] = ()
    # The subset to which only `case` applies: JSON strings, and partition keys with "fold".
    case_only_columns: tuple[str, ...] = ()


@contextmanager
def attribute_errors_to(file: InputFile, options: TextOptions) -> Iterator[None]:
    try:
        yield
    except EmptyFile:
        raise InputError(f"{file.path}: the file is empty.") from None
    except FILE_ERRORS as error:
        if isinstance(error, UnicodeError) or "invalid utf-8" in str(error).lower():
            raise InputError(
                f"{file.path}: the text is not {options.encoding.upper()}.",
                build_option_hint(
                    "encoding", "Name its encoding with {}, such as cp1252 or utf-16."
                ),
            ) from error
        if re.search(r"cannot compare '?date.*string", str(error), re.IGNORECASE):
            in_sql = "In SQL, write a date as DATE '2027-01-31'."
            error = InputError(
                "a date is compared with text.", ErrorHint("Use a date object.", in_sql)
            )
        if isinstance(error, pl.exceptions.StructFieldNotFoundError):
            error = InputError(f"there is no nested field {get_error_summary(error)!r}.")
        if "more fields than defined" in str(error):
            error = InputError(f"a line has too many cells. {delimited.CELL_COUNT_HINT}")
        raise to_input_error(error, file.path) from None


def scan_split(
    split: InputSplit, spec: ReadSpec, copies: ExitStack, keeps_header_rows: bool = False
) -> ScannedRows:
    """Several files must be Parquet or Arrow with one schema. `copies` closes temporary files."""
    file = split.files[0]
    if file.format == "csv" and spec.entities:
        rows = _scan_conll(file, spec, copies)
    elif file.format == "csv":
        rows = _scan_csv(file, spec, copies, keeps_header_rows)
    elif file.format == "jsonl":
        rows = _scan_json(file, spec, copies)
    elif file.format in PACKAGES_BY_TABLE_FORMAT:
        rows = _mark_parsed_columns(scan_table(file.path, file.format, spec), spec)
    else:
        rows = _mark_parsed_columns(scan_columnar(split, spec), spec)
    frame, partition_keys = add_partition_columns(rows.frame, split.files, spec)
    case_only_columns = rows.case_only_columns
    if spec.text.case == "fold":
        case_only_columns = (*case_only_columns, *partition_keys)
    return rows._replace(
        frame=frame,
        untyped=(*rows.untyped, *partition_keys),
        text_columns=(*rows.untyped, *case_only_columns),
        case_only_columns=case_only_columns,
    )


def _scan_conll(file: InputFile, spec: ReadSpec, copies: ExitStack) -> ScannedRows:
    source = open_text_source(file.path, spec.text, copies)
    frame, untyped = conll.scan_conll(source, spec, file.partitions)
    return ScannedRows(frame, tuple(untyped))


def _scan_csv(
    file: InputFile, spec: ReadSpec, copies: ExitStack, keeps_header_rows: bool
) -> ScannedRows:
    source = open_text_source(file.path, spec.text, copies)
    dialect = detect_dialect(source, spec)
    _validate_header(dialect.header, file, spec)
    csv = normalize_csv(source, dialect, spec.text, copies)
    frame = delimited.scan_delimited(
        csv, dialect, spec.text, spec.required_columns, keeps_header_rows
    )
    validate_no_total_row(frame, csv.last_lines, dialect, spec)
    names = [name for name in frame.collect_schema() if name != ROW_NUMBER]
    untyped = tuple(name for name in names if name not in STORED_COLUMNS)
    has_semicolons = dialect.separator == ";"
    frame = parse_stored_counts(frame, names, has_semicolons)
    return ScannedRows(frame, untyped, has_semicolons, dialect.header)


def _scan_json(file: InputFile, spec: ReadSpec, copies: ExitStack) -> ScannedRows:
    source = open_text_source(file.path, spec.text, copies)
    rows = _mark_parsed_columns(json_lines.scan_json_lines(source, file, spec, copies), spec)
    schema = rows.frame.collect_schema()
    names = tuple(
        name
        for name, dtype in schema.items()
        if dtype in (pl.String, pl.List(pl.String)) and name not in rows.untyped
    )
    # Keys are stripped, as in CSV. In a label, such as a token, whitespace may be significant.
    frame = rows.frame.with_columns(
        select_column(name).str.strip_chars()
        for name in names
        if schema[name] == pl.String and spec.is_key(name) and name not in spec.label_columns
    )
    return rows._replace(frame=frame, case_only_columns=names)


def _mark_parsed_columns(frame: pl.LazyFrame, spec: ReadSpec) -> ScannedRows:
    """Mark as untyped the text columns of a typed format that are in `spec.parsed_columns`."""
    schema = frame.collect_schema()
    names = tuple(name for name in spec.parsed_columns if name in schema and is_text(schema[name]))
    frame = frame.with_columns(select_column(name).cast(pl.String) for name in names)
    return ScannedRows(frame, names)


def _validate_header(header: Sequence[str], file: InputFile, spec: ReadSpec) -> None:
    names = [name for name in spec.required_columns if name not in file.partitions]
    present = [name for name in names if name.partition(" (column ")[0] in header]
    if names and not present and spec.pretyped_columns is not None and not spec.join:
        hint = build_option_hint(
            "has_header", "If the file has no header, pass {}: then they are column_1, ..."
        )
        raise InputError(
            f"there is no column {names[0]!r}. The columns are {format_values(header)}.",
            hint if spec.text.has_header else None,
        )

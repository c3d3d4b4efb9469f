"""One lazy scan of all the files, as an alternative to a counts table.

With scores, label sets or many keys, nearly every row is a distinct combination, so the counts
table is as large as the input. A method that is given the scan avoids building that table.
"""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace

import polars as pl

from polars_f1.io.discovery import InputFile
from polars_f1.io.read_spec import ReadSpec, TextOptions
from polars_f1.io.scanning import attribute_errors_to, scan_split
from polars_f1.io.splits import InputSplit
from polars_f1.io.tasks import prepare_rows, read_split
from polars_f1.spec.frame import STORED_COLUMNS, select_column


def scan_rows(spec: ReadSpec, files: Sequence[InputFile]) -> pl.LazyFrame | None:
    """The keys, columns and weights of `spec`, or None if the files must be counted in splits.

    `files` is the listing of `spec.sources`. Pass it to `validate_unchanged` after collecting
    the result.
    """
    if not (_supports_scan(spec, files) and _has_uniform_schema(spec, files)):
        return None
    return _scan_files(spec, files)


def has_nested_columns(spec: ReadSpec, files: Sequence[InputFile]) -> bool:
    """Whether a scan would have a List, Array or Struct column. Only the first file is opened."""
    frame = _scan_files(spec, files[:1]) if _supports_scan(spec, files) else None
    return frame is not None and any(dtype.is_nested() for dtype in frame.collect_schema().values())


def _supports_scan(spec: ReadSpec, files: Sequence[InputFile]) -> bool:
    has_text_options = replace(spec.text, null_values=()) != TextOptions()
    needs_splits = spec.cache or spec.executor or spec.join or has_text_options
    return not needs_splits and {file.format for file in files} in ({"parquet"}, {"arrow"})


def _has_uniform_schema(spec: ReadSpec, files: Sequence[InputFile]) -> bool:
    def read_schema(file: InputFile) -> pl.Schema:
        with attribute_errors_to(file, spec.text), ExitStack() as copies:
            return scan_split(InputSplit([file]), spec, copies).frame.collect_schema()

    with ThreadPoolExecutor() as pool:  # Each read waits for a footer, perhaps over a network.
        first_schema, *other_schemas = pool.map(read_schema, files)
    return all(schema == first_schema for schema in other_schemas)


def _scan_files(spec: ReadSpec, files: Sequence[InputFile]) -> pl.LazyFrame | None:
    # The files have one schema, so an error in planning applies to the first as to any other.
    with attribute_errors_to(files[0], spec.text), ExitStack() as copies:
        rows = read_split(InputSplit(list(files)), spec, copies)
        if not set(rows.untyped).isdisjoint(spec.required_columns):
            return None  # Partition keys and text timestamps need type inference first.
        frame = prepare_rows(rows.frame, spec).frame
        stored_columns = [name for name in STORED_COLUMNS if name in frame.collect_schema()]
        columns = [*spec.counted_columns, *stored_columns]
        expressions = [select_column(each) if isinstance(each, str) else each for each in columns]
        return frame.select({each.meta.output_name(): each for each in expressions}.values())

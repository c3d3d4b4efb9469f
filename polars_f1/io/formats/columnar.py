"""Scanning Parquet and Arrow IPC files."""

from importlib.util import find_spec
from typing import Any

import polars as pl

from polars_f1.errors import InputError, get_error_summary
from polars_f1.io.discovery import InputFile
from polars_f1.io.formats.reader_errors import convert_collect_errors
from polars_f1.io.formats.spark_vectors import decode_spark_vectors
from polars_f1.io.read_spec import ReadSpec
from polars_f1.io.splits import InputSplit
from polars_f1.io.stores import build_missing_extra_error, is_url, open_object_store
from polars_f1.spec.frame import STORED_COLUMNS

# The name of the column that holds each row's file path.
FILE_PATH_COLUMN = "polars_f1 path"
POLARS_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException)


def scan_columnar(part: InputSplit, spec: ReadSpec) -> pl.LazyFrame:
    """Scan the files of `part`, which must have one format and one schema."""
    file_format = part.files[0].format
    try:
        frame = _scan_with_polars(part.files)
    except pl.exceptions.PanicException as error:
        # Polars panics on an unsupported data type, even in a column that is not selected.
        if find_spec("pyarrow") is None:
            purpose = f"Skipping a column that Polars cannot read ({get_error_summary(error)})"
            raise build_missing_extra_error(purpose, "cloud") from error
        frame = pl.concat(_scan_supported_columns(file, spec) for file in part.files)
    except pl.exceptions.PolarsError as error:
        raise _build_invalid_file_error(file_format, error) from error
    return decode_spark_vectors(frame if part.rows is None else frame.slice(*part.rows))


def _build_invalid_file_error(file_format: str, error: Exception) -> InputError:
    expected = "Parquet" if file_format == "parquet" else "in Arrow's file format"
    return InputError(f"it is cut short, or is not {expected}: {get_error_summary(error)}")


def _scan_with_polars(files: list[InputFile]) -> pl.LazyFrame:
    is_parquet = files[0].format == "parquet"
    scan_files = pl.scan_parquet if is_parquet else pl.scan_ipc
    paths = [file.path for file in files]
    frame = scan_files(
        paths, glob=False, hive_partitioning=False, include_file_paths=FILE_PATH_COLUMN
    )
    column_names = set(frame.collect_schema()) - {FILE_PATH_COLUMN}
    if not is_parquet:
        # Unlike scan_parquet, scan_ipc ignores extra columns in later files, such as stored counts.
        for path in paths[1:]:
            schema = pl.scan_ipc(path, glob=False, hive_partitioning=False).collect_schema()
            if set(schema) != column_names:
                raise InputError("the files have different columns.")
    return frame


def _scan_supported_columns(file: InputFile, spec: ReadSpec) -> pl.LazyFrame:
    """Scan `file` with pyarrow, without the unused columns that Polars cannot represent."""
    import pyarrow
    import pyarrow.dataset

    filesystem, path = open_object_store(file.path) if is_url(file.path) else (None, file.path)
    try:
        dataset = pyarrow.dataset.dataset(path, format=file.format, filesystem=filesystem)
        unsupported_types = _find_unsupported_types(dataset, file.format)
    except pyarrow.ArrowException as error:
        raise _build_invalid_file_error(file.format, error) from error
    for name, type_name in unsupported_types.items():
        problem = f"column {name!r} has the type {type_name}, which Polars cannot read."
        if name in (*spec.required_columns, *STORED_COLUMNS):
            raise InputError(f"{problem} Rewrite it with another type or time zone.")
        if spec.pretyped_columns is None:
            raise InputError(
                f"{problem} It cannot be skipped, as prepare or a selector may use it."
            )
    schema = pyarrow.schema(
        field for field in dataset.schema if field.name not in unsupported_types
    )
    frame = pl.scan_pyarrow_dataset(dataset.replace_schema(schema), allow_pyarrow_filter=False)
    return convert_collect_errors(frame, "the file").with_columns(
        pl.lit(file.path).alias(FILE_PATH_COLUMN)
    )


def _find_unsupported_types(dataset: Any, file_format: str) -> dict[str, str]:
    """The type name of each column of a single-file `dataset` that Polars cannot represent."""
    type_names = {}
    empty_table = dataset.schema.empty_table()
    for field in dataset.schema:
        try:
            pl.from_arrow(empty_table.select([field.name]))
        except POLARS_ERRORS:
            type_names[field.name] = str(field.type)
    if file_format == "parquet":
        # pyarrow reads INTERVAL as raw bytes, which would be counted as Binary values.
        for column in next(dataset.get_fragments()).metadata.schema:
            if column.converted_type == "INTERVAL":
                is_top_level = column.path in dataset.schema.names
                name = column.path if is_top_level else column.path.partition(".")[0]
                type_names[name] = "INTERVAL"
    return type_names

"""Detecting and scanning table formats, whose directories also hold deleted or uncommitted rows."""

import json
import os
import re
from collections.abc import Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec

import polars as pl

from polars_f1.errors import InputError
from polars_f1.io.formats import iceberg
from polars_f1.io.formats.reader_errors import convert_collect_errors, convert_reader_errors
from polars_f1.io.formats.spark_vectors import decode_spark_vectors
from polars_f1.io.listing import list_entry_names, read_file_bytes
from polars_f1.io.read_spec import ReadSpec
from polars_f1.io.stores import build_missing_extra_error, is_url

# The supported table formats, with the package that Polars needs for each.
PACKAGES_BY_TABLE_FORMAT = {"Delta": "deltalake", "Iceberg": "pyiceberg"}
# The transaction log directory in a table's root, in order of precedence.
FORMATS_BY_LOG_DIRECTORY = {
    "_delta_log": "Delta",
    ".hoodie": "Hudi",
    "_spark_metadata": "Spark streaming",
}
HIVE_ACID_DIRECTORY_PATTERN = re.compile(r"(base|(delete_)?delta_\d{7})_\d{7}(_\d{4})?(_v\d+)?")
MAX_LISTING_THREADS = 16
# Query plans that call Python during execution: PyIceberg's reader, or Delta's deletion vectors.
PYTHON_READER_PATTERN = re.compile("PythonDataset SCAN|delta-deletion-vector-python-callback")


def detect_table_format(location: str) -> str | None:
    """The table format if `location` is a table's root or an Iceberg metadata file."""
    if iceberg.is_metadata_file(location):
        return "Iceberg"
    return _detect_root_format(location, list_entry_names(location))


def validate_outside_tables(paths: Collection[str]) -> None:
    """Reject `paths` inside a table, since only its log determines which files are current."""
    parents = set(map(os.path.dirname, paths))
    parents |= {os.path.realpath(parent) for parent in parents if not is_url(parent)}
    directories = _list_ancestors(parents)
    with ThreadPoolExecutor(MAX_LISTING_THREADS) as executor:
        # In an object store, each listing is a request.
        map_directories = executor.map if any(map(is_url, directories)) else map
        listings = list(map_directories(list_entry_names, directories))
    for directory, names in zip(directories, listings, strict=True):
        if table_format := _detect_root_format(directory, names):
            raise _build_table_root_error(directory, table_format)
        if directory in parents:
            if HIVE_ACID_DIRECTORY_PATTERN.fullmatch(os.path.basename(directory)):
                raise _build_table_root_error(os.path.dirname(directory), "Hive ACID")
            _validate_databricks_commits(directory, names)
    for path in paths:
        if iceberg.is_data_file(path):
            raise InputError(
                f"{path} is a data file of an Iceberg table whose metadata is stored elsewhere, "
                f"and may hold deleted rows. {iceberg.METADATA_FILE_HINT}"
            )


def scan_table(location: str, format: str, spec: ReadSpec) -> pl.LazyFrame:
    """Scan the current version of the table at `location`."""
    if find_spec(PACKAGES_BY_TABLE_FORMAT[format]) is None:
        raise build_missing_extra_error(f"The {format} format", format.lower())
    subject = f"the {format} table"
    with convert_reader_errors(subject):
        frame = pl.scan_delta(location) if format == "Delta" else iceberg.scan_iceberg(location)
        # The readers detect most unsupported features only when the query is planned.
        if PYTHON_READER_PATTERN.search(frame.explain()):
            frame = convert_collect_errors(frame, subject)
    return decode_spark_vectors(frame)


def _detect_root_format(directory: str, names: list[str]) -> str | None:
    # Iceberg metadata beside another log is an asynchronous copy (UniForm, XTable) that may lag.
    for log_directory, table_format in FORMATS_BY_LOG_DIRECTORY.items():
        if log_directory in names:
            return table_format
    if "metadata" in names and iceberg.list_metadata_files(directory):
        return "Iceberg"
    return None


def _list_ancestors(directories: Iterable[str]) -> list[str]:
    """`directories` and all their ancestors, sorted."""
    ancestors = set()
    for directory in directories:
        while directory not in ancestors and not directory.endswith(":"):
            ancestors.add(directory)
            directory = os.path.dirname(directory)
    return sorted(ancestors)


def _build_table_root_error(root: str, table_format: str) -> InputError:
    article = "an" if table_format == "Iceberg" else "a"
    hint = (
        "Pass that directory"
        if table_format in PACKAGES_BY_TABLE_FORMAT
        else "Export it to Parquet"
    )
    return InputError(
        f"{root} is the root of {article} {table_format} table, and its files may hold rows that "
        f"the table has deleted. {hint}."
    )


def _validate_databricks_commits(directory: str, names: list[str]) -> None:
    """Databricks leaves uncommitted and overwritten files in `directory` until VACUUM."""
    hint = "Run VACUUM on the directory, or export it to Parquet."
    for name in names:
        if match := re.fullmatch(r"_started_(\d+)", name):
            if f"_committed_{match[1]}" not in names:
                raise InputError(
                    f"{directory} has {name} without _committed_{match[1]}, so a Databricks write "
                    f"is in progress or has failed. {hint}"
                )
        elif re.fullmatch(r"_committed_\d+", name):
            for removed_name in _read_removed_names(f"{directory}/{name}"):
                if removed_name in names:
                    raise InputError(
                        f"{directory} still contains {removed_name}, which the Databricks commit "
                        f"{name} removed. {hint}"
                    )


def _read_removed_names(commit_path: str) -> list[str]:
    try:
        return list(json.loads(read_file_bytes(commit_path) or "{}").get("removed", []))
    except (ValueError, AttributeError, TypeError) as error:
        raise InputError(f"{commit_path} is not a valid Databricks commit: {error}") from error

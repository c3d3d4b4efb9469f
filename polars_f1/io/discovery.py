"""Resolving paths, directories, globs and URLs to input files and tables."""

import os
import re
from collections.abc import Iterable, Sequence
from functools import cache
from typing import NamedTuple
from urllib.parse import unquote, urlparse

from polars_f1.errors import InputError, format_values
from polars_f1.io.formats.tables import (
    PACKAGES_BY_TABLE_FORMAT,
    detect_table_format,
    validate_outside_tables,
)
from polars_f1.io.listing import FileVersion, get_file_versions, has_same_content, list_files
from polars_f1.io.read_spec import Location, list_locations
from polars_f1.io.stores import is_url, normalize_url

FORMATS_BY_SUFFIX = {
    **dict.fromkeys([".parquet", ".parq", ".pq", ""], "parquet"),  # Hive writes no suffix.
    **dict.fromkeys([".arrow", ".ipc", ".feather"], "arrow"),
    **dict.fromkeys([".csv", ".tsv", ".tab", ".txt"], "csv"),
    **dict.fromkeys([".conll", ".iob", ".iob2", ".bio"], "csv"),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], "jsonl"),
}
COMPRESSION_SUFFIXES = (".gz", ".gzip", ".zst")
PARTITION_PATTERN = re.compile(r"(?<![^/])([^/=]+)=([^/]*)(?=/)")
HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


class InputFile(NamedTuple):
    """A file, or the root of a table, which has no `version`."""

    path: str
    format: str
    version: FileVersion | None

    @property
    def size(self) -> int:
        return self.version.size if self.version else 0

    @property
    def is_from_spark(self) -> bool:
        """Spark writes a `part-` file for each task, even if the task has no rows."""
        return os.path.basename(self.path).startswith("part-")

    @property
    def partitions(self) -> dict[str, str | None]:
        """The `key=value` directories in the path."""
        pairs = PARTITION_PATTERN.findall(self.path.replace(os.sep, "/"))
        return {
            unquote(key): None if value in (HIVE_NULL, "") else unquote(value)
            for key, value in pairs
        }


def find_files(source: Location | Iterable[Location], format: str | None = None) -> list[InputFile]:
    """The files and tables of `source`, deduplicated by real path. `format` overrides suffixes."""
    locations = list_locations(source)
    if not locations:
        raise InputError("source is an empty list. Pass a file, a directory, a glob or a URL.")
    files: dict[str, InputFile] = {}
    resolve_directory = cache(os.path.realpath)

    def resolve_path(path: str) -> str:
        if is_url(path):
            return path
        if os.path.islink(path):
            return os.path.realpath(path)
        return os.path.join(resolve_directory(os.path.dirname(path)), os.path.basename(path))

    for location in dict.fromkeys(map(_normalize_location, locations)):
        if (table_format := detect_table_format(location)) in PACKAGES_BY_TABLE_FORMAT:
            files.setdefault(resolve_path(location), InputFile(location, table_format, None))
            continue
        try:
            versions = dict(list_files(location))
            validate_outside_tables(versions)
        except OSError as error:
            raise InputError(f"{location} cannot be listed: {error}") from error
        if not versions:
            raise InputError(f"{location} matches no file.")
        for path in sorted(versions):
            file = InputFile(path, format or _get_format_from_suffix(path), versions[path])
            files.setdefault(resolve_path(path), file)
    return list(files.values())


def validate_unchanged(files: Sequence[InputFile]) -> None:
    """Raise if a file was modified since it was listed: a read could have mixed two versions."""
    listed = [(file.path, file.version) for file in files if file.version]
    current_versions = get_file_versions([path for path, _ in listed])
    for (path, version), current_version in zip(listed, current_versions, strict=True):
        if not has_same_content(version, current_version):
            raise InputError(f"{path} changed while it was read. Count it again.")


def _normalize_location(location: Location) -> str:
    path = os.fspath(location)
    if path.startswith("file://"):
        from urllib.request import url2pathname  # Importing it loads an HTTP client.

        path = url2pathname(urlparse(path).path)
    if is_url(path):
        return normalize_url(path).rstrip("/")
    if re.match(r"\w\w+:/", path):  # pathlib collapses the // of a URL to /.
        return _normalize_location(path.replace(":/", "://", 1))
    return os.path.abspath(os.path.expanduser(path))


def _get_format_from_suffix(path: str) -> str:
    stem, suffix = os.path.splitext(path.lower())
    if suffix in COMPRESSION_SUFFIXES:
        suffix = os.path.splitext(stem)[1]
    if suffix not in FORMATS_BY_SUFFIX:
        suffixes = format_values(filter(None, FORMATS_BY_SUFFIX))
        raise InputError(
            f"{path} is of no known format. The supported suffixes are {suffixes}, and text "
            "formats may add '.gz' or '.zst'. To exclude a file, select the others with a glob "
            "such as 'logs/**/*.csv'."
        )
    return FORMATS_BY_SUFFIX[suffix]

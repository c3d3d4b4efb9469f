"""Resolving the current metadata file of an Iceberg table, and scanning it.

The specification has two commit protocols. A file system table commits by renaming
`<uuid>.metadata.json` to `v<N>.metadata.json`, so the highest N is current. A catalog table writes
`<N>-<uuid>.metadata.json` and then updates a pointer in the catalog, so the file of a writer that
was killed between those steps looks like a committed one. The highest N is therefore accepted only
if `version-hint.text` confirms it.
"""

import gzip
import json
import os
import re
from typing import Any

import polars as pl

from polars_f1.errors import InputError
from polars_f1.io.listing import get_file_versions, list_entry_names, list_files, read_file_bytes

METADATA_FILE_HINT = "Pass the current metadata file, from the table's catalog, as the source."
VERSION_HINT_NAME = "version-hint.text"
GZIP_MAGIC = b"\x1f\x8b"
UNNUMBERED = -1

_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_SUFFIX = r"(?:\.gz)?\.metadata\.json(?:\.gz)?"
# The bare UUID is matched first, because it may begin with digits.
METADATA_FILE_PATTERN = re.compile(rf"(?:{_UUID}|v?(?P<version>\d+)(?:-.*)?){_SUFFIX}")
FILE_SYSTEM_COMMIT_PATTERN = re.compile(rf"v\d+{_SUFFIX}")
# The data file names of PyIceberg, Spark and Flink: <partition ID>-<task ID>-<UUID>...
DATA_FILE_PATTERN = re.compile(rf"/data/(?:.*/)?\d{{5}}-\d+-{_UUID}[^/]*$")


def is_metadata_file(path: str) -> bool:
    return METADATA_FILE_PATTERN.fullmatch(os.path.basename(path)) is not None


def is_data_file(path: str) -> bool:
    return DATA_FILE_PATTERN.search(path.replace(os.sep, "/")) is not None


def list_metadata_files(root: str) -> dict[str, int]:
    """The version number of each metadata file of the table at `root`, by file name."""
    matches = map(METADATA_FILE_PATTERN.fullmatch, sorted(list_entry_names(f"{root}/metadata")))
    return {match[0]: int(match["version"] or UNNUMBERED) for match in matches if match}


def scan_iceberg(location: str) -> pl.LazyFrame:
    """Scan the table whose root or metadata file is `location`."""
    from pyiceberg.catalog.noop import NoopCatalog
    from pyiceberg.io import load_file_io
    from pyiceberg.table import StaticTable
    from pyiceberg.table.metadata import TableMetadataUtil

    path = location if is_metadata_file(location) else _resolve_current_metadata(location)
    # StaticTable.from_metadata does not accept the suffix .metadata.json.gz.
    metadata = TableMetadataUtil.parse_obj(_read_metadata(path))
    table = StaticTable(
        identifier=("static-table", path),
        metadata=metadata,
        metadata_location=path,
        io=load_file_io({**metadata.properties, **_get_s3_properties()}, path),
        catalog=NoopCatalog("static-table"),
    )
    return pl.scan_iceberg(table)


def _get_s3_properties() -> dict[str, str]:
    """The S3 endpoint in the environment, which PyIceberg does not read."""
    endpoint = os.getenv("AWS_ENDPOINT_URL_S3") or os.getenv("AWS_ENDPOINT_URL")
    if not endpoint:
        return {}
    # Without a region, PyIceberg requests the bucket's region from AWS instead of the endpoint.
    region = os.getenv("AWS_REGION") or os.getenv("AWS_DEFAULT_REGION") or "us-east-1"
    return {"s3.endpoint": endpoint, "s3.region": region}


def _read_metadata(path: str) -> dict[str, Any]:
    content = read_file_bytes(path)
    try:
        return dict(json.loads(gzip.decompress(content) if content[:2] == GZIP_MAGIC else content))
    except (ValueError, EOFError) as error:
        name = os.path.basename(path)
        raise InputError(f"{name} is not valid Iceberg metadata: {error}") from error


def _build_version_error(reason: str) -> InputError:
    return InputError(f"the current Iceberg version is ambiguous: {reason}. {METADATA_FILE_HINT}")


def _resolve_current_metadata(root: str) -> str:
    directory = f"{root}/metadata"
    versions = list_metadata_files(root)
    hinted_names = _resolve_version_hint(directory, versions)
    highest_version = max(versions.values())
    candidates = [name for name, version in versions.items() if version == highest_version]
    confirmed = [name for name in candidates if name in hinted_names]
    name, *alternatives = confirmed or candidates
    if alternatives:
        raise _build_version_error(f"{name} and {alternatives[0]} have no defined order")
    path = f"{directory}/{name}"
    metadata = _read_metadata(path)
    if FILE_SYSTEM_COMMIT_PATTERN.fullmatch(name):
        # The hint is written after the commit, so it may lag. Unnumbered files are uncommitted.
        other_names = {other for other, version in versions.items() if version != UNNUMBERED}
    else:
        if hinted_names and not confirmed:
            raise _build_version_error(f"{VERSION_HINT_NAME} does not confirm {name}")
        if not confirmed:
            raise _build_version_error(f"only the catalog records whether {path} was committed")
        _validate_metadata_directory(root, path, metadata)
        other_names = set(versions)
    # Another file with the confirmed version number is a failed commit, so its time is irrelevant.
    failed_commits = set(candidates) if highest_version != UNNUMBERED else set()
    for other_name in (*hinted_names, *failed_commits):
        if other_name != name:
            other = _read_metadata(f"{directory}/{other_name}")
            _validate_same_table(name, metadata, other_name, other)
    _validate_history(directory, name, metadata, other_names - failed_commits - {name})
    return path


def _resolve_version_hint(directory: str, versions: dict[str, int]) -> list[str]:
    """The metadata files that match the version hint, which is a number or a file name."""
    if VERSION_HINT_NAME not in list_entry_names(directory):
        return []
    hint = read_file_bytes(f"{directory}/{VERSION_HINT_NAME}").decode(errors="replace").strip()
    if hint.isdecimal():
        names = [name for name, version in versions.items() if version == int(hint)]
    else:
        pattern = f"{re.escape(os.path.basename(hint))}(?:{_SUFFIX})?"
        names = [name for name in versions if re.fullmatch(pattern, name)]
    if hint and not names:
        raise _build_version_error(f"{VERSION_HINT_NAME} has {hint!r}, which matches no file")
    return names


def _validate_metadata_directory(root: str, path: str, metadata: dict[str, Any]) -> None:
    """Reject a catalog table whose later metadata files may be outside `root`."""
    configured = metadata.get("properties", {}).get("write.metadata.path")
    if configured and configured.rstrip("/") != f"{metadata['location'].rstrip('/')}/metadata":
        raise _build_version_error(f"write.metadata.path is {configured!r}")
    # The commit that sets write.metadata.path is itself written to the new directory, so only
    # later data files reveal it.
    [metadata_version] = get_file_versions([path])
    for data_path, data_version in list_files(f"{root}/data"):
        if metadata_version and data_version.modified > metadata_version.modified:
            raise _build_version_error(
                f"{data_path} is newer than {os.path.basename(path)}, so a write is uncommitted "
                "or write.metadata.path has changed"
            )


def _validate_history(
    directory: str, name: str, metadata: dict[str, Any], other_names: set[str]
) -> None:
    """Each of `other_names` must be an ancestor of `name`, or an earlier file of the same table."""
    pending = set(other_names)
    ancestor = metadata
    # A metadata-log has a maximum length, so continue from its oldest entry.
    while True:
        log = [
            os.path.basename(entry["metadata-file"]) for entry in ancestor.get("metadata-log", [])
        ]
        logged_names = [each for each in log if each in pending]
        if not logged_names:
            break
        pending.difference_update(logged_names)
        ancestor = _read_metadata(f"{directory}/{logged_names[0]}")
        _validate_same_table(name, metadata, logged_names[0], ancestor)
    for other_name in sorted(pending):
        other = _read_metadata(f"{directory}/{other_name}")
        _validate_same_table(name, metadata, other_name, other)
        if other["last-updated-ms"] > metadata["last-updated-ms"]:
            raise _build_version_error(f"{other_name} is newer than {name}")


def _validate_same_table(
    name: str, metadata: dict[str, Any], other_name: str, other: dict[str, Any]
) -> None:
    if metadata.get("table-uuid") != other.get("table-uuid"):
        raise _build_version_error(f"{name} and {other_name} differ in table-uuid")

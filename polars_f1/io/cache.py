"""The on-disk cache of task results, with which a run reads only new and changed files.

An entry is one file: a checksum, a line of JSON, and tables in Arrow IPC format. It is written to
a temporary file and then renamed, so runs may be killed or overlap. An entry that is corrupt or
outdated is a cache miss.
"""

import json
import os
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from io import BytesIO
from pathlib import Path
from tempfile import mkstemp
from typing import Any, NamedTuple, Protocol

import polars as pl

from polars_f1.errors import InputError
from polars_f1.io.discovery import InputFile
from polars_f1.io.fingerprints import compute_digest, get_build_id
from polars_f1.io.listing import get_file_versions
from polars_f1.io.read_spec import Location
from polars_f1.io.stores import get_bucket_url, is_url

ENTRY_SUFFIX, TEMPORARY_SUFFIX = ".entry", ".tmp"
CHECKSUM_BYTES = 32
NANOSECONDS_PER_SECOND = 10**9
SECONDS_PER_DAY = 86_400
# Upper bounds in seconds on the resolution of timestamps with and without a fractional part.
FINE_RESOLUTION, COARSE_RESOLUTION = 0.02, 2.0


class Split(Protocol):
    """The input of a task. Its `repr` identifies the rows that the task reads."""

    @property
    def files(self) -> list[InputFile]: ...


def open_cache_directory(location: Location) -> Path:
    """This user's directory in `location`. Its leading underscore hides it from `find_files`."""
    user_id = os.getuid() if hasattr(os, "getuid") else 0
    directory = Path(location).expanduser() / f"_polars_f1_{user_id}"
    try:
        directory.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        directory.mkdir(mode=0o700, exist_ok=True)
        if directory.lstat().st_uid != user_id or directory.is_symlink():
            raise PermissionError(0, "it is a symbolic link, or another user owns it")
        directory.chmod(0o700)
    except OSError as error:
        raise InputError(f"The cache {directory} cannot be used: {error.strerror}.") from error
    return directory


@dataclass(frozen=True)
class ResultCache[Result: NamedTuple]:
    """The results of one task, with an entry for each split under the path of its first file.

    Attributes
    ----------
    task_id
        A digest of the task and its arguments.
    get_context
        Returns a digest of the other inputs of a result, or None if they have no fingerprint. An
        entry with another context is a miss, and is overwritten.
    """

    directory: Path
    result_type: Callable[..., Result]
    task_id: str
    get_context: Callable[[Result], str | None]

    def get(self, split: Split) -> Result | None:
        with suppress(OSError, ValueError, KeyError, TypeError, pl.exceptions.PolarsError):
            header, body = _read_entry(self._get_path(split))
            if header["input"] != compute_digest(split, get_build_id()):
                return None
            fields = header["fields"]
            for name, length in header["tables"].items():
                fields[name] = pl.read_ipc(body.read(length)) if length else pl.DataFrame()
            result = self.result_type(**fields)
            if self.get_context(result) == header["context"]:
                return result
        return None

    def put(self, split: Split, result: Result) -> None:
        context = self.get_context(result)
        if context is None:
            return
        fields = result._asdict()
        tables = {
            name: value.write_ipc(None).getvalue() if value.width else b""
            for name, value in fields.items()
            if isinstance(value, pl.DataFrame)
        }
        header = {
            "path": split.files[0].path,
            "input": compute_digest(split, get_build_id()),
            "context": context,
            "fields": {name: value for name, value in fields.items() if name not in tables},
            "tables": {name: len(data) for name, data in tables.items()},
        }
        body = b"".join([json.dumps(header).encode(), b"\n", *tables.values()])
        # A full disk or a deleted directory only causes a miss in the next run.
        with suppress(OSError):
            descriptor, temporary_path = mkstemp(TEMPORARY_SUFFIX, dir=self.directory)
            try:
                with open(descriptor, "wb") as stream:
                    stream.write(sha256(body).digest() + body)
                os.replace(temporary_path, self._get_path(split))
            finally:
                Path(temporary_path).unlink(missing_ok=True)

    def _get_path(self, split: Split) -> str:
        name = f"{_get_entry_prefix(split.files[0].path)}-{self.task_id[:32]}{ENTRY_SUFFIX}"
        return os.path.join(self.directory, name)


def wait_until_stable(files: Sequence[InputFile], listed_at: float) -> set[InputFile]:
    """Return the files whose version changes with any later write. Only those may be cached.

    A rewrite within the resolution of a timestamp can leave the version unchanged. That period
    began before the listing, so it is over one resolution after `listed_at`, a `time.monotonic()`
    value. The clock of the store is trusted only to be within a day of ours.
    """
    change_times = {file: file.version.changed for file in files if file.version}
    oldest_recent_time = time.time_ns() - SECONDS_PER_DAY * NANOSECONDS_PER_SECOND
    resolutions = [
        FINE_RESOLUTION if change_time % NANOSECONDS_PER_SECOND else COARSE_RESOLUTION
        for change_time in change_times.values()
        if change_time > oldest_recent_time
    ]
    time.sleep(max(0, listed_at + max(resolutions, default=0) - time.monotonic()))
    return {file for file, change_time in change_times.items() if change_time}


def prune_cache(directory: Path, files: Sequence[InputFile]) -> None:
    """Delete the entries of deleted files, and old temporary files. `files` are known to exist."""
    known_prefixes = {_get_entry_prefix(file.path) for file in files}
    # Only the buckets of this run are queried, as it may have no credentials for others.
    buckets = {get_bucket_url(file.path) for file in files}
    source_paths: dict[Path, str] = {}
    for name in os.listdir(directory) if directory.is_dir() else ():
        if name.partition("-")[0] in known_prefixes:
            continue
        path = directory / name
        with suppress(OSError):
            if name.endswith(TEMPORARY_SUFFIX):
                if time.time() - path.stat().st_mtime > SECONDS_PER_DAY:
                    path.unlink()
            elif name.endswith(ENTRY_SUFFIX):
                try:
                    source_path = _read_entry(path)[0]["path"]
                except ValueError:
                    path.unlink()
                    continue
                if not is_url(source_path) or get_bucket_url(source_path) in buckets:
                    source_paths[path] = source_path
    with suppress(OSError):
        versions = get_file_versions(list(source_paths.values()))
        for path, version in zip(source_paths, versions, strict=True):
            if version is None:
                path.unlink(missing_ok=True)


def _get_entry_prefix(source_path: str) -> str:
    return compute_digest(source_path)[:32]


def _read_entry(path: Location) -> tuple[dict[str, Any], BytesIO]:
    with open(path, "rb") as stream:
        checksum, data = stream.read(CHECKSUM_BYTES), stream.read()
    if sha256(data).digest() != checksum:
        raise ValueError(f"The cache entry {path} does not match its checksum.")
    body = BytesIO(data)
    return json.loads(body.readline()), body

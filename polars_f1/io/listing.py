"""Listing the files at a location, on this machine or in an object store."""

import glob
import os
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

from polars_f1.io.stores import get_bucket_url, is_url, open_object_store


class FileVersion(NamedTuple):
    """The attributes that identify a version of a file. Times are in nanoseconds."""

    size: int
    modified: int
    # The ctime, which a program cannot reset, unlike the mtime.
    changed: int
    inode: int = 0


class LocalFileVersion(FileVersion):
    """A `FileVersion` with the number of hard links, which is excluded from comparisons."""

    link_count: int


def has_same_content(before: FileVersion, after: FileVersion | None) -> bool:
    """Whether the versions are equal, except for a ctime update due to a new or removed link."""
    if (
        isinstance(before, LocalFileVersion)
        and isinstance(after, LocalFileVersion)
        and before.link_count != after.link_count
    ):
        return before == after._replace(changed=before.changed)
    return before == after


def list_files(location: str) -> Iterator[tuple[str, FileVersion]]:
    """The visible files in a directory, under a glob's matches, or at a path."""
    return _list_remote_files(location) if is_url(location) else _list_local_files(location)


def get_file_versions(paths: Sequence[str]) -> list[FileVersion | None]:
    """The current version of each path, or None if the file does not exist."""
    versions: dict[str, FileVersion | None] = {}
    urls_by_bucket: dict[str, list[str]] = {}
    for path in paths:
        if is_url(path):
            urls_by_bucket.setdefault(get_bucket_url(path), []).append(path)
        else:
            versions[path] = _build_local_version(os.stat(path)) if os.path.exists(path) else None
    for bucket, urls in urls_by_bucket.items():
        store, root = open_object_store(bucket)
        infos = store.get_file_info([root + url[len(bucket) + 1 :] for url in urls])
        for url, info in zip(urls, infos, strict=True):
            versions[url] = _build_remote_version(info) if info.is_file else None
    return [versions[path] for path in paths]


def list_entry_names(directory: str) -> list[str]:
    """The entry names in `directory`, including hidden ones. Empty if it cannot be listed."""
    try:
        if not is_url(directory):
            return os.listdir(directory)
        store, root = open_object_store(directory)
        from pyarrow.fs import FileSelector

        return [info.base_name for info in store.get_file_info(FileSelector(root))]
    except OSError:
        return []


def read_file_bytes(path: str) -> bytes:
    if not is_url(path):
        return Path(path).read_bytes()
    store, key = open_object_store(path)
    with store.open_input_stream(key, compression=None) as stream:
        return bytes(stream.read())


def _is_hidden(name: str) -> bool:
    """Whether `name` is a dotfile, or a marker or checksum file of Spark, EMR or Athena."""
    is_marker = name.endswith((".crc", "_$folder$", ".csv.metadata"))
    return is_marker or name.startswith(".") or (name.startswith("_") and "=" not in name)


def _get_literal_prefix(pattern: list[str]) -> list[str]:
    return list(takewhile(lambda name: not glob.has_magic(name), pattern))


def _build_local_version(status: os.stat_result) -> FileVersion:
    version = LocalFileVersion(
        status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino
    )
    version.link_count = status.st_nlink
    return version


def _list_local_files(location: str) -> Iterator[tuple[str, FileVersion]]:
    matches = [location]
    if not os.path.exists(location):
        prefix_length = len(_get_literal_prefix(location.split(os.sep)))
        matches = [
            os.path.normpath(match)
            for match in glob.glob(location, recursive=True)
            if not any(map(_is_hidden, match.split(os.sep)[prefix_length:]))
        ]
    for match in matches:
        if os.path.isdir(match):
            yield from _walk_directory(match, ())
        else:
            yield match, _build_local_version(os.stat(match))


def _walk_directory(
    directory: str, ancestor_inodes: tuple[int, ...]
) -> Iterator[tuple[str, FileVersion]]:
    inode = os.stat(directory).st_ino
    if inode and inode in ancestor_inodes:  # A symbolic link cycle.
        return
    with os.scandir(directory) as entries:
        visible_entries = [entry for entry in entries if not _is_hidden(entry.name)]
    for entry in visible_entries:
        if entry.is_dir():
            yield from _walk_directory(entry.path, (*ancestor_inodes, inode))
        else:
            yield entry.path, _build_local_version(entry.stat())


def _build_remote_version(info: Any) -> FileVersion:
    # LIST and HEAD requests return the modification time with different precision.
    whole_seconds = (info.mtime_ns or 0) // 10**9 * 10**9
    return FileVersion(info.size, whole_seconds, whole_seconds)


def _list_remote_files(url: str) -> Iterator[tuple[str, FileVersion]]:
    store, path = open_object_store(url)
    from pyarrow.fs import FileSelector, FileType

    pattern = url.split("/")
    path_info = store.get_file_info(path)
    if path_info.is_file:
        yield url, _build_remote_version(path_info)
        return
    # An existing path is literal, even if it contains glob characters.
    prefix = pattern if path_info.type == FileType.Directory else _get_literal_prefix(pattern)
    base = "/".join(prefix)
    root = open_object_store(base)[1]
    for info in store.get_file_info(FileSelector(root, allow_not_found=True, recursive=True)):
        names = info.path.removeprefix(root).strip("/").split("/")
        is_visible = info.is_file and not any(map(_is_hidden, names))
        if is_visible and _matches_prefix(names, pattern[len(prefix) :]):
            yield "/".join([base, *names]), _build_remote_version(info)


def _matches_prefix(names: list[str], pattern: list[str]) -> bool:
    if not pattern:
        return True
    if pattern[0] == "**":
        return any(_matches_prefix(names[start:], pattern[1:]) for start in range(len(names)))
    return (
        bool(names)
        and fnmatchcase(names[0], pattern[0])
        and _matches_prefix(names[1:], pattern[1:])
    )

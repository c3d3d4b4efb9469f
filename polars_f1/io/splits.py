"""Dividing files into splits: batches of small files, and row groups of large ones."""

from collections.abc import Iterator
from importlib.util import find_spec
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from polars_f1.io.discovery import InputFile
from polars_f1.io.stores import is_url, open_object_store

MAX_FILES_PER_SPLIT = 250
MAX_SPLIT_BYTES = 2**29
MIN_SPLIT_BYTES = 2**18
# Enough to balance the load of a few workers. MAX_SPLIT_BYTES gives large inputs more splits.
DISTRIBUTED_SPLIT_COUNT = 16
# Each text file has its own dialect, so it is read alone.
BATCHED_FORMATS = ("parquet", "arrow")


class InputSplit(NamedTuple):
    files: list[InputFile]
    # The offset and the length of a range of rows in a single Parquet file.
    rows: tuple[int, int] | None = None


def plan_splits(
    files: list[InputFile], is_distributed: bool, batches_files: bool = True
) -> list[InputSplit]:
    split_bytes = MAX_SPLIT_BYTES
    if is_distributed:
        even_share = sum(file.size for file in files) // DISTRIBUTED_SPLIT_COUNT
        split_bytes = min(max(even_share, MIN_SPLIT_BYTES), MAX_SPLIT_BYTES)
    splits_row_groups = is_distributed and find_spec("pyarrow") is not None
    get_format = attrgetter("format")
    splits: list[InputSplit] = []
    for file_format, group in groupby(sorted(files, key=get_format), get_format):
        is_batched = batches_files and file_format in BATCHED_FORMATS
        batch: list[InputFile] = []
        batch_bytes = 0
        for file in group:
            if splits_row_groups and file_format == "parquet" and file.size > split_bytes:
                splits += _split_by_row_groups(file, split_bytes)
                continue
            is_full = len(batch) == MAX_FILES_PER_SPLIT or batch_bytes + file.size > split_bytes
            if not is_batched or not batch or is_full:
                batch, batch_bytes = [], 0
                splits.append(InputSplit(batch))
            batch.append(file)
            batch_bytes += file.size
    return splits


def _split_by_row_groups(file: InputFile, split_bytes: int) -> Iterator[InputSplit]:
    from pyarrow import ArrowException, parquet

    store, path = open_object_store(file.path) if is_url(file.path) else (None, file.path)
    try:
        metadata = parquet.read_metadata(path, filesystem=store)
    except ArrowException, OSError:
        yield InputSplit([file])  # The task that reads the file reports the error.
        return
    offset = row_count = 0
    for index in range(metadata.num_row_groups):
        row_count += metadata.row_group(index).num_rows
        is_full = row_count * file.size >= metadata.num_rows * split_bytes
        if is_full and offset + row_count < metadata.num_rows:
            yield InputSplit([file], (offset, row_count))
            offset, row_count = offset + row_count, 0
    yield InputSplit([file], (offset, row_count))

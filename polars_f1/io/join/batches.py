"""Batches of rows of a bounded size, and their hash partitions in a temporary file."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import IO, NamedTuple

import polars as pl

from polars_f1.errors import InputError
from polars_f1.spec.frame import select_column

# The most rows of one side that a task holds at a time, apart from one chunk.
MAX_BATCH_ROWS = 2_000_000
PARTITION = "polars_f1 partition"


class Batch(NamedTuple):
    # A file that the rows come from, for error messages.
    path: str
    rows: pl.DataFrame


def coalesce_batches(batches: Iterable[Batch]) -> Iterator[Batch]:
    """Concatenate consecutive batches of one schema, up to `MAX_BATCH_ROWS`."""
    buffer: list[Batch] = []
    row_count = 0
    for batch in batches:
        if buffer and (row_count >= MAX_BATCH_ROWS or batch.rows.schema != buffer[0].rows.schema):
            yield Batch(buffer[0].path, pl.concat(each.rows for each in buffer))
            buffer, row_count = [], 0
        buffer.append(batch)
        row_count += len(batch.rows)
    if buffer:
        yield Batch(buffer[0].path, pl.concat(each.rows for each in buffer))


def buffer_batches(batches: Iterator[Batch]) -> tuple[Iterator[Batch], bool]:
    """Return the same batches, and whether they have at most `MAX_BATCH_ROWS` rows together."""
    buffer = []
    row_count = 0
    for batch in batches:
        buffer.append(batch)
        row_count += len(batch.rows)
        if row_count > MAX_BATCH_ROWS:
            return chain(buffer, batches), False
    return iter(buffer), True


class SpillFile:
    """Rows in a temporary file, partitioned by the hash of their keys."""

    def __init__(self, file: IO[bytes], keys: Sequence[str], row_count: int) -> None:
        """Use enough partitions for `row_count` rows to fit into one batch each."""
        self._file = file
        self.partition_count = row_count // MAX_BATCH_ROWS + 1
        self._partition = pl.struct(map(select_column, keys)).hash() % self.partition_count
        # For each partition, the source path, the offset and the length of its blocks.
        self._blocks: list[list[tuple[str, int, int]]] = [[] for _ in range(self.partition_count)]

    def write_batches(self, batches: Iterable[Batch]) -> None:
        for path, rows in coalesce_batches(batches):
            rows = rows.with_columns(self._partition.alias(PARTITION))
            partitions = rows.partition_by(PARTITION, as_dict=True, include_key=False)
            for (index,), partition in partitions.items():
                data = partition.write_ipc(None, compression="lz4").getvalue()
                self._blocks[index].append((path, self._file.tell(), len(data)))
                try:
                    self._file.write(data)
                    self._file.flush()
                except OSError as error:
                    raise InputError(
                        f"The join cannot write its temporary file: {error.strerror}. "
                        "Set TMPDIR to a directory with enough space."
                    ) from error

    def read_partition(self, index: int) -> Iterator[Batch]:
        for path, offset, length in self._blocks[index]:
            self._file.seek(offset)
            yield Batch(path, pl.read_ipc(self._file.read(length)))

"""Stop a query that must hold more rows than fit in memory, before the system kills it."""

import os
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from threading import Lock

import polars as pl

from polars_f1.errors import ErrorHint, InputError

TOTAL_MEMORY_VARIABLE = "POLARS_OVERRIDE_TOTAL_MEMORY_MB"
CGROUP_LIMIT_PATHS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
APPROXIMATE_HINT = ErrorHint(
    "Pass approximate=True to count the scores in bins.",
    "Pass --approximate to count the scores in bins.",
    "approximate",
)
THRESHOLDS_HINT = ErrorHint(
    "Pass thresholds=[...] to count the scores at those values only.",
    "Pass --thresholds to count the scores at those values only.",
    "thresholds",
)


def get_memory_limit() -> int | None:
    """The bytes that Polars may use, or None if the platform does not report them."""
    megabytes = os.environ.get(TOTAL_MEMORY_VARIABLE, "")
    return int(megabytes) * 10**6 if megabytes.isdecimal() else read_system_memory_limit()


@cache
def read_system_memory_limit() -> int | None:
    limits = []
    with suppress(AttributeError, ValueError):  # Windows has no sysconf.
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for path in CGROUP_LIMIT_PATHS:
        with suppress(OSError, ValueError):  # An unlimited cgroup has the value "max".
            limits.append(int(Path(path).read_text()))
    return min(limits, default=None)


@dataclass(frozen=True)
class MemoryGuard:
    """`bytes_per_row` is a lower bound on what the query holds for each row that it sorts."""

    bytes_per_row: int
    hint: ErrorHint


def assert_rows_fit_in_memory(
    table: pl.LazyFrame, guard: MemoryGuard, max_row_count: int | None
) -> pl.LazyFrame:
    """Make `table` raise `InputError` as soon as its streamed rows exceed the memory limit.

    `max_row_count` is an upper bound on the rows of `table`, if one is known.
    """
    limit = get_memory_limit()
    if limit is None or (
        max_row_count is not None and max_row_count * guard.bytes_per_row <= limit
    ):
        return table
    # A row index would block predicate pushdown, so a callback counts the rows. The first input of
    # the concatenation has no rows, and resets the count at the start of each execution.
    counter, schema = _RowCounter(limit, guard), table.collect_schema()

    def reset_count() -> pl.DataFrame:
        counter.row_count = 0
        return schema.to_frame()

    return pl.concat([pl.defer(reset_count, schema=schema), table], parallel=False).map_batches(
        counter.count_batch,
        predicate_pushdown=True,
        projection_pushdown=True,
        streamable=True,
        validate_output_schema=False,
    )


class _RowCounter:
    _lock = Lock()

    def __init__(self, memory_limit: int, guard: MemoryGuard) -> None:
        self._memory_limit, self._hint = memory_limit, guard.hint
        self._max_row_count, self.row_count = memory_limit // guard.bytes_per_row, 0

    def count_batch(self, batch: pl.DataFrame) -> pl.DataFrame:
        with self._lock:
            self.row_count += batch.height
        if self.row_count > self._max_row_count:
            raise InputError(
                "an exact result sorts every score in memory, and more than "
                f"{self._max_row_count:,} scores do not fit in {self._memory_limit // 10**6:,} MB.",
                self._hint,
            )
        return batch

"""Aggregate a stream of tables, in memory that follows the groups and not the rows."""

from collections.abc import Callable, Sequence

import polars as pl

MIN_PENDING_ROWS = 100_000

# Concatenates aggregated tables of one schema, and leaves one row for each group.
type MergeFunction = Callable[[Sequence[pl.DataFrame]], pl.DataFrame]


class RunningMerge:
    """A merged table, into which the pending tables are merged when they have more rows than it."""

    def __init__(self, merge_tables: MergeFunction) -> None:
        self._merge_tables = merge_tables
        self._tables: list[pl.DataFrame] = []

    def add_table(self, table: pl.DataFrame) -> None:
        self._tables.append(table)
        merged, *pending = self._tables
        if sum(map(len, pending)) > max(len(merged), MIN_PENDING_ROWS):
            self._tables = [self.get_table()]

    def get_table(self) -> pl.DataFrame:
        return self._merge_tables(self._tables) if len(self._tables) > 1 else self._tables[0]


def aggregate_in_batches(
    frame: pl.LazyFrame,
    batch_row_count: int,
    aggregate_rows: Callable[[pl.LazyFrame], pl.DataFrame],
    merge_tables: MergeFunction,
) -> pl.DataFrame:
    """`aggregate_rows(frame)`, for more groups than Polars aggregates as they stream."""
    total = RunningMerge(merge_tables)
    total.add_table(aggregate_rows(frame.clear()))  # An empty frame has no batch.
    for batch in frame.collect_batches(chunk_size=batch_row_count, maintain_order=False):
        total.add_table(aggregate_rows(batch.lazy()))
    return total.get_table()

"""The task that joins and counts one `JoinSplit`: a hash join that spills both sides if needed."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from tempfile import TemporaryFile
from typing import NamedTuple

import polars as pl

from polars_f1._polars import collect_frame
from polars_f1.errors import InputError, build_option_hint, format_values
from polars_f1.io.job import sum_by_schema
from polars_f1.io.join.batches import Batch, SpillFile, buffer_batches, coalesce_batches
from polars_f1.io.join.pairing import validate_row_order
from polars_f1.io.join.ranges import JoinSplit
from polars_f1.io.join.sides import ORDER_COLUMN, JoinSide
from polars_f1.io.merging import cast_to_common_dtypes, sum_counts
from polars_f1.io.read_spec import JoinSpec, ReadSpec
from polars_f1.io.scanning import attribute_errors_to
from polars_f1.io.tasks import SplitCounts, count_rows
from polars_f1.spec.frame import select_column

RIGHT_INDEX = "polars_f1 right index"


class JoinStatistics(NamedTuple):
    """The number of rows on each side of a join, and how many of them have a match."""

    left_rows: int = 0
    matched_left_rows: int = 0
    right_rows: int = 0
    matched_right_rows: int = 0


def sum_statistics(statistics: Iterable[Iterable[int]]) -> JoinStatistics:
    return JoinStatistics(*map(sum, zip(*statistics, strict=True)))


@dataclass(frozen=True)
class HashJoin:
    spec: ReadSpec
    join: JoinSpec
    left: JoinSide
    right: JoinSide

    def count_split(self, split: JoinSplit) -> SplitCounts:
        if not self.join.on:
            validate_row_order(self.left, self.right, split)
        statistics = []
        # An error in the joined rows may come from either side, or from a row without a match.
        description = (
            f"{split.left_files[0].path} after the join, in which unmatched rows have nulls"
        )
        origin = split.left_files[0]._replace(path=description)

        def count_batches() -> Iterator[SplitCounts]:
            for left_batches, right_batches in self._read_partitions(split):
                for rows, batch_statistics in self._join_partition(left_batches, right_batches):
                    statistics.append(batch_statistics)
                    if rows.is_empty() and len(statistics) > 1:
                        continue
                    with attribute_errors_to(origin, self.spec.text):
                        counts = count_rows(rows.lazy(), self.spec, split.left_files[0].path)
                    yield counts

        totals = sum_by_schema(count_batches())
        tables = cast_to_common_dtypes([(counts.path, counts.table) for counts in totals])
        table = sum_counts(tables) if len(tables) > 1 else tables[0]
        return totals[0]._replace(table=table, join_statistics=sum_statistics(statistics))

    def _read_partitions(
        self, split: JoinSplit
    ) -> Iterator[tuple[Iterable[Batch], Iterable[Batch]]]:
        """Yield the left and the right batches of each partition. The right ones fit in memory."""
        right_batches, fits_in_memory = buffer_batches(self._read_right_batches(split))
        if fits_in_memory:
            yield self._read_left_batches(split), right_batches
            return
        with TemporaryFile() as left_file, TemporaryFile() as right_file:
            left = SpillFile(left_file, self.left.key_names, split.right_row_count)
            right = SpillFile(right_file, self.right.key_names, split.right_row_count)
            right.write_batches(right_batches)
            left.write_batches(self._read_left_batches(split))
            for index in range(left.partition_count):
                yield left.read_partition(index), right.read_partition(index)

    def _read_left_batches(self, split: JoinSplit) -> Iterator[Batch]:
        for file in split.left_files:
            with self.left.scan_file(file) as rows:
                for chunk in rows.collect_batches():
                    yield Batch(file.path, chunk)

    def _read_right_batches(self, split: JoinSplit) -> Iterator[Batch]:
        for file in split.right_files:
            with self.right.scan_file(file) as rows:
                for chunk in split.filter_right_rows(rows, file).collect_batches():
                    yield Batch(file.path, chunk)

    def _join_partition(
        self, left_batches: Iterable[Batch], right_batches: Iterable[Batch]
    ) -> Iterator[tuple[pl.DataFrame, JoinStatistics]]:
        """Yield the joined rows of each left batch, and then the right rows that also count."""
        keys = self.left.key_names
        right = self._build_right_table(right_batches).with_row_index(RIGHT_INDEX)
        is_matched = pl.zeros(len(right), pl.UInt8, eager=True)
        key_columns = [select_column(key) for key in keys]
        empty_left = self.left.empty_frame
        for _, left in coalesce_batches(left_batches):
            rows = collect_frame(left.lazy().join(right.lazy(), key_columns, how="left"))
            matched_indices = rows[RIGHT_INDEX].drop_nulls()
            is_matched.scatter(matched_indices, 1)
            empty_left = left.clear()
            yield rows.drop(RIGHT_INDEX), JoinStatistics(len(left), len(matched_indices))
        # A blank line in a paired file is a missing value, so its partner counts too.
        keeps_unmatched = self.join.join_type == "full" or not self.join.on
        unmatched = right.filter(is_matched == 0) if keeps_unmatched else right.clear()
        rows = pl.concat([empty_left, unmatched.drop(RIGHT_INDEX)], how="diagonal")
        yield rows, JoinStatistics(0, 0, len(right), int(is_matched.sum()))

    def _build_right_table(self, batches: Iterable[Batch]) -> pl.DataFrame:
        """Concatenate `batches`, and leave one row for each key that has no null."""
        tables = list(coalesce_batches(batches)) or [Batch("", self.right.empty_frame)]
        try:
            rows = pl.concat(cast_to_common_dtypes(tables))
        except InputError as error:
            raise InputError(
                error.problem.replace(ORDER_COLUMN, str(self.join.keep_last))
            ) from None
        keys = [select_column(name) for name in self.right.key_names]
        has_key = pl.all_horizontal(key.is_not_null() for key in keys)
        is_repeated = has_key & pl.struct(keys).is_duplicated()
        if self.join.keep_last is None:
            key_values = rows.lazy().filter(has_key).select(keys).collect()
            if key_values.n_unique() < len(key_values):
                raise InputError(
                    f"The joined files have the key {_format_key(rows, is_repeated, keys)} more "
                    "than once, so a row would count twice.",
                    build_option_hint("keep_last", "To use the latest row, name its time with {}."),
                )
            return rows
        order = pl.col(ORDER_COLUMN)
        if rows.schema[ORDER_COLUMN].is_float():
            order = order.fill_nan(None)
        latest = rows.filter(has_key).filter((order == order.max().over(keys)).fill_null(True))
        latest = latest.drop(ORDER_COLUMN).unique()
        if latest.select(keys).n_unique() < len(latest):
            raise InputError(
                f"The joined files have different rows with the key "
                f"{_format_key(latest, is_repeated, keys)} and the same or a missing "
                f"{self.join.keep_last!r}, so the last is unknown."
            )
        return pl.concat([latest, rows.filter(~has_key).drop(ORDER_COLUMN)])


def _format_key(rows: pl.DataFrame, condition: pl.Expr, keys: list[pl.Expr]) -> str:
    values = rows.filter(condition).select(keys).row(0)
    return format_values([str(value).removesuffix(".0") for value in values])

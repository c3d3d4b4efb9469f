"""Choose a counting strategy from a sample of the input, without relying on that sample.

A sample only decides which plan is likely to be fastest. A plan that assumes a range of values
checks that assumption on all rows, and is replaced by the plain group-by if it does not hold.
"""

from collections.abc import Callable, Mapping
from typing import Any

import polars as pl
from polars.lazyframe.resolver import FilterExpr, LazyFrameResolver, ResolvedLazyFrameProps

from polars_f1.spec.frame import Column, InputFrame

# On fewer rows, sampling and planning take longer than any strategy saves.
MIN_ROW_COUNT = 500_000
# The same for a file, as a multiple. Its plan is built twice, and its sample must be read.
FILE_ROW_FACTOR = 5
# Masks are computed chunk by chunk, which is slow if a frame has many small ones.
MIN_ROWS_PER_CHUNK, MIN_CHUNK_LIMIT = 5_000, 100
SAMPLE_ROW_COUNT = 20_000

# Takes a sample, or None if there is none. All of its results have the same schema.
type PlanBuilder = Callable[[pl.DataFrame | None], pl.LazyFrame]


def can_sample(source: InputFrame, columns: Mapping[str, Column]) -> bool:
    """Whether the input is worth sampling, and gives the same `columns` each time it is read."""
    if not columns:
        return False
    if source.loaded is not None and not _is_large_frame(source.loaded):
        return False
    if not all(map(is_stored_column, [*columns.values(), *filter(None, [source.weight])])):
        return False
    return source.is_in_memory or (source.reads_parquet and source.can_scan_again)


def _is_large_frame(frame: pl.DataFrame) -> bool:
    if frame.height < MIN_ROW_COUNT:
        return False
    return frame.n_chunks() <= max(frame.height // MIN_ROWS_PER_CHUNK, MIN_CHUNK_LIMIT)


def is_stored_column(column: Column) -> bool:
    """False for a computed column, whose values might differ each time that it is evaluated."""
    return column.expr.meta.is_column_selection(allow_aliasing=True)


def plan_from_sample(
    source: InputFrame, columns: Mapping[str, Column], build_plan: PlanBuilder
) -> pl.LazyFrame:
    """The plan for a sample of `columns`. A file is sampled only when the query is optimised."""
    if not can_sample(source, columns):
        return build_plan(None)
    table = source.frame.select(**{name: column.expr for name, column in columns.items()})
    if source.loaded is None:
        return _SamplingResolver(table, build_plan).lazy()
    step = max(source.loaded.height // SAMPLE_ROW_COUNT, 1)
    return build_plan(table.collect(engine="in-memory").gather_every(step))


def finish_or_fall_back(
    counts: pl.LazyFrame,
    finish: Callable[[pl.DataFrame], pl.DataFrame | None],
    fallback: pl.LazyFrame,
) -> pl.LazyFrame:
    """`finish(counts)` with the schema of `fallback`, which runs only if that result is None."""
    schema = fallback.collect_schema()

    def select_result(table: pl.DataFrame) -> pl.DataFrame:
        result = finish(table)
        if result is None:
            return fallback.collect()
        return result.select(schema.names()).cast(schema)

    return counts.map_batches(
        select_result,
        schema=schema,
        predicate_pushdown=False,
        projection_pushdown=False,
        slice_pushdown=False,
    )


class _SamplingResolver(LazyFrameResolver):
    def __init__(self, table: pl.LazyFrame, build_plan: PlanBuilder) -> None:
        self._table, self._build_plan = table, build_plan
        self._default_plan = build_plan(None)

    def schema(self) -> pl.Schema:
        return self._default_plan.collect_schema()

    def cse_eq(self, other: object) -> bool:
        return self is other

    def resolve_lazyframe(
        self, *, filters: list[FilterExpr], **_: Any
    ) -> tuple[pl.LazyFrame, ResolvedLazyFrameProps]:
        # A sample would read files that the filters skip, and a fallback would hide the filters.
        if filters or self._is_small():
            plan = self._default_plan.filter(True, *(each.expr for each in filters))
        else:
            plan = self._build_plan(self._table.head(SAMPLE_ROW_COUNT).collect())
        return plan, ResolvedLazyFrameProps(applied_filters=range(len(filters)))

    def _is_small(self) -> bool:
        """It reads only the footers of the first files."""
        min_row_count = FILE_ROW_FACTOR * MIN_ROW_COUNT
        row_count: int = self._table.head(min_row_count).select(pl.len()).collect().item()
        return row_count < min_row_count

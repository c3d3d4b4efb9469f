"""Evaluate a table with one row of lists for each slice, a batch of slices at a time.

Polars would hold the intermediate arrays of an expression for all slices at once.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate

import polars as pl

from polars_f1._polars import aggregate_by_keys

BATCH_SCORE_COUNT = 1_000_000
SLICE_INDEX, RESULTS = "slice_index", "results"


def count_list_items() -> pl.Expr:
    return pl.sum_horizontal(pl.selectors.list().list.len().cast(pl.Int64))


def evaluate_in_batches(
    frame: pl.LazyFrame, input_names: Iterable[str], query: Callable[[pl.LazyFrame], pl.LazyFrame]
) -> pl.Expr:
    """The columns of `query` as the struct `RESULTS`. It must map each row of `frame` to one row.

    `input_names` are the columns that `query` reads, of which at least one is a list.
    """

    def build_results(rows: pl.LazyFrame) -> pl.LazyFrame:
        return query(rows).select(pl.struct(pl.all()).alias(RESULTS))

    def evaluate_batches(inputs: pl.Series) -> pl.Series:
        rows = inputs.struct.unnest()
        batch_index = count_list_items().cum_sum() // BATCH_SCORE_COUNT
        lengths = rows.select(batch_index.rle().struct.field("len")).to_series().to_list() or [0]
        return pl.concat(
            build_results(rows.slice(end - length, length).lazy()).collect(engine="in-memory")
            for length, end in zip(lengths, accumulate(lengths), strict=True)
        ).to_series()

    dtype = build_results(pl.LazyFrame(schema=frame.collect_schema())).collect_schema()[RESULTS]
    results = pl.struct(*input_names).map_batches(evaluate_batches, dtype, is_elementwise=True)
    return results.alias(RESULTS)


def aggregate_slices_in_batches(
    frame: pl.LazyFrame, keys: Sequence[str], aggregates: Sequence[pl.Expr]
) -> pl.LazyFrame:
    """`aggregate_by_keys` for a `frame` with one row for each of `keys`."""

    def aggregate_rows(rows: pl.LazyFrame) -> pl.LazyFrame:
        groups = rows.with_row_index(SLICE_INDEX).group_by(SLICE_INDEX, maintain_order=True)
        return groups.agg(aggregates).drop(SLICE_INDEX)

    input_names = sorted({name for each in aggregates for name in each.meta.root_names()})
    schema = frame.collect_schema()
    if not any(schema[name] == pl.List for name in input_names):
        return aggregate_by_keys(frame, keys, aggregates)
    results = evaluate_in_batches(frame, input_names, aggregate_rows)
    return frame.select(*keys, results).unnest(RESULTS)
